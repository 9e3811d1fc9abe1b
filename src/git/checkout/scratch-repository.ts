// Lets Git read a checkpoint's index or objects, in a temporary repository without the workspace's config or hooks.
import { randomUUID } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { removeTree } from '../../linux/directories.ts'
import { type BytePath, child, native, toText } from '../../model/paths.ts'
import { creation, materialize, type Store } from '../../store/index.ts'
import { parseConfig } from '../../tree/git/config.ts'
import { readText } from '../../tree/git/directory.ts'
import { directory, type Entry, Tree } from '../../tree/tree.ts'
import { type Git, gitIn } from '../git.ts'

export interface ScratchRequest {
  store: Store
  env: NodeJS.ProcessEnv
  /** The real repository as it is stored. Only its hash algorithm is used. */
  repository: Tree
  /** The entries of the new Git directory. */
  parts: [name: string, Entry | undefined][]
}

export interface ScratchRepository {
  git: Git
  gitDir: BytePath
  workTree: BytePath
}

export async function withScratchRepository<T>(
  { store, env, repository, parts }: ScratchRequest,
  use: (scratch: ScratchRepository) => Promise<T>,
): Promise<T> {
  const root = store.path('tmp', randomUUID())
  const [gitDir, workTree] = [child(root, 'git'), child(root, 'files')]
  const entries = new Map(parts.flatMap(([name, entry]) => (entry ? [[name, entry] as const] : [])))
  const settings = parseConfig(readText(store, repository.at('config')))
  const isSha256 = settings.some(({ name, value }) => name === 'objectformat' && value === 'sha256')
  const config = ['[core]\nrepositoryformatversion = 1\n[extensions]\n', isSha256 ? 'objectformat = sha256\n' : '']
  mkdirSync(native(workTree), { recursive: true })
  try {
    await materialize(store, root, creation('git', directory(new Tree(entries))))
    for (const name of ['objects', 'refs']) mkdirSync(native(child(gitDir, name)), { recursive: true })
    writeFileSync(native(child(gitDir, 'HEAD')), 'ref: refs/heads/unborn\n')
    writeFileSync(native(child(gitDir, 'config')), config.join(''))
    const git = gitIn(toText(workTree), env, { GIT_DIR: toText(gitDir), GIT_WORK_TREE: toText(workTree) })
    return await use({ git, gitDir, workTree })
  } finally {
    await removeTree(root)
  }
}
