// Finds a project's secret files during the scan of the host, before any of them can be copied into the store.
import { hash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { AT_FDCWD } from '../../linux/libc.ts'
import { withShortPath } from '../../linux/long-paths.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, isWithin, native, parentOf } from '../../model/paths.ts'
import { atOnce, type Sliced } from '../../model/slices.ts'
import { holdsSecret, isInDependencies, kindOfFile, LARGEST_KEY_FILE } from '../../policy/secret-files.ts'
import { hashChunks } from '../../store/index.ts'
import { type ContentId, chunksOf } from '../../tree/content.ts'
import { type Index, parsingIndex } from '../../tree/git/index-file.ts'

const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'EISDIR']
/** Each closed path costs a mount. Beyond this many, the most crowded directories are closed instead. */
const MOST_PATHS = 1000
const MOST_IN_DIRECTORY = 100
const PATH_BYTES = 4096

interface Repository {
  top: BytePath
  tracked: Index['paths']
}

/** Collects the secret files of one scan. Its paths are relative to the project. */
export class SecretFinder {
  readonly found = new Set<BytePath>()
  private readonly root: BytePath
  private readonly delivered: Map<BytePath, ContentId>
  /** The paths of each file that has several hard links. */
  private readonly names = new Map<string, BytePath[]>()
  private readonly repositories = new Map<BytePath, Repository | undefined>()

  /**
   * `delivered` has the content that applies wrote to these files. Workspaces already know that content, so such a file
   * is not secret until the user changes it.
   */
  constructor(root: BytePath, delivered: Map<BytePath, ContentId>) {
    this.root = root
    this.delivered = delivered
  }

  /** Returns whether a file is secret, and if so adds it to `found`. A symlink is passed without `stats`. */
  consider(path: BytePath, stats?: Stat): boolean {
    if (stats && stats.links > 1 && !isInDependencies(path))
      this.names.set(identityOf(stats), [...(this.names.get(identityOf(stats)) ?? []), path])
    const kind = kindOfFile(path)
    const isSmall = stats !== undefined && stats.size <= LARGEST_KEY_FILE
    if (!kind || (kind === 'unknown' && !isSmall)) return false
    const tests = [
      () => kind === 'env' || !this.isTracked(path),
      () => kind !== 'unknown' || holdsSecret(path, this.read(path)?.toString('latin1') ?? ''),
    ]
    // After a save, reading one file is quicker than parsing Git's index. A whole scan has parsed that already.
    if (!(this.repositories.size > 0 ? tests : tests.reverse()).every((test) => test())) return false
    const bytes = isSmall && this.delivered.has(path) ? this.read(path) : undefined
    if (bytes && hashChunks(chunksOf(bytes)).content === this.delivered.get(path)) return false
    this.found.add(path)
    return true
  }

  /**
   * Adds to `found` the project's hard links to the `closed` files, and to the files directly inside `closed`
   * directories.
   */
  addOtherNames(closed: () => BytePath[]): void {
    for (const path of this.names.size > 0 ? closed() : []) {
      const inner = ifThere(path, (short) => readdirSync(native(short), 'latin1')) ?? ['']
      for (const file of inner.slice(0, MOST_IN_DIRECTORY).map((name) => child(path, name))) {
        const stats = statOf(file)
        for (const name of (stats && this.names.get(identityOf(stats))) ?? [])
          if (!isWithin(child(this.root, name), path)) this.found.add(name)
      }
    }
  }

  /** Whether Git's index has this very text for the file, so that any command can read it from there. */
  isCommitted(path: BytePath, text: BytePath): boolean {
    const repository = this.repositoryOf(parentOf(path))
    const [entry] = repository?.tracked.get(below(path, repository.top)) ?? []
    const blob = Buffer.from(`blob ${text.length}\0${text}`, 'latin1')
    return entry !== undefined && entry.id === hash(entry.id.length === 40 ? 'sha1' : 'sha256', blob)
  }

  /**
   * Returns the secret paths, sorted. If there are too many, crowded directories are listed in place of their files.
   */
  list(): BytePath[] {
    let paths = [...this.found]
    for (let crowded = crowdedIn(paths); crowded && paths.length > MOST_PATHS; crowded = crowdedIn(paths)) {
      const directory = crowded
      paths = [directory, ...paths.filter((path) => !isWithin(path, directory))]
    }
    return paths.sort()
  }

  private read(path: BytePath): Buffer | undefined {
    return bytesOf(child(this.root, path))
  }

  private isTracked(path: BytePath): boolean {
    const repository = this.repositoryOf(parentOf(path))
    return repository?.tracked.has(below(path, repository.top)) ?? false
  }

  private repositoryOf(directory: BytePath): Repository | undefined {
    return this.repositories.has(directory)
      ? this.repositories.get(directory)
      : atOnce(this.findingRepository(directory))
  }

  /**
   * Finds the innermost Git repository around a directory, which may be a submodule, and remembers it. If its index
   * cannot be read, no file counts as tracked.
   */
  *findingRepository(directory: BytePath): Sliced<Repository | undefined> {
    const dotGit = child(directory, '.git')
    let repository: Repository | undefined
    if (statOf(child(this.root, dotGit))) {
      const pointer = /^gitdir: (.+)/.exec(this.read(dotGit)?.toString('latin1') ?? '')?.[1]?.trim()
      const gitDir = posix.resolve(this.root, directory, pointer ?? '.git')
      const index = bytesOf(child(gitDir, 'index'))
      repository = { top: directory, tracked: (index && (yield* parsingIndex(index))?.paths) ?? new Map() }
    } else if (directory !== '') repository = this.repositoryOf(parentOf(directory))
    this.repositories.set(directory, repository)
    return repository
  }
}

function ifThere<T>(path: BytePath, action: (short: BytePath) => T): T | undefined {
  return tolerate(UNSEEN, () => withShortPath(path, action))
}

function statOf(path: BytePath): Stat | undefined {
  return ifThere(path, (short) => statAt(AT_FDCWD, short))
}

function bytesOf(path: BytePath): Buffer | undefined {
  return ifThere(path, (short) => readFileSync(native(short)))
}

/** Inode numbers repeat from one filesystem to the next, so the size and the time count too. */
function identityOf({ inode, size, mtime }: Stat): string {
  return `${inode} ${size} ${mtime}`
}

/** The deepest directory that holds many of the paths, or else the one that holds most. */
function crowdedIn(paths: BytePath[]): BytePath | undefined {
  const counts = new Map<BytePath, number>()
  for (const path of paths)
    for (let at = parentOf(path); at !== ''; at = parentOf(at)) counts.set(at, (counts.get(at) ?? 0) + 1)
  const weight = ([directory, count]: [BytePath, number]): number =>
    Math.min(count, MOST_IN_DIRECTORY) + directory.length / PATH_BYTES
  return [...counts].filter(([, count]) => count > 1).sort((a, b) => weight(b) - weight(a))[0]?.[0]
}
