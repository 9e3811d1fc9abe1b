// A project's `.npmrc` and its Git config may hold logins. In pawl's tree of the host, each login in such a file is
// replaced by a placeholder, so that no login enters the store. The logins are put back when the file is written to the
// host.
import { readFileSync } from 'node:fs'
import { AT_FDCWD } from '../linux/libc.ts'
import { withShortPath } from '../linux/long-paths.ts'
import { type Stat, statAt } from '../linux/stat.ts'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import { cli, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { type BytePath, native, readable } from '../model/paths.ts'
import { KiB } from '../model/units.ts'
import { type Login, loginsIn, withPlaceholders } from '../policy/logins.ts'
import { isInDependencies } from '../policy/secret-files.ts'
import { hashChunks } from '../store/index.ts'
import { type Blobs, type ContentId, chunksOf, sha256 } from '../tree/content.ts'
import { Draft } from '../tree/draft.ts'
import { isInGit, readText } from '../tree/git/directory.ts'
import { type Layout, pathOf, shownKey } from '../tree/layout.ts'
import { type Entry, type FileEntry, type Key, same, type Tree } from '../tree/tree.ts'

export const LARGEST_LOGIN_FILE = 256 * KiB
/**
 * The stamp of the entry of a file with placeholders. No real file has this stamp, so each scan reads the file again.
 */
const WITH_PLACEHOLDERS = 'logins'

export interface LoginFile {
  kind: 'npmrc' | 'git'
  stats: Stat
  text: BytePath
  /** The text as a workspace sees it, with placeholders. Its lines correspond one to one with those of `text`. */
  shown: BytePath
  logins: (Login & { placeholder: string })[]
}

export function loginKindOf(key: Key): LoginFile['kind'] | undefined {
  if (key.endsWith('/.npmrc')) return isInDependencies(key) ? undefined : 'npmrc'
  return /\/config(\.worktree)?$/.test(key) && isInGit(key) ? 'git' : undefined
}

/** Reads a host file and works out its placeholders. Returns undefined unless the file holds a login. */
export function readLoginFile(layout: Layout, key: Key): LoginFile | undefined {
  const [kind, path] = [loginKindOf(key), pathOf(layout, key)]
  const read = (short: BytePath): [Stat, BytePath] | undefined => {
    const stats = statAt(AT_FDCWD, short)
    return stats && stats.size <= LARGEST_LOGIN_FILE ? [stats, readFileSync(native(short), 'latin1')] : undefined
  }
  const [stats, text] = (kind && tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => withShortPath(path, read))) ?? []
  if (!kind || !stats || text === undefined) return undefined
  // Checkpoints contain the placeholder, so it must be the same in every step. It is derived from the login's place,
  // and reveals nothing of the secret.
  const seen: string[] = []
  const logins = loginsIn(text, kind).map((login) => {
    const place = JSON.stringify([key, login.setting, login.server])
    const digest = sha256(`${place} ${seen.filter((each) => each === place).length}`)
    seen.push(place)
    return { ...login, placeholder: `pawl_placeholder_${Buffer.from(digest, 'base64url').toString('hex', 0, 16)}` }
  })
  const placeholderOf = ({ range }: Login): string | undefined =>
    logins.find((each) => each.range[0] === range[0])?.placeholder
  return logins.length > 0
    ? { kind, stats, text, shown: withPlaceholders(text, kind, placeholderOf), logins }
    : undefined
}

/** Returns `host` with the login files, which the scan left empty, filled in as a workspace sees them. */
export function withLoginFiles(blobs: Blobs, host: Tree, files: Map<Key, LoginFile>): Tree {
  const draft = new Draft(host)
  for (const [key, { stats, shown }] of files) {
    const owner = process.getuid?.() === 0 && stats.uid + stats.gid > 0 ? `${stats.uid}:${stats.gid}` : undefined
    const metadata = {
      type: 'file',
      mode: stats.mode & 0o7777,
      mtime: stats.mtime,
      owner,
      stamp: WITH_PLACEHOLDERS,
    } as const
    if (host.at(key)) draft.set(key, { ...metadata, ...blobs.write(Buffer.from(shown, 'latin1')) })
  }
  return draft.finish()
}

export function hasPlaceholders(entry: Entry | undefined): entry is FileEntry {
  return entry?.type === 'file' && entry.stamp === WITH_PLACEHOLDERS
}

export interface Revealed {
  /**
   * The trees with the real logins, as the host's files are and will be. The store lacks the content of those files.
   */
  before: Tree
  after: Tree
  texts: Map<ContentId, Buffer>
}

/**
 * Puts the real logins back into the trees of a change to the host. It refuses a change that would lose a login or send
 * it to another server, since no undo could bring the login back.
 */
export function withLogins(blobs: Blobs, layout: Layout, keys: Key[], [before, after]: [Tree, Tree]): Revealed {
  const [old, fresh, texts] = [new Draft(before), new Draft(after), new Map<ContentId, Buffer>()]
  for (const key of keys) {
    const [present, wanted] = [before.at(key), after.at(key)]
    if (!hasPlaceholders(present) || same(present, wanted)) continue
    const { file, text } = revealedAt(blobs, layout, key, present, wanted)
    if (!file || text === undefined || wanted?.type !== 'file') {
      const path = readable(shownKey(layout, key))
      throw new PawlError(
        'refused',
        prose`cannot replace ${path}: a login in it would be lost, and pawl keeps no copy.${NOTHING_CHANGED}`,
        {
          hint: prose`make that change yourself, and drop it here with ${cli`discard ${path}`}`,
          paths: [path],
        },
      )
    }
    const bytes = Buffer.from(text, 'latin1')
    old.set(key, holding(present, Buffer.from(file.text, 'latin1')))
    fresh.set(key, holding(wanted, bytes))
    texts.set(holding(wanted, bytes).content, bytes)
  }
  return { before: old.finish(), after: fresh.finish(), texts }
}

/** Whether `withLogins` would refuse the change at `key`. */
export function losesLogin(blobs: Blobs, layout: Layout, key: Key, [before, after]: [Tree, Tree]): boolean {
  const [present, wanted] = [before.at(key), after.at(key)]
  if (!hasPlaceholders(present) || same(present, wanted)) return false
  return revealedAt(blobs, layout, key, present, wanted).text === undefined
}

function revealedAt(
  blobs: Blobs,
  layout: Layout,
  key: Key,
  present: FileEntry,
  wanted: Entry | undefined,
): { file: LoginFile | undefined; text: BytePath | undefined } {
  const file = readLoginFile(layout, key)
  return { file, text: file?.shown === readText(blobs, present) ? revealed(file, readText(blobs, wanted)) : undefined }
}

/**
 * Puts the logins back into an edited text, on the lines that are unchanged. Returns undefined unless every login is
 * then there, and for the same server as before.
 */
function revealed({ kind, text, shown, logins }: LoginFile, edited: BytePath): BytePath | undefined {
  const real = text.split('\n')
  const lines = new Map(shown.split('\n').map((line, at) => [line, real[at] ?? line]))
  const result = edited
    .split('\n')
    .map((line) => lines.get(line) ?? line)
    .join('\n')
  const secrets = new Set(logins.map(({ secret }) => secret))
  const uses = (all: Login[]): string =>
    all
      .flatMap(({ secret, server }) => (secrets.has(secret) ? JSON.stringify([secret, server]) : []))
      .sort()
      .join()
  return uses(loginsIn(result, kind)) === uses(logins) ? result : undefined
}

function holding(entry: FileEntry, bytes: Buffer): FileEntry {
  return { ...entry, stamp: '', ...hashChunks(chunksOf(bytes)) }
}
