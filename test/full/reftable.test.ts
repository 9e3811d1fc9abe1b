// Repositories whose refs are in the reftable format, with a Git that can make them.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { newFile } from '../../src/tree/git/directory.ts'
import { readReftable } from '../../src/tree/git/reftable.ts'
import { directory, Tree } from '../../src/tree/tree.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const FILES = 'git ls-tree -r --name-only'

function reftable(more = ':', init = '') {
  const setup = `${REPOSITORY.replace('git init', `git init --ref-format=reftable ${init}`)}; ${more}`
  return new Playground(setup, (root) => ({ PATH: `${root}/bin:${pinnedGit()}:${process.env.PATH}` }))
}

test.each(['sha1', 'sha256'])('the refs that pawl reads from %s tables are those that Git lists', (hash) => {
  const box = reftable(':', `--object-format=${hash}`)
  const blobs = { read: ({ bytes }) => bytes, write: (bytes) => ({ bytes, content: '', size: bytes.length }) }
  const moves = [
    'seq -f "create refs/heads/many/branch-%g HEAD" 3000 | git update-ref --stdin',
    'git tag -am note annotated; git symbolic-ref refs/remotes/origin/HEAD refs/heads/main',
    'seq -f "delete refs/heads/many/branch-%g" 7 11 900 | git update-ref --stdin',
    'git commit -q --allow-empty -m second; git switch -qc other',
    'git pack-refs --all',
  ]
  for (const move of moves) {
    box.host(move)
    const place = join(box.project, '.git/reftable')
    const tables = new Map(readdirSync(place).map((name) => [name, newFile(blobs, readFileSync(join(place, name)))]))
    const refs = readReftable(blobs, new Tree(new Map([['reftable', directory(new Tree(tables))]])))
    const format = '%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)'
    const listed = box.host(`git for-each-ref --include-root-refs --format='${format}'`)
    expect([...refs].map((ref) => ref.join(' ')).sort(), move).toEqual(listed.trim().split('\n').sort())
  }
})

test.each(['sha1', 'sha256'])('commit builds on the branch and on the commits made inside (%s)', (hash) => {
  const box = reftable(':', `--object-format=${hash}`)
  box.inside('echo 1 > lib/alpha')
  box.ok('commit', '-m', 'work')
  expect(box.host('git rev-parse pawl/default^; git diff --name-status main pawl/default')).toBe(
    `${box.host('git rev-parse main')}M\tlib/alpha\n`,
  )
  box.inside('git switch -qc topic; git commit -qam inside; git switch -q --detach; echo 2 > lib/beta')
  expect(box.json('status').git[0].refs.map(({ name }) => name)).toEqual(['HEAD', 'refs/heads/topic'])
  box.ok('commit', '-m', 'more')
  expect(box.host('git log --format=%s pawl/default; git fsck --no-dangling')).toBe('more\ninside\nfirst\n')
  expect(box.host(`${FILES} pawl/default`)).toBe(box.host(`${FILES} main`))
})

test('commit and export in a linked worktree go by its own HEAD', () => {
  const box = reftable('git worktree add -qb side ../side; cd ../side; echo s > s; git add s; git commit -qm side')
  box.project = join(box.home, 'side')
  box.inside('echo 1 > lib/alpha')
  box.ok('commit', '-m', 'work')
  expect(box.host('git log --format=%s pawl/default')).toBe('work\nside\nfirst\n')
  box.ok('export', '../work.pawl')
  box.ok('import', '--no-project', '../work.pawl', '--as', 'copy')
  expect(box.inside('git status -sb', '--no-project', '-w', 'copy')).toBe('## side\n M lib/alpha\n')
})

test('commit refuses tables that Git cannot read', () => {
  const box = reftable()
  box.inside('echo 1 > lib/alpha; truncate -s 30 .git/reftable/*.ref')
  expect(box.fails(1, 'commit')).toContain('cannot read which commit is checked out')
  expect(box.host('git branch')).toBe('* main\n')
})

test("apply delivers the files, and leaves the host's repository alone", () => {
  const box = reftable()
  box.inside('echo 1 > lib/alpha; git commit -qam inside')
  expect(box.json('apply').heldBack).toMatchObject([{ path: '.git', reason: expect.stringContaining('reftable') }])
  expect(box.host('git log --format=%s; git status -s')).toBe('first\n M lib/alpha\n')
})

test('work stays with its branch when the host switches', () => {
  const box = reftable()
  box.inside('echo 1 > lib/alpha')
  box.host('echo 2 > lib/beta; git commit -qam host')
  expect(box.inside('git log --format=%s; git status -s')).toBe('host\nfirst\n M lib/alpha\n')
  box.host('git switch -qc other')
  expect(box.fails(1, 'apply')).toContain('the host is on branch other')
})

test('when both sides move refs, sync refuses and the repository inside stays whole', () => {
  const box = reftable()
  box.inside('echo 1 > lib/alpha; git commit -qam inside')
  box.host('git branch other; git pack-refs --all')
  const whole = 'git fsck --no-dangling; git log --format=%s; git status -s'
  expect(box.inside(whole)).toBe('inside\nfirst\n')
  box.host('echo 2 > lib/beta; git commit -qam host')
  expect(box.fails(1, 'sync')).toContain('.git was changed both')
  box.ok('sync', '--markers')
  expect(box.inside(whole)).toBe('inside\nfirst\n M lib/beta\n')
  box.ok('commit')
  box.ok('discard', '.git')
  box.ok('sync')
  expect(box.inside(whole)).toBe('host\nfirst\n M lib/alpha\n')
})
