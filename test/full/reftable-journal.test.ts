// Git can read a reftable at every moment of an apply, and in a copy that was made while the host's Git wrote to it.
import { execSync } from 'node:child_process'
import { expect, test, vi } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { Scanner } from '../../src/sources/local/scanner.ts'
import { HostFiles } from '../../src/sources/writing/host-files.ts'
import { inProcess } from '../support/in-process.ts'

const SOUND = 'git refs verify 2>&1; git fsck --no-dangling 2>&1; git log --format=%s'

async function withPendingCommit() {
  vi.stubEnv('PATH', `${pinnedGit({ refs: 'reftable', hash: 'sha1' })}:${process.env.PATH}`)
  const pawl = inProcess({ a: 'one\n' })
  const sh = (script, cwd = pawl.project) => execSync(`set -e; ${script}`, { cwd, encoding: 'utf8' })
  sh(
    'git init -qb main; git config user.name T; git config user.email t@example.invalid; git add a; git commit -qm one',
  )
  const workspace = await pawl.create('aside')
  await pawl.run(workspace, (shell) => shell.runIn((directory) => sh('echo two > a; git commit -qam two', directory)))
  return { pawl, workspace, sh }
}

/** Calls `after` with the destination of each rename that an apply makes. */
function afterEachRename(after) {
  return ['move', 'trade'].map((name) => {
    const original = HostFiles.prototype[name]
    return vi.spyOn(HostFiles.prototype, name).mockImplementation(function (...paths) {
      original.apply(this, paths)
      after(paths.join(' '))
    })
  })
}

test('Git can read the refs after every rename of an apply and of its undo', async ({ onTestFinished }) => {
  const { pawl, workspace, sh } = await withPendingCommit()
  const seen = []
  afterEachRename(() => seen.push(sh('git log -1 --format=%s 2>&1 || :')))
  onTestFinished(() => vi.restoreAllMocks())
  const tables = sh('cat .git/reftable/tables.list').trim().split('\n')
  await pawl.apply(workspace)
  expect(sh('ls .git/reftable'), 'a table was compacted away').not.toContain(tables.at(-1))
  await pawl.undo(workspace)
  expect(seen.filter((subject, at) => subject !== seen[at - 1])).toEqual(['one\n', 'two\n', 'one\n'])
  expect(sh(SOUND)).toBe('one\n')
})

test('a rollback leaves a table that Git has since built on', async ({ onTestFinished }) => {
  const { pawl, workspace, sh } = await withPendingCommit()
  afterEachRename((paths) => {
    if (!/tables\.list .*\.pawl-/.test(paths)) return
    vi.restoreAllMocks()
    // As a user would after a crash, when Git tells them of the lock.
    sh('rm .git/reftable/*.lock; GIT_TEST_REFTABLE_AUTOCOMPACTION=0 git branch later')
    throw new Error('cut short')
  })
  onTestFinished(() => vi.restoreAllMocks())
  await expect(pawl.apply(workspace)).rejects.toThrow('cut short')
  expect(sh(`${SOUND} later`)).toBe('two\none\n')
})

test('a workspace gets every table, though Git replaces one between the scan and the copy', async ({
  onTestFinished,
}) => {
  const { pawl, sh } = await withPendingCommit()
  const { scanForChanges } = Scanner.prototype
  let made = 0
  vi.spyOn(Scanner.prototype, 'scanForChanges').mockImplementation(async function (...args) {
    const scans = await scanForChanges.apply(this, args)
    sh(`git branch later-${++made}; git pack-refs --all`)
    return scans
  })
  onTestFinished(() => vi.restoreAllMocks())
  sh('git branch earlier')
  const workspace = await pawl.create('copied')
  let seen = ''
  await pawl.run(workspace, (shell) =>
    shell.runIn((directory) => {
      seen = sh(`${SOUND} later-1 2>&1 || :`, directory)
    }),
  )
  expect(seen).toBe('one\n')
})
