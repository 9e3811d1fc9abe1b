// The daemon's own checkout of a Git URL. No workspace can write to it, so its configuration is only what pawl wrote.
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs'
import { type Git, linesOf } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { type BytePath, child, native, toBytes, toText } from '../../model/paths.ts'
import { count, formatBytes } from '../../model/units.ts'
import type { Weight } from '../../store/index.ts'
import type { GitOrigin } from './origin.ts'
import { online, RELAYED } from './transport/online.ts'
import { type RemoteAccess, tooLarge } from './transport/transport.ts'

const FETCH = ['fetch', '--quiet', '--force', '--no-write-fetch-head']
const TRACKING = 'refs/remotes/origin/'
/** Holds a ref that is neither a branch nor a tag, such as that of a pull request. */
const OTHER_REF = `${TRACKING}pawl-ref`
const FULL_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/

export class Clone {
  readonly directory: BytePath
  private readonly origin: GitOrigin
  /** The bytes that the clone takes, or is about to. The tenant's other fetches have that much less room. */
  private held = { packs: 0, files: 0 }

  constructor(directory: BytePath, origin: GitOrigin) {
    this.directory = directory
    this.origin = origin
  }

  get exists(): boolean {
    return existsSync(native(child(this.directory, '.git/HEAD')))
  }

  get bytes(): number {
    return this.held.packs + this.held.files
  }

  /** Call when the clone is deleted. */
  release(): void {
    this.held = { packs: 0, files: 0 }
  }

  /** Fetches every branch and tag, and checks out the origin's ref. */
  update(access: RemoteAccess): Promise<void> {
    return this.fetching(access, async (git) => {
      const { url, ref } = this.origin
      const head = await git(['ls-remote', '--symref', RELAYED, 'HEAD', ...(this.exists ? [] : ['refs/heads/*'])])
      const usual = toText(/^ref: refs\/heads\/([^-\s]\S*)\tHEAD$/m.exec(head)?.[1] ?? '')
      if (!this.exists) {
        const format = /^[0-9a-f]{64}\t/m.test(head) ? 'sha256' : 'sha1'
        await git(['init', '--quiet', '--template=', `--object-format=${format}`, '--initial-branch=main'])
        await git(['remote', 'add', '--', 'origin', url])
      }
      await git([...FETCH, '--prune', RELAYED, `refs/heads/*:${TRACKING}*`, 'refs/tags/*:refs/tags/*'])
      const name = ref?.replace(/^refs\/heads\//, '') ?? usual
      // Whoever can push must not replace a commit's id or a full ref by making a branch with that name.
      const mayBeBranch = !ref || !(FULL_ID.test(ref) || /^refs\/(?!heads\/)/.test(ref))
      const tip = name && mayBeBranch && (await commitAt(git, TRACKING + name))
      const commit = tip || (ref && (await this.findOther(git, ref)))
      if (!commit) return this.checkIsEmpty(git)
      this.hold(access, { packs: this.packedBytes(), files: await checkSize(git, commit, access.limits) })
      await git([
        'checkout',
        '--quiet',
        '--force',
        ...(tip ? ['-B', name, '--track', TRACKING + name] : ['--detach', commit]),
        '--',
      ])
      await git(['clean', '-ffdxq'])
    })
  }

  /** Fetches one branch, and returns its commit. Undefined if the repository has no such branch. */
  fetchBranch(access: RemoteAccess, branch: string): Promise<string | undefined> {
    return this.fetching(access, async (git) => {
      const ref = `refs/heads/${branch}`
      const listed = linesOf(await git(['ls-remote', RELAYED, ref]))
      if (!listed.some((line) => line.endsWith(toBytes(`\t${ref}`)))) return undefined
      await git([...FETCH, '--no-tags', RELAYED, `${ref}:${TRACKING}${branch}`])
      const commit = await commitAt(git, TRACKING + branch)
      if (commit) await checkSize(git, commit, access.limits)
      return commit
    })
  }

  /** Moves a branch of the repository forward to a commit. It is never forced. */
  push(access: RemoteAccess, branch: string, commit: string): Promise<void> {
    return this.online(access, async (git) => {
      await git(['push', '--quiet', RELAYED, `${commit}:refs/heads/${branch}`])
      // The push has happened. This fails only for a stale ref that is in the way, which the next fetch prunes.
      await git(['update-ref', TRACKING + branch, commit], { accept: [128] })
    })
  }

  /** As `online`. The packs of all transfers add up, also those of transfers that broke off. */
  private async fetching<T>(access: RemoteAccess, use: (git: Git) => Promise<T>): Promise<T> {
    const settle = (): void => this.hold(access, { packs: this.packedBytes() })
    const result = await this.online(access, use).catch((error) => {
      if (!(error instanceof PawlError && error.code === 'too-large')) settle()
      throw error
    })
    settle()
    return result
  }

  /** Claims disk space, and refuses to grow beyond the room that there is now. */
  private hold({ limits }: RemoteAccess, sizes: Partial<Clone['held']>): void {
    const before = this.bytes
    Object.assign(this.held, sizes)
    if (this.bytes <= before || this.bytes <= limits.bytes) return
    // The clone will be deleted. Its room is free at once, so that a fetch beside it does not fail too.
    this.release()
    throw tooLarge(formatBytes(limits.bytes))
  }

  private packedBytes(): number {
    const packs = toText(child(this.directory, '.git/objects/pack'))
    const sizeOf = (name: string): number => statSync(`${packs}/${name}`, { throwIfNoEntry: false })?.size ?? 0
    return (existsSync(packs) ? readdirSync(packs) : []).reduce((sum, name) => sum + sizeOf(name), 0)
  }

  /** Call one at a time. */
  private online<T>(access: RemoteAccess, use: (git: Git) => Promise<T>): Promise<T> {
    mkdirSync(native(this.directory), { recursive: true, mode: 0o700 })
    this.held.packs = this.packedBytes()
    const gitDir = toText(child(this.directory, '.git'))
    // A Git that was killed leaves its locks behind.
    for (const name of this.exists ? readdirSync(gitDir, { recursive: true, encoding: 'utf8' }) : [])
      if (name.endsWith('.lock')) rmSync(`${gitDir}/${name}`, { force: true })
    const onReceived = (bytes: number): void => this.hold(access, { packs: this.held.packs + bytes })
    return online(toText(this.directory), this.origin.url, access, onReceived, use)
  }

  /** Finds the commit for a ref that is no branch. */
  private async findOther(git: Git, ref: string): Promise<string> {
    const isId = /^[0-9a-f]{7,64}$/.test(ref)
    const tag = ref.startsWith('refs/') ? ref : `refs/tags/${ref}`
    const mayBeTag = tag.startsWith('refs/tags/') && !FULL_ID.test(ref)
    const found = (mayBeTag && (await commitAt(git, tag))) || (isId && (await commitAt(git, ref)))
    if (found) return found
    const isListed = ref.startsWith('refs/') && (await git(['ls-remote', RELAYED, ref])) !== ''
    if (isListed || (isId && ref.length >= 40))
      await git([...FETCH, '--no-tags', RELAYED, `${ref}:${OTHER_REF}`], { accept: isListed ? [] : [1, 128] })
    const fetched = await commitAt(git, OTHER_REF)
    if (fetched) return fetched
    throw new PawlError('not-found', `${this.origin.url} has no branch, tag or commit named ${ref}`)
  }

  /** A repository with no branch at all gives an empty project, whose first commit a workspace can push. */
  private async checkIsEmpty(git: Git): Promise<void> {
    const branches = linesOf(await git(['for-each-ref', '--count=5', '--format=%(refname:lstrip=3)', TRACKING]))
    if (branches.length > 0)
      throw new PawlError('not-found', `${this.origin.url} has no default branch`, {
        hint: `name a ref, such as ${toText(branches.join(', '))}`,
      })
  }
}

async function commitAt(git: Git, name: string): Promise<string | undefined> {
  return (await git(['rev-parse', '--quiet', '--verify', `${name}^{commit}`], { accept: [1] })).trim() || undefined
}

/**
 * Returns the bytes of a commit's files. It refuses those over the limits before any is written, because a few small
 * trees can describe billions.
 */
export async function checkSize(git: Git, commit: string, given: Weight): Promise<number> {
  const limits = { ...given }
  let [files, bytes, rest] = [0, 0, '']
  const onOutput = (data: Buffer): void => {
    const lines = (rest + data.toString('latin1')).split('\0')
    rest = lines.pop() ?? ''
    files += lines.length
    for (const line of lines) bytes += Number(/^\S+ \S+ \S+ +(\d+)\t/.exec(line)?.[1] ?? 0)
    if (files > limits.files) throw tooLarge(count(limits.files, 'file'))
    if (bytes + rest.length > limits.bytes) throw tooLarge(formatBytes(limits.bytes))
  }
  await git(['ls-tree', '-r', '-t', '-l', '-z', commit], { onOutput })
  return bytes
}
