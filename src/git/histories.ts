// Compares and rebases the host's and a workspace's commits with real Git, in a temporary repository.
//
// That repository has no config, so no hook, filter or merge driver of either side runs. It borrows the host's objects,
// and takes the workspace's through Git's own transfer, so that a forged object cannot pass for one of the host's.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { PawlError } from '../model/errors.ts'
import { type BytePath, child, native, parentOf, toText } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { Draft } from '../tree/draft.ts'
import { newFile, shallowEnds } from '../tree/git/directory.ts'
import type { BlobChange } from '../tree/git/move-index.ts'
import { OBJECT_FILE } from '../tree/git/offer.ts'
import { readRefs } from '../tree/git/refs.ts'
import { Tree } from '../tree/tree.ts'
import { type ScratchRepository, withScratchRepository } from './checkout/scratch-repository.ts'
import { withinRoom } from './enclosure.ts'
import { type Git, identityOptions, linesOf, NO_USER, type PAWL_IDENTITY } from './git.ts'
import { transferObjects } from './objects.ts'

/** A sparse checkout keeps the work tree empty, apart from the files that say how to merge. */
const CONFIG = '[core]\nsparseCheckout = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n'
const SPARSE = ['-c', 'core.sparseCheckout=true']

export interface HistoriesRequest {
  store: Store
  /** The path of the host's repository, and that repository as it is stored. */
  gitDir: BytePath
  host: Tree
  /** A repository that has the `commits` which the host lacks. */
  source: Tree
  commits: string[]
}

export interface Replay {
  /** The commits after `upstream`, up to `tip`, go on top of `onto`. */
  tip: string
  upstream: string
  onto: string
  /** Merges `onto` into `tip` with this message, and rewrites no commit. */
  mergeMessage?: string | undefined
  /** Who makes the new commits. By default, the committer of `tip`. */
  committer?: typeof PAWL_IDENTITY | undefined
  /** Lets the lines of `tip` win conflicts. */
  force?: boolean | undefined
}

export type Replayed =
  /** `objects` has the new object files, as in a repository's `objects` directory. */
  | { commit: string; objects: Tree; committer: string }
  /** `paths` is empty if Git failed for another reason than a conflict. */
  | { failure: string; paths: BytePath[] }

export interface Commit {
  id: string
  subject: string
  /** Its author and date, which also a new message keeps. */
  authored: string
  /** Its author, date and subject, which a rebase and an amend keep. */
  identity: string
}

/** A commit as a reviewer reads it. */
export interface LoggedCommit {
  id: string
  author: string
  /** The author's date, in seconds since 1970. */
  time: number
  message: string
  isMerge: boolean
  /** `status` is Git's letter for the change. A merge lists only the files that differ from all its parents. */
  files: { status: string; path: BytePath }[]
}

export function withHistories<T>(request: HistoriesRequest, use: (histories: Histories) => Promise<T>): Promise<T> {
  const { store, gitDir, host, source, commits } = request
  return withScratchRepository({ store, env: NO_USER, repository: host, parts: [] }, async (scratch) => {
    const write = (name: string, text: string, flag = 'w'): void =>
      writeFileSync(native(child(scratch.gitDir, name)), text, { encoding: 'latin1', flag })
    for (const name of ['info', 'objects/info']) mkdirSync(native(child(scratch.gitDir, name)))
    write('config', CONFIG, 'a')
    write('info/sparse-checkout', '.gitattributes\n')
    if (host.at('objects')) write('objects/info/alternates', `${quoted(child(gitDir, 'objects'))}\n`)
    const ends = [host, source].flatMap((each) => shallowEnds(store, each))
    if (ends.length > 0) write('shallow', `${ends.join('\n')}\n`)
    const branches = [...readRefs(store, host)].filter(
      ([name, id]) => name.startsWith('refs/heads/') && !id.includes(' '),
    )
    write('packed-refs', branches.map(([name, id]) => `${id} ${name}\n`).join(''))
    await transferObjects({ store, env: NO_USER, gitDir: scratch.gitDir, host }, source, {
      required: [],
      optional: commits,
    })
    return use(new Histories(store, scratch))
  })
}

/**
 * The arguments of `git rebase` for a replay. If the histories share no commit, as after an amend of the first one, then
 * `upstream` is `onto`. There `--rebase-merges` would keep the root a root, and so leave out all of `onto`.
 */
export function rebaseArguments({ upstream, onto }: Pick<Replay, 'upstream' | 'onto'>): string[] {
  return [...(upstream === onto ? [] : ['--rebase-merges']), '--onto', onto, upstream]
}

export class Histories {
  private readonly store: Store
  private readonly git: Git
  private readonly gitDir: BytePath

  constructor(store: Store, { git, gitDir }: ScratchRepository) {
    this.store = store
    this.git = git
    this.gitDir = gitDir
  }

  /** The latest commit in the history of `commit` that one of `others` has too. */
  async forkPoint(commit: string, others: string[]): Promise<string | undefined> {
    return linesOf(await this.git(['merge-base', commit, ...others], { accept: [1] }))[0]
  }

  async changes(from: string, to: string): Promise<BlobChange[]> {
    const listing = await this.git(['diff-tree', '-r', '-z', '--no-renames', '--ignore-submodules=none', from, to])
    return [...listing.matchAll(/:\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0/g)].map(([, mode = '', id = '', path = '']) => ({
      path,
      id,
      mode: Number.parseInt(mode, 8),
    }))
  }

  /** Reads blobs, and leaves out those that the repository lacks. */
  async blobs(ids: string[]): Promise<Map<string, Buffer>> {
    const found = new Map<string, Buffer>()
    const output = ids.length > 0 ? await this.git(['cat-file', '--batch'], { input: `${ids.join('\n')}\n` }) : ''
    for (let at = 0; at < output.length; ) {
      const start = output.indexOf('\n', at) + 1
      const [id = '', , size] = output.slice(at, start - 1).split(' ')
      at = size === undefined ? start : start + Number(size) + 1
      if (size !== undefined) found.set(id, Buffer.from(output.slice(start, at - 1), 'latin1'))
    }
    return found
  }

  /** How many commits `tip` has that none of `others` has. */
  async countBeyond(tip: string, others: string[]): Promise<number> {
    return Number(await this.git(['rev-list', '--count', '--ignore-missing', '--stdin'], { input: range(tip, others) }))
  }

  /** Whether a commit after `upstream`, up to `tip`, has a signature. */
  async hasSigned(tip: string, upstream: string): Promise<boolean> {
    return /^gpgsig/m.test(await this.git(['rev-list', '--header', tip, `^${upstream}`]))
  }

  /**
   * The commits that a branch loses by moving from `from` to `to`, oldest first, except those that `spared` has. A commit
   * is not lost if it was only rebased or amended, and still has its author, date and subject.
   */
  async dropped(from: string, to: string, spared: string[] = []): Promise<Commit[]> {
    const gone = await this.commits(from, [to, ...spared])
    const kept = new Set((await this.versionsOf(gone, to, [from])).map(({ identity }) => identity))
    return gone.filter(({ identity }) => !kept.has(identity))
  }

  /**
   * The commits of `from` with a change that `to` has dropped and `other` still has, as `other` has them. A change that was
   * only reworded or squashed is not dropped. Nor is one that `to` has replaced, which is a conflict for the rebase.
   */
  async takenBack(from: string, to: string, other: string): Promise<Commit[]> {
    const gone = await this.commits(from, [to])
    const versions = await this.versionsOf(gone, to, [from])
    const changed: Commit[] = []
    for (const commit of gone) {
      const ids = versions.flatMap(({ id, identity }) => (identity === commit.identity ? id : []))
      const kept = ids.length > 0 && new Set(await this.patchLines(ids))
      if (!kept || (await this.patchLines([commit.id])).some((line) => !kept.has(line))) changed.push(commit)
    }
    const surviving = await this.versionsOf(changed, other, [to])
    // After a squash, the change is in a commit with another author, date or subject.
    const isRewritten = changed.length > 0 && (await this.countBeyond(from, [other])) > 0
    if (surviving.length === 0 && !isRewritten) return []
    const differing = new Set((await this.changes(to, other)).map(({ path }) => path))
    const returning = new Set((await this.mergedInto(to, from, true)).filter((path) => differing.has(path)))
    const found: Commit[] = []
    for (const commit of surviving)
      if ((await this.pathsOf([commit])).some((path) => returning.has(path))) found.push(commit)
    for (const path of await this.pathsOf(found)) returning.delete(path)
    if (!isRewritten || returning.size === 0) return found
    const ids = new Set([...found, ...(await this.squashesOf(from, other, returning))].map(({ id }) => id))
    return (await this.commits(other, [to])).filter(({ id }) => ids.has(id))
  }

  /** For each of `paths`, the first commit that only `tip` has, and that has all that `from` did to that path. */
  private async squashesOf(from: string, tip: string, paths: Set<BytePath>): Promise<Commit[]> {
    const left = new Set(paths)
    const found: Commit[] = []
    for (const commit of await this.commits(tip, [from])) {
      if (left.size === 0) break
      const touched = (await this.pathsOf([commit])).filter((path) => left.has(path))
      if (touched.length === 0) continue
      const lacking = new Set(await this.mergedInto(commit.id, from, false))
      const contained = touched.filter((path) => !lacking.has(path))
      for (const path of contained) left.delete(path)
      if (contained.length > 0) found.push(commit)
    }
    return found
  }

  /** Whether `commits` change a line that none of `others` changes. */
  async changeMoreThan(commits: Commit[], others: Commit[]): Promise<boolean> {
    const known = new Set(await this.patchLines(others.map(({ id }) => id)))
    return (await this.patchLines(commits.map(({ id }) => id))).some((line) => !known.has(line))
  }

  /** The paths that the commits change. */
  async pathsOf(commits: Commit[]): Promise<BytePath[]> {
    const args = ['diff-tree', '--stdin', '--root', '--no-commit-id', '-r', '-z', '--name-only']
    return linesOf(await this.git(args, { input: commits.map(({ id }) => `${id}\n`).join('') }), '\0')
  }

  /** The paths that a merge of `other` changes in `tip`, or all that differ if Git cannot merge. `force` skips conflicts. */
  private async mergedInto(tip: string, other: string, force: boolean): Promise<BytePath[]> {
    const merged = await this.replay({ tip, upstream: tip, onto: other, mergeMessage: 'trial', force })
    if ('failure' in merged && merged.paths.length === 0)
      return (await this.changes(tip, other)).map(({ path }) => path)
    const filter = force ? ['--diff-filter=u'] : []
    return linesOf(await this.git(['diff-index', '--cached', '-z', '--name-only', ...filter, tip]), '\0')
  }

  /** The commits that `tip` has and none of `others` has, oldest first and without merges. */
  async commits(tip: string, others: string[]): Promise<Commit[]> {
    const args = ['log', '--stdin', '--reverse', '--no-merges', '--ignore-missing', '--format=%H%x00%s%x00%ae %at']
    return linesOf(await this.git(args, { input: range(tip, others) })).map((line) => {
      const [id = '', subject = '', authored = ''] = line.split('\0')
      return { id, subject: toText(subject), authored, identity: `${authored} ${subject}` }
    })
  }

  /** The latest `most` commits that `tip` has and none of `others` has, newest first. */
  async log(tip: string, others: string[], most: number): Promise<LoggedCommit[]> {
    const format = '--format=%x00%H%x00%P%x00%an <%ae>%x00%at%x00%B'
    const options = ['--ignore-missing', '--topo-order', '-z', '-c', '--name-status', '--no-renames']
    const output = await this.git(['log', '--stdin', `-${most}`, format, ...options], { input: range(tip, others) })
    const fields = output.split('\0')
    const commits: LoggedCommit[] = []
    for (let at = 0; at < fields.length; ) {
      const first = fields[at++]?.trim() ?? ''
      if (/^[\da-f]{40,}$/.test(first)) {
        const [parents = '', author = '', time, message = ''] = fields.slice(at, at + 4).map(toText)
        commits.push({ id: first, author, time: Number(time), message, isMerge: parents.includes(' '), files: [] })
        at += 4
      } else if (first) commits.at(-1)?.files.push({ status: first, path: fields[at++] ?? '' })
    }
    return commits
  }

  /** The commits that `tip` has and none of `others` has, and that are one of `commits`, rebased, amended or reworded. */
  async versionsOf(commits: Commit[], tip: string, others: string[]): Promise<Commit[]> {
    const wanted = new Set(commits.map(({ identity }) => identity))
    const candidates = wanted.size > 0 ? await this.commits(tip, others) : []
    const present = new Set(candidates.map(({ identity }) => identity))
    const missing = commits.filter(({ identity }) => !present.has(identity))
    const patchOf = async ({ id }: Commit): Promise<string> => (await this.patchLines([id])).join('\n')
    const isReworded = async (commit: Commit): Promise<boolean> => {
      for (const old of missing)
        if (old.authored === commit.authored && (await patchOf(old)) === (await patchOf(commit))) return true
      return false
    }
    const found: Commit[] = []
    for (const commit of candidates) if (wanted.has(commit.identity) || (await isReworded(commit))) found.push(commit)
    return found
  }

  /** The lines of the commits' patches, without the ids and line numbers that a rebase changes. */
  private async patchLines(ids: string[]): Promise<string[]> {
    const args = ['diff-tree', '--stdin', '--root', '--no-commit-id', '-p', '-U0']
    return linesOf(await this.git(args, { input: `${ids.join('\n')}\n` })).filter((line) => !/^(@@|index) /.test(line))
  }

  /** Does what `git rebase --rebase-merges` or `git merge` would do in a clone. */
  async replay({ tip, upstream, onto, mergeMessage, committer, force }: Replay): Promise<Replayed> {
    const { git } = this
    const [name = '', email = ''] = toText(await git(['log', '-1', '--format=%cn%x00%ce%x00', tip])).split('\0')
    const identity = committer ?? { name, email }
    const before = new Set(this.looseObjects())
    const command = mergeMessage
      ? ['merge', '-q', '-m', mergeMessage, ...(force ? ['-Xours'] : []), onto]
      : ['rebase', '-q', ...(force ? ['-Xtheirs'] : []), ...rebaseArguments({ upstream, onto })]
    try {
      await withinRoom(parentOf(this.gitDir), async (signal) => {
        await git([...SPARSE, 'checkout', '-q', '--force', '--detach', tip], { signal })
        await git([...SPARSE, ...identityOptions(identity), ...command], { signal })
      })
    } catch (error) {
      if (!(error instanceof PawlError) || error.code !== 'refused') throw error
      const unmerged = linesOf(await git(['ls-files', '-z', '--unmerged']), '\0')
      await git([command[0] ?? '', '--quit'], { accept: [128] })
      const paths = new Set(unmerged.map((line) => line.slice(line.indexOf('\t') + 1)))
      return { failure: error.message.replace(/^git \S+ failed: /, '').split('\n')[0] ?? '', paths: [...paths] }
    }
    const objects = new Draft(Tree.empty)
    for (const key of this.looseObjects().filter((each) => !before.has(each))) {
      const bytes = readFileSync(native(child(this.gitDir, `objects/${key}`)))
      objects.set(key, { ...newFile(this.store, bytes), mode: 0o444 })
    }
    const commit = (await git(['rev-parse', 'HEAD'])).trim()
    return { commit, objects: objects.finish(), committer: `${identity.name} <${identity.email}>` }
  }

  private looseObjects(): string[] {
    const all = readdirSync(toText(child(this.gitDir, 'objects')), { recursive: true, encoding: 'utf8' })
    return all.filter((key) => OBJECT_FILE.test(key) && !key.startsWith('pack/'))
  }
}

function range(tip: string, others: string[]): string {
  return `${[tip, ...others.map((id) => `^${id}`)].join('\n')}\n`
}

/** Quotes a path as Git does, for a file with one path on each line. */
function quoted(path: BytePath): string {
  return `"${path.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`
}
