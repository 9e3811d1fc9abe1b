// One random history, played in pawl and in Git side by side.
import { join } from 'node:path'
import { isDeepStrictEqual as same } from 'node:util'
import { expect } from 'vitest'
import { changedPaths } from '../in-process.ts'
import { ancestorsOf, Git, rebased } from './git.ts'
import { InProcess } from './pawl.ts'

const MOST_WORKSPACES = 5
/** Each stands here as often as it should be chosen. */
const ACTIONS =
  'edit edit edit edit edit hostEdit hostEdit hostEdit fork fork merge merge merge cross sync sync apply applySome undo undo undo gc'
const RARE_ACTIONS = 'create discard'

/** Git's history cannot be brought into line with pawl's any further. What was compared until then stands. */
class Undecidable extends Error {}

export class Trial {
  /** What was done, for the message of a failure. */
  played = []
  /** Each has pawl's `workspace`, Git's `tip`, and the `steps` that can be undone. */
  sides = []
  lines = 0
  /** The lines that the user wrote on the host, and those that they removed there. No two lines are alike. */
  user = { wrote: new Set(), removed: new Set() }
  /** The lines that an edit in a workspace, or a choice at a conflict, may have dropped or kept. */
  touched = new Set()

  /** `random(n)` gives a number below n. `tally` counts how the merges went. */
  constructor(root, random, tally) {
    Object.assign(this, { random, tally, git: new Git(join(root, 'git')) })
    // The first keeps its directory from being renamed or left empty, which Git and pawl see differently.
    const files = { 'd/.keep': 'keep\n', a: this.text(16), b: this.text(16), 'd/c': this.text(16), 'd/e': this.text(8) }
    this.user.wrote = linesIn(files)
    this.isRepository = random(2) === 0
    this.pawl = new InProcess(root, files, this.isRepository)
    this.host = this.git.commit(files, [])
  }

  async play(length) {
    try {
      await this.create()
      for (let n = 0; n < length; n++) {
        const action = this.pick((this.random(20) === 0 ? RARE_ACTIONS : ACTIONS).split(' '))
        const side = this.pick(this.sides)
        this.played.push(`${action} ${side.workspace.name}`)
        await this[action](side)
        expect(this.pawl.readHost()).toEqual(this.host.files)
        expect(await this.pawl.read(side.workspace, 'head')).toEqual(side.tip.files)
      }
      for (const side of this.sides) await this.checkedBase(side)
    } catch (error) {
      if (!(error instanceof Undecidable))
        throw Object.assign(error, { message: `${this.played.join('\n')}\n${error.message}` })
      this.count('histories that ended early')
    } finally {
      this.pawl.close()
    }
  }

  async create() {
    if (this.sides.length === MOST_WORKSPACES) return
    const workspace = await this.pawl.create(`w${this.sides.length}`)
    const { base, head } = workspace.state
    const tip = base.digest === head.digest ? this.host : this.git.commit(this.host.files, [this.host])
    this.sides.push({ workspace, tip, steps: [] })
  }

  async fork(side) {
    if (this.sides.length === MOST_WORKSPACES) return
    const earlier = this.random(4) === 0 ? this.pick(side.steps) : undefined
    this.note(earlier ? `at ${earlier.number}` : '')
    const workspace = await this.pawl.fork(side.workspace, `w${this.sides.length}`, earlier && String(earlier.number))
    this.sides.push({ workspace, tip: (earlier ?? side).tip, steps: [] })
  }

  async edit(side, files = this.edited(side.tip.files)) {
    for (const line of missing(side.tip.files, files)) this.touched.add(line)
    // Git is not told of the hook, since holding it back must change nothing for the other files.
    const addsHook = this.isRepository && this.random(6) === 0
    this.note(addsHook ? 'and a hook' : '')
    this.move(side, await this.pawl.write(side.workspace, files, addsHook), this.git.commit(files, [side.tip]))
  }

  hostEdit() {
    const files = this.edited(this.host.files)
    for (const line of missing(this.host.files, files)) this.user.removed.add(line)
    for (const line of missing(files, this.host.files)) this.user.wrote.add(line)
    this.pawl.writeHost(files)
    this.host = this.git.commit(files, [this.host])
  }

  async merge(side, other = this.pick(this.sides)) {
    if (other === side) return
    this.note(`from ${other.workspace.name}`)
    const { pawl, git } = this
    const { workspace, tip } = side
    const head = () => pawl.read(workspace, 'head')
    let moved = await this.compare(pawl.merge(workspace, other.workspace), git.merge(tip, other.tip), head)
    if (!moved) {
      moved = await pawl.merge(workspace, other.workspace, this.pick(['ours', 'theirs']))
      this.chooseBetween(tip.files, other.tip.files)
    }
    if (moved.step) this.join(side, moved.step.step, await head(), [other.tip])
  }

  /** Each of two workspaces takes what the other had before. */
  async cross(side) {
    const other = this.pick(this.sides)
    if (other === side) return
    const copy = { workspace: await this.pawl.fork(side.workspace, `copy${this.played.length}`), tip: side.tip }
    await this.merge(side, other)
    await this.merge(other, copy)
  }

  async sync(side) {
    const { pawl, git, host } = this
    const { workspace, tip } = side
    const head = () => pawl.read(workspace, 'head')
    const clean = await this.compare(pawl.sync(workspace), git.merge(tip, host), head)
    if (clean) return this.join(side, clean.step?.step, await head(), [host])
    // What cannot be marked stays behind, and then the sync is a partial one.
    const { step } = await pawl.sync(workspace, true)
    this.chooseBetween(tip.files, host.files)
    const base = await pawl.read(workspace, 'base')
    const part = () => (same(base, this.baseOf(tip)) ? [] : [this.share(tip, base)])
    this.join(side, step?.step, await head(), same(base, host.files) ? [host] : part())
    const resolved = Object.entries(side.tip.files).map(([path, text]) => [path, text.replace(/^[<=>]{7}.*\n/gm, '')])
    if (!same(Object.fromEntries(resolved), side.tip.files)) await this.edit(side, Object.fromEntries(resolved))
  }

  applySome(side) {
    const pending = changedPaths(this.baseOf(side.tip), side.tip.files)
    return this.apply(side, pending.length > 1 ? [this.pick(pending)] : [])
  }

  async apply(side, paths = []) {
    const { pawl, git, host } = this
    const { workspace, tip } = side
    const base = await this.checkedBase(side)
    if (same(base, tip.files)) return
    this.note(paths.join())
    const part = withoutGaps({ ...base, ...Object.fromEntries(paths.map((path) => [path, tip.files[path]])) })
    const taken = paths.length === 0 ? tip : git.commit(part, git.mergeBases(tip, host))
    // Applying one end of a rename deletes or copies its lines.
    for (const path of paths)
      if (!(path in base && path in tip.files)) this.chooseBetween({}, [base[path], tip.files[path]])
    const read = () => pawl.readHost()
    let moved = await this.compare(pawl.apply(workspace, { paths }), git.merge(host, taken), read)
    if (!moved && this.random(2) === 0) return
    if (!moved) this.chooseBetween(host.files, taken.files)
    moved ??= await pawl.apply(workspace, { paths, force: true })
    this.host = git.commit(read(), [host, taken])
    this.checkHostEdits(host.files, this.host.files)
    const applied = { isTaken: true, taken, before: host.files, after: this.host.files }
    this.move(side, moved.step.step, taken === tip ? tip : git.commit(tip.files, [tip, taken]), { applied })
  }

  async undo(side) {
    const target = this.pick(side.steps.filter(({ isUndone }) => !isUndone).slice(-4))
    if (!target) return
    this.note(String(target.number))
    const { pawl, git, host } = this
    const { workspace, tip } = side
    const { applied, joined, before, after } = target
    const [read, expected] = applied
      ? [() => pawl.readHost(), git.revert(host.files, applied.before, applied.after)]
      : [() => pawl.read(workspace, 'head'), git.revert(tip.files, before, after)]
    const moved = await this.compare(pawl.undo(workspace, target.number), expected, read)
    if (!moved) return
    for (let step = target, isUndone = true; step; step = step.target, isUndone = !isUndone) step.isUndone = isUndone
    const details = { target }
    if (applied) {
      const { isTaken } = applied
      // A redo that brings nothing merges nothing, as when Git is already up to date.
      const taken = !isTaken && same(read(), host.files) ? undefined : applied.taken
      for (const commit of isTaken ? [taken, applied.shared ?? []].flat() : []) git.unmerge(host, commit)
      this.host = git.commit(read(), isTaken || !taken ? [host] : [host, taken])
      details.applied = { isTaken: !isTaken, taken, before: host.files, after: this.host.files }
    }
    // To undo an edit or an apply is to ask for its lines to go, or to come back.
    if (!joined) this.chooseBetween(applied?.before ?? before, applied?.after ?? after)
    if (joined) details.joined = joined.toReversed()
    const files = await pawl.read(workspace, 'head')
    const undone = git.commitUnlessEmpty(files, joined ? rebased(tip, ...joined) : [tip])
    // Later syncs and applies stay, so the base may now be a state that no commit has.
    const base = await pawl.read(workspace, 'base')
    const isKnown = !(applied || joined) || same(base, this.baseOf(undone))
    if (target === side.steps.at(-1) && target.isLatest?.()) expect(isKnown).toBe(true)
    const shared = isKnown ? undefined : this.share(undone, base)
    // That commit descends from the work that a redo brought back, so it leaves the host with the next undo.
    if (details.applied?.isTaken) details.applied.shared = shared
    this.move(side, moved.step.step, shared ? git.commit(files, [undone, shared]) : undone, details)
  }

  async discard(side) {
    const { tip } = side
    const base = await this.checkedBase(side)
    const { step } = await this.pawl.discard(side.workspace)
    const discarded = this.git.commitUnlessEmpty(base, this.git.mergeBases(tip, this.host))
    if (step) this.move(side, step.step, discarded, { joined: [tip, discarded] })
  }

  gc() {
    return this.pawl.gc()
  }

  /** Gives what pawl answered, or undefined at a conflict. `expected` is Git's result, and `read` gives pawl's. */
  async compare(request, expected, read) {
    const answer = await request.catch((error) => (error.code === 'conflict' ? undefined : Promise.reject(error)))
    if (answer) expect(await read(), expected ? 'a clean merge' : 'Git has a conflict').toEqual(expected)
    this.count(answer ? 'clean in both' : expected ? 'a conflict in pawl alone' : 'a conflict in both')
    if (!answer) this.note(expected ? 'CONFLICT IN PAWL ALONE' : 'conflict')
    return answer
  }

  /** Whatever Git says, an apply neither drops a line of the user's nor brings back one that they removed. */
  checkHostEdits(before, after) {
    const lost = missing(before, after).filter((line) => this.user.wrote.has(line))
    const back = missing(after, before).filter((line) => this.user.removed.has(line))
    expect([...lost, ...back].filter((line) => !this.touched.has(line))).toEqual([])
  }

  chooseBetween(ours, theirs) {
    for (const line of [...missing(ours, theirs), ...missing(theirs, ours)]) this.touched.add(line)
  }

  /** A commit with just the changes that have moved between `tip` and the host, which the host then has as a parent. */
  share(tip, files) {
    const shared = this.git.commit(files, this.git.mergeBases(tip, this.host))
    this.host = this.git.commit(this.host.files, [this.host, shared])
    return shared
  }

  join(side, number, files, others) {
    const { tip } = side
    const fresh = others.filter((other) => !ancestorsOf(tip).has(other))
    const merged = fresh.length === 0 && same(files, tip.files) ? tip : this.git.commit(files, [tip, ...fresh])
    this.move(side, number, merged, { joined: [tip, merged] })
  }

  move(side, number, tip, details) {
    const { host } = this
    const isLatest = () => side.tip === tip && this.host === host && !details?.target
    if (number) side.steps.push({ number, tip, before: side.tip.files, after: tip.files, isLatest, ...details })
    this.note(number ? `(step ${number})` : '')
    side.tip = tip
  }

  /** The files of a workspace's base, which must be Git's unless its merge bases conflict in pawl alone. */
  async checkedBase({ workspace, tip }) {
    const [expected, base] = [this.baseOf(tip), await this.pawl.read(workspace, 'base')]
    if (Object.values(base).some((text) => text.includes('>>>>>>> another merge base'))) {
      this.count('a conflict in pawl alone')
      throw new Undecidable()
    }
    expect(base).toEqual(expected)
    return base
  }

  baseOf(tip) {
    const files = this.git.filesOf(this.git.mergeBases(tip, this.host))
    // Both have markers there then, but not the same ones.
    if (!files) throw new Undecidable()
    return files
  }

  /** The files after one random edit, deletion, new file or rename. */
  edited(files) {
    const path = this.pick(Object.keys(files).filter((name) => name !== 'd/.keep'))
    const fresh = `${this.pick(['', 'd/'])}n${++this.lines}`
    const kind = path ? this.random(12) : 0
    this.note(kind === 0 ? `add ${fresh}` : kind === 1 ? `rm ${path}` : kind < 4 ? `mv ${path} ${fresh}` : path)
    if (kind === 0) return { ...files, [fresh]: this.text(8) }
    if (kind < 4) return withoutGaps({ ...files, [path]: undefined, [fresh]: kind === 1 ? undefined : files[path] })
    const lines = files[path].split(/(?<=\n)/)
    lines.splice(this.random(lines.length), kind === 4 ? 0 : 1, kind === 5 && lines.length > 1 ? '' : this.text(1))
    return { ...files, [path]: lines.join('') }
  }

  text(lines) {
    return Array.from({ length: lines }, () => `line ${++this.lines}\n`).join('')
  }

  pick(choices) {
    return choices[this.random(Math.max(choices.length, 1))]
  }

  note(words) {
    this.played.push(`${this.played.pop()} ${words}`.trimEnd())
  }

  count(what) {
    this.tally[what] = (this.tally[what] ?? 0) + 1
  }
}

function withoutGaps(files) {
  return Object.fromEntries(Object.entries(files).filter(([, text]) => text !== undefined))
}

function linesIn(files) {
  return new Set(Object.values(files).join('').split('\n'))
}

/** The lines of `before` that `after` lacks. */
function missing(before, after) {
  const kept = linesIn(after)
  return [...linesIn(before)].filter((line) => !kept.has(line))
}
