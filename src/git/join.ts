// Merges a pushed branch with a workspace's HEAD. The workspace's files are merged separately, and any conflict is
// resolved there. So this merge never stops: it only decides what Git inside calls committed.
import { randomUUID } from 'node:crypto'
import { closeSync, mkdirSync, openSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { type BytePath, child, native, toText } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { type Layout, pathOf } from '../tree/layout.ts'
import { type Git, gitIn, identityOptions, PAWL_IDENTITY } from './git.ts'
import { type Difference, differences, mergeBase } from './pushed.ts'

const FILE_MODE = /^100/
/** `git merge-file` exits with this for a binary file. */
const CANNOT_MERGE = 255

export interface JoinRequest {
  store: Store
  /** Where the repository is on this machine. */
  layout: Layout
  env: NodeJS.ProcessEnv
  /** The workspace's commit, unless it has none yet. */
  head: string | undefined
  tip: string
  /** The paths that other people have changed on the branch. The branch wins a conflict there, and `head` elsewhere. */
  theirs: Set<BytePath>
  message: string
}

/** Returns a commit that has both `head` and `tip` in its history. That is `tip` itself if it can be. */
export async function joinBranch(request: JoinRequest): Promise<string> {
  const { store, layout, env, head, tip, theirs, message } = request
  const scratch = store.path('tmp', randomUUID())
  const location = { GIT_DIR: toText(pathOf(layout, layout.gitDir)), GIT_INDEX_FILE: toText(child(scratch, 'index')) }
  const git = gitIn(toText(layout.project), env, location)
  const shared = head && (await mergeBase(git, head, tip))
  if (!head || shared === head) return tip
  mkdirSync(native(scratch))
  try {
    const own = new Map((await differences(git, shared, head)).map((change) => [change.path, change]))
    let input = ''
    for (const pushed of await differences(git, shared, tip)) {
      const local = own.get(pushed.path)
      const [winner, loser] = !local || theirs.has(pushed.path) ? [pushed, local] : [local, pushed]
      const merged = loser && (await mergeLines(git, scratch, winner, loser))
      input += `${winner.modes[1]} ${merged ?? winner.ids[1]}\t${pushed.path}\0`
    }
    await git(['read-tree', head])
    await git(['update-index', '-z', '--index-info'], { input })
    const tree = (await git(['write-tree'])).trim()
    const args = [...identityOptions(PAWL_IDENTITY), 'commit-tree', tree, '-p', tip, '-p', head]
    return (await git(args, { input: Buffer.from(`${message}\n`) })).trim()
  } finally {
    await removeTree(scratch)
  }
}

/** Merges two changes to one file, and returns the blob's id. Undefined unless all three versions are text files. */
async function mergeLines(
  git: Git,
  scratch: BytePath,
  winner: Difference,
  loser: Difference,
): Promise<string | undefined> {
  if (winner.ids[1] === loser.ids[1] || ![...winner.modes, ...loser.modes].every((mode) => FILE_MODE.test(mode)))
    return undefined
  const write = async (name: string, id: string): Promise<string> => {
    const path = toText(child(scratch, name))
    const stdout = openSync(path, 'w')
    await git(['cat-file', 'blob', id], { stdout }).finally(() => closeSync(stdout))
    return path
  }
  const result = await write('result', winner.ids[1])
  const others = [await write('base', winner.ids[0]), await write('other', loser.ids[1])]
  await git(['merge-file', '--quiet', '--ours', result, ...others], { accept: [CANNOT_MERGE] })
  return (await git(['hash-object', '-w', '--no-filters', result])).trim()
}
