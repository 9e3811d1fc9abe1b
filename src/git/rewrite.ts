// Takes the changes at some paths out of commits. Git reads the objects. The new ones are built here, so that nothing
// is written to the real repository, and none is left out because that repository happens to have it.
import { createHash } from 'node:crypto'
import { deflateSync } from 'node:zlib'
import { type BytePath, byteOrder, child, segments } from '../model/paths.ts'
import { type Git, linesOf } from './git.ts'

const TREE_MODE = '40000'
const FILE_MODE = /^100/
const SIGNATURE = /^gpgsig(-sha256)? .*\n( .*\n)*/gm

export interface Rewritten {
  /** The commit that stands for each changed one. For a commit that had nothing else, this is its parent. */
  commits: Map<string, string>
  /** The new loose objects, by their path in `objects`. */
  files: Map<BytePath, Buffer>
  /** Whether the first tip still differs from `since` at one of the paths. */
  hasChangesLeft: boolean
  /** Whether a commit keeps a part that was to go, because it is tangled with changes that stay. */
  isTangled: boolean
}

/** Says what to take out of a file of whose change only a part goes. */
export interface Reversal {
  hasMode: boolean
  /** Set if no pending change to the content stays. A version that `revert` refuses then becomes the one before it. */
  hasAllContent: boolean
  /** Returns a version of the file without that part, or undefined if it cannot be taken out. Both are latin1. */
  revert(content: string): string | undefined
}

export interface TreeEntry {
  mode: string
  id: string
}

interface Range {
  tips: [string, ...string[]]
  kept: string[]
  since: string | undefined
}

/**
 * Rewrites the commits that lead to `tips` but to none of `kept`, so that they leave `paths` as their parents have them.
 * A path that is in `reversals` loses only that part of its changes.
 */
export async function withoutChangesTo(
  git: Git,
  paths: BytePath[],
  { tips, kept, since }: Range,
  reversals = new Map<BytePath, Reversal>(),
): Promise<Rewritten> {
  const [tip] = tips
  const objects = new Objects(git, tip.length / 2)
  const commits = new Map<string, string>()
  let isTangled = false
  const input = `${[...tips, ...kept.map((id) => `^${id}`)].join('\n')}\n`
  const order = ['rev-list', '--topo-order', '--reverse', '--parents', '--ignore-missing', '--stdin']
  for (const line of linesOf(await git(order, { input }))) {
    const [id = '', ...parents] = line.split(' ')
    const newParents = parents.map((parent) => commits.get(parent) ?? parent)
    const [before, after] = [await objects.treesOf(parents), await objects.treesOf(newParents)]
    const [own = ''] = await objects.treesOf([id])
    let tree = own
    for (const path of paths) {
      const [names, reversal] = [segments(path), reversals.get(path)]
      const ids = await Promise.all([own, ...before].map(async (each) => (await objects.at(each, names))?.id))
      const source = ids.indexOf(ids[0], 1) - 1
      // A merge that blends two versions keeps the blend, because one side may be someone else's work.
      if (source < 0 && parents.length > 1 && !reversal) continue
      let wanted = await objects.at(after[Math.max(source, 0)], names)
      if (reversal) {
        const entry = await objects.at(own, names)
        const reverted = entry && (await objects.without(reversal, entry, wanted, source >= 0))
        isTangled ||= entry !== undefined && !reverted
        wanted = reverted ?? entry
      }
      tree = (await objects.replace(tree, names, wanted)) ?? objects.write('tree', '')
    }
    if (tree === own && newParents.join() === parents.join()) continue
    const [parent] = newParents
    const hasBecomeEmpty = parents.length === 1 && tree === after[0] && own !== before[0]
    if (parent && hasBecomeEmpty) commits.set(id, parent)
    else commits.set(id, objects.write('commit', edited(await objects.read('commit', id), tree, newParents)))
  }
  const ends = since ? await objects.treesOf([since, commits.get(tip) ?? tip]) : []
  let hasChangesLeft = false
  for (const path of paths) {
    const [old, fresh] = await Promise.all(ends.map((tree) => objects.at(tree, segments(path))))
    const reversal = reversals.get(path)
    const wanted = reversal ? fresh && ((await objects.without(reversal, fresh, old)) ?? fresh) : old
    hasChangesLeft ||= wanted?.id !== fresh?.id || wanted?.mode !== fresh?.mode
  }
  return { commits, files: objects.files, hasChangesLeft, isTangled }
}

/**
 * Takes a part out of a staged file, which had `earlier` staged before. Returns what to stage and the new loose objects,
 * or undefined if that part is tangled with changes that stay.
 */
export async function stagedWithout(
  git: Git,
  reversal: Reversal,
  staged: TreeEntry,
  earlier: TreeEntry | undefined,
): Promise<{ entry: TreeEntry; files: Map<BytePath, Buffer> } | undefined> {
  const objects = new Objects(git, staged.id.length / 2)
  const entry = await objects.without(reversal, staged, earlier)
  return entry && { entry, files: objects.files }
}

function edited(commit: string, tree: string, parents: string[]): string {
  const end = commit.includes('\n\n') ? commit.indexOf('\n\n') + 1 : commit.length
  const rest = commit
    .slice(0, end)
    .replace(/^(tree|parent) \w+\n/gm, '')
    .replace(SIGNATURE, '')
  return `tree ${tree}\n${[...new Set(parents)].map((id) => `parent ${id}\n`).join('')}${rest}${commit.slice(end)}`
}

/** A repository's objects, together with new ones that exist only in memory. Contents are latin1. */
class Objects {
  readonly files = new Map<BytePath, Buffer>()
  private readonly contents = new Map<string, string>()
  private readonly git: Git
  private readonly hashBytes: number

  constructor(git: Git, hashBytes: number) {
    this.git = git
    this.hashBytes = hashBytes
  }

  async read(type: string, id: string): Promise<string> {
    const content = this.contents.get(id) ?? (await this.git(['cat-file', type, id]))
    this.contents.set(id, content)
    return content
  }

  write(type: string, content: string): string {
    const bytes = Buffer.from(`${type} ${content.length}\0${content}`, 'latin1')
    const id = createHash(this.hashBytes === 20 ? 'sha1' : 'sha256')
      .update(bytes)
      .digest('hex')
    this.contents.set(id, content)
    this.files.set(child(id.slice(0, 2), id.slice(2)), deflateSync(bytes))
    return id
  }

  /**
   * Returns `entry` without the part that `reversal` names, or undefined if that cannot be taken out. `earlier` is what
   * it follows. With `isInherited` its content is not new, and so becomes that of `earlier`.
   */
  async without(
    { hasMode, hasAllContent, revert }: Reversal,
    entry: TreeEntry,
    earlier: TreeEntry | undefined,
    isInherited = entry.id === earlier?.id,
  ): Promise<TreeEntry | undefined> {
    if (!FILE_MODE.test(entry.mode)) return entry
    const like = earlier && FILE_MODE.test(earlier.mode) ? earlier : undefined
    const mode = hasMode && like ? like.mode : entry.mode
    if (like && isInherited) return { mode, id: like.id }
    const content = await this.read('blob', entry.id)
    const reverted = revert(content)
    if (reverted === undefined) return like && hasAllContent ? { mode, id: like.id } : undefined
    return { mode, id: reverted === content ? entry.id : this.write('blob', reverted) }
  }

  treesOf(commits: string[]): Promise<string[]> {
    return Promise.all(commits.map(async (id) => /^tree (\w+)/.exec(await this.read('commit', id))?.[1] ?? ''))
  }

  async at(tree: string | undefined, [name = '', ...rest]: BytePath[]): Promise<TreeEntry | undefined> {
    const entry = (await this.entries(tree)).get(name)
    return rest.length === 0 ? entry : this.at(subtreeOf(entry), rest)
  }

  /** Returns the tree with `wanted` at this path, or undefined if it is then empty. */
  async replace(
    tree: string | undefined,
    names: BytePath[],
    wanted: TreeEntry | undefined,
  ): Promise<string | undefined> {
    const present = await this.at(tree, names)
    if (present?.id === wanted?.id && present?.mode === wanted?.mode) return tree
    const [name = '', ...rest] = names
    const entries = await this.entries(tree)
    const inner = rest.length > 0 && (await this.replace(subtreeOf(entries.get(name)), rest, wanted))
    const entry = rest.length === 0 ? wanted : inner && { mode: TREE_MODE, id: inner }
    if (entry) entries.set(name, entry)
    else entries.delete(name)
    // Git sorts a directory as if its name ended in a slash.
    const sortKey = ([each, { mode }]: [BytePath, TreeEntry]): BytePath => (mode === TREE_MODE ? `${each}/` : each)
    const rows = [...entries]
      .sort((a, b) => byteOrder(sortKey(a), sortKey(b)))
      .map(([each, { mode, id }]) => `${mode} ${each}\0${Buffer.from(id, 'hex').toString('latin1')}`)
    return rows.length > 0 ? this.write('tree', rows.join('')) : undefined
  }

  private async entries(tree: string | undefined): Promise<Map<BytePath, TreeEntry>> {
    const row = new RegExp(`0*(\\d+) ([^\\0]+)\\0(.{${this.hashBytes}})`, 'gsy')
    return new Map(
      [...(tree ? await this.read('tree', tree) : '').matchAll(row)].map(([, mode = '', name = '', id = '']) => [
        name,
        { mode, id: Buffer.from(id, 'latin1').toString('hex') },
      ]),
    )
  }
}

function subtreeOf(entry: TreeEntry | undefined): string | undefined {
  return entry?.mode === TREE_MODE ? entry.id : undefined
}
