import type { DirMetadata } from '../model/metadata.ts'
import { type BytePath, nameOf, parentOf, segments } from '../model/paths.ts'
import { atOnce, type Sliced } from '../model/slices.ts'
import { directory, type Entry, type Key, Tree, treeOf } from './tree.ts'

/** Makes a tree from another by many edits, copying each directory once. */
export class Draft {
  private readonly original: Tree
  private readonly template: Tree
  private readonly edited = new Map<BytePath, Entry | undefined>()
  private readonly opened = new Map<BytePath, { draft: Draft; like: DirMetadata | undefined }>()
  /** The directory of the last edit, cached because consecutive edits tend to be in the same directory. */
  private last: { parent: Key; draft: Draft } | undefined

  /** A parent directory that has to be made gets the mode that it has in `template`. */
  constructor(original: Tree, template = Tree.empty) {
    this.original = original
    this.template = template
  }

  /** Puts an entry at `key`, or removes what is there. */
  set(key: Key, entry: Entry | undefined): this {
    const parent = parentOf(key)
    let draft: Draft | undefined = this.last?.parent === parent ? this.last.draft : undefined
    if (!draft) {
      draft = this
      for (const name of segments(parent)) draft = draft?.open(name, entry !== undefined)
    }
    this.last = draft && { parent, draft }
    draft?.opened.delete(nameOf(key))
    draft?.edited.set(nameOf(key), entry)
    return this
  }

  finish(): Tree {
    return atOnce(this.finishing())
  }

  /** Does the work of `finish`, and yields after each directory. */
  *finishing(): Sliced<Tree> {
    if (this.edited.size + this.opened.size === 0) return this.original
    const entries = new Map(this.original.entries)
    for (const [name, entry] of this.edited) {
      if (entry) entries.set(name, entry)
      else entries.delete(name)
    }
    for (const [name, { draft, like }] of this.opened) entries.set(name, directory(yield* draft.finishing(), like))
    yield
    return new Tree(entries)
  }

  private open(name: BytePath, create: boolean): Draft | undefined {
    if (!this.opened.has(name)) {
      const present = this.edited.has(name) ? this.edited.get(name) : this.original.entries.get(name)
      if (present?.type !== 'dir' && !create) return undefined
      const model = this.template.entries.get(name)
      const like = [present, model].find((entry) => entry?.type === 'dir')
      this.opened.set(name, { draft: new Draft(treeOf(present), treeOf(model)), like })
    }
    return this.opened.get(name)?.draft
  }
}

/** Returns `onto`, with the entries at `keys` copied from `from`. A key that `from` lacks is removed. */
export function graft(onto: Tree, from: Tree, keys: Iterable<Key>): Tree {
  const draft = new Draft(onto, from)
  for (const key of keys) draft.set(key, from.at(key))
  return draft.finish()
}

/** Puts `keys` back as `base` has them, and drops the new directories that this leaves empty. */
export function revertKeys(tree: Tree, base: Tree, keys: Key[]): Tree {
  let result = graft(tree, base, keys)
  for (const key of keys) {
    for (let at = parentOf(key); !base.at(at) && result.subtree(at).entries.size === 0; at = parentOf(at))
      result = new Draft(result).set(at, undefined).finish()
  }
  return result
}
