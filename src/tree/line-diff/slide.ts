// Among repeated lines, the same change can be shown at several places. This picks the place that Git's merge picks.
import type { Text } from './ranges.ts'

/**
 * A cursor on a run of changed lines between two unchanged ones. A run may be empty, so both texts have the same number
 * of groups.
 */
class Group {
  start = 0
  end = 0
  private readonly text: Text

  constructor(text: Text) {
    this.text = text
    this.extendDown()
  }

  get size(): number {
    return this.end - this.start
  }

  /** Goes to the next group. False at the end of the text. */
  next(): boolean {
    if (this.end === this.text.ids.length) return false
    this.start = ++this.end
    this.extendDown()
    return true
  }

  previous(): void {
    this.end = --this.start
    this.extendUp()
  }

  /** Moves the change up by a line if the text stays the same, and joins it to a group that it then touches. */
  slideUp(): boolean {
    const { ids, changed } = this.text
    if (this.start === 0 || ids[this.start - 1] !== ids[this.end - 1]) return false
    changed[--this.start] = 1
    changed[--this.end] = 0
    this.extendUp()
    return true
  }

  slideDown(): boolean {
    const { ids, changed } = this.text
    if (this.end === ids.length || ids[this.start] !== ids[this.end]) return false
    changed[this.start++] = 0
    changed[this.end++] = 1
    this.extendDown()
    return true
  }

  private extendUp(): void {
    while (this.start > 0 && this.text.changed[this.start - 1]) this.start--
  }

  private extendDown(): void {
    while (this.end < this.text.ids.length && this.text.changed[this.end]) this.end++
  }
}

/**
 * Slides each group of `text` to the lowest place where it lines up with a change in `other`, or else as far down as it
 * can go.
 */
export function slideGroups(text: Text, other: Text): void {
  const [group, facing] = [new Group(text), new Group(other)]
  do {
    let canFaceChange = false
    // A group that has joined another may slide further than before.
    for (let size = 0; size !== group.size; ) {
      size = group.size
      while (group.slideUp()) facing.previous()
      canFaceChange = facing.size > 0
      while (group.slideDown()) {
        facing.next()
        canFaceChange ||= facing.size > 0
      }
    }
    while (canFaceChange && facing.size === 0 && group.slideUp()) facing.previous()
  } while (group.next() && facing.next())
}
