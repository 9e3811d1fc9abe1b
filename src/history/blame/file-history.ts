// Replays the versions of one file through the log, and through the logs of the workspaces that it came from.

import { type Changed, hasExpired, type Logged, only, shown } from '../../evidence/index.ts'
import type { Sliced } from '../../model/slices.ts'
import { KiB, MiB } from '../../model/units.ts'
import type { Source } from '../../protocol/api.ts'
import { versionOf } from '../../review/index.ts'
import { type Annotated, annotate, unannotated } from '../../tree/annotate.ts'
import { listChanges } from '../../tree/changes.ts'
import { unlessGone } from '../../tree/content.ts'
import { type Entry, type Key, same } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { linesIn } from '../hunks/units.ts'
import { stepsChanging } from './changed-files.ts'

/** No more than this is read of a file's earlier versions, latest first. Older lines have no known author. */
const MOST_READ = 64 * MiB
/** A version counts as at least this many bytes, because its directories have to be read too. */
const LEAST_READ = 64 * KiB
/** The steps that bring back an earlier version, and so write nothing of their own. */
const GOING_BACK = ['undo', 'restore', 'discard']

export interface Author {
  workspace: Workspace
  step: number
}

export interface Replayed {
  entry: Entry | undefined
  lines: Annotated<Author>
  /** The steps that changed the file, earliest first. */
  authors: Author[]
  modeAuthor?: Author | undefined
  renamer?: Author | undefined
}

/** One change of the file. A long step can make several. */
interface Revision {
  step: number
  /** Where the file was before. */
  key: Key
  before: Entry | undefined
  after: Entry | undefined
  isRename: boolean
}

interface Revisions {
  revisions: Revision[]
  isWhole: boolean
}

export class FileHistory {
  private readonly visible: Workspace[]
  private readonly authors = new Map<string, Author>()
  private readonly replayed = new Map<string, Replayed>()
  private room = MOST_READ

  /** Lines are followed only into the `visible` workspaces. */
  constructor(visible: Workspace[]) {
    this.visible = visible
  }

  /** Replays the file at `key` up to just before the event `lastSeq` of a workspace's log, when it was `last`. */
  *of(workspace: Workspace, key: Key, lastSeq: number, last: Entry | undefined): Sliced<Replayed> {
    const { revisions, isWhole } = yield* this.revisionsOf(workspace, key, lastSeq)
    const { lastImported } = workspace.log
    const [first] = revisions
    const entry = first ? first.before : last
    const inherited = isWhole ? yield* this.inSource(workspace.info.forkedFrom, first?.key ?? key) : undefined
    let now = inherited ?? { entry, lines: unannotated(this.read(workspace, entry)), authors: [] }
    const earlier = new Map<string | undefined, Replayed>()
    for (const revision of revisions) {
      now = this.advance(workspace, now, revision.before)
      earlier.set(versionOf(now.entry), now)
      const { kind = '', merged } = workspace.log.started(revision.step) ?? {}
      // An imported step names workspaces by the ids of another store.
      const source = revision.step > lastImported ? yield* this.inSource(merged, revision.key) : undefined
      const again = GOING_BACK.includes(kind) ? earlier.get(versionOf(revision.after)) : undefined
      // What a sync brings in is the user's own, and no step's work.
      const author = kind === 'sync' ? undefined : this.author(workspace, revision.step)
      now = again ?? this.advance(workspace, now, revision.after, author, source)
      if (revision.isRename && author && !source)
        now = { ...now, authors: [...now.authors.filter((each) => each !== author), author], renamer: author }
      yield
    }
    return this.advance(workspace, now, last)
  }

  /** Goes on to the next version. Without `author` it is unknown who made it, as when that step has expired. */
  private advance(
    workspace: Workspace,
    now: Replayed,
    entry: Entry | undefined,
    author?: Author,
    source?: Replayed,
  ): Replayed {
    if (same(now.entry, entry)) return now
    const lines = annotate(now.lines, this.read(workspace, entry), author, source?.lines)
    const isTheirs = source !== undefined && source.authors.length > 0 && same(source.entry, entry)
    const own = author && !isTheirs ? [author] : []
    // An author that comes again moves to the end.
    const authors = [...new Set([...now.authors, ...(source?.authors ?? []), ...own].reverse())].reverse()
    const isModeNew = now.entry && entry && now.entry.mode !== entry.mode
    return { ...now, entry, lines, authors, modeAuthor: isModeNew ? (source?.modeAuthor ?? author) : now.modeAuthor }
  }

  /** Replays the file up to the checkpoint that a fork or a merge took, if that can still be read. */
  private *inSource(source: Source | undefined, key: Key): Sliced<Replayed | undefined> {
    const workspace = this.visible.find(({ id }) => id === source?.id)
    const ended = source && workspace?.log.firstOf(source.step, 'ended')
    if (!workspace || !ended || workspace.log.firstOf(ended.step, 'expired')) return undefined
    const id = `${workspace.id} ${ended.seq} ${key}`
    const entry = workspace.store.tree(ended.head).at(key)
    const replayed = this.replayed.get(id) ?? (yield* this.of(workspace, key, ended.seq, entry))
    this.replayed.set(id, replayed)
    return replayed
  }

  /**
   * Returns the file's changes before the event `lastSeq`, earliest first, through its renames. `isWhole` is false if
   * the oldest are left out.
   */
  private *revisionsOf(workspace: Workspace, key: Key, lastSeq: number): Sliced<Revisions> {
    const { log, store, layout } = workspace
    const events: Logged<Changed>[] = []
    for (const step of yield* stepsChanging(workspace, shown(layout, key))) {
      const own = log.ofStep(step)
      if (!hasExpired(own)) events.push(...only(own, 'changed').filter(({ seq }) => seq < lastSeq))
      yield
    }
    const revisions: Revision[] = []
    for (const { seq, step, head } of events.sort((a, b) => b.seq - a.seq)) {
      if (!head) continue
      const [old, fresh] = [store.tree(head[0]), store.tree(head[1])]
      const [before, after] = [old.at(key), fresh.at(key)]
      if (same(before, after)) continue
      this.room -= Math.max(LEAST_READ, after?.type === 'file' ? after.size : 0)
      if (this.room < 0 && revisions.length > 0) return { revisions: revisions.reverse(), isWhole: false }
      const from = before ? undefined : listChanges(old, fresh).find((change) => change.key === key)?.from
      revisions.push({ step, key: from ?? key, before: from ? old.at(from) : before, after, isRename: Boolean(from) })
      if (from) {
        const earlier = yield* this.revisionsOf(workspace, from, seq)
        return { ...earlier, revisions: [...earlier.revisions, ...revisions.reverse()] }
      }
      yield
    }
    return { revisions: revisions.reverse(), isWhole: true }
  }

  private read({ store }: Workspace, entry: Entry | undefined): string[] {
    return unlessGone(() => linesIn(store, entry)) ?? []
  }

  /** Returns the same object for the same step, so that authors can be compared. */
  private author(workspace: Workspace, step: number): Author {
    const id = `${workspace.id} ${step}`
    const author = this.authors.get(id) ?? { workspace, step }
    this.authors.set(id, author)
    return author
  }
}
