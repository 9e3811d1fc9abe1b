// The tables that pawl reads and writes, compared with what Git makes of them.
import { execSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { sha256 } from '../../src/tree/content.ts'
import { newFile } from '../../src/tree/git/directory.ts'
import { canReadRefs, readAllRefs, readReflog, writeRefs } from '../../src/tree/git/refs.ts'
import { formatTable } from '../../src/tree/git/reftable/format.ts'
import { parseTable } from '../../src/tree/git/reftable/parse.ts'
import { directory, Tree } from '../../src/tree/tree.ts'
import { seeded } from '../support/seeded.ts'

const blobs = { read: ({ bytes }) => bytes, write: (bytes) => ({ bytes, content: sha256(bytes), size: bytes.length }) }

function repository(hash) {
  const cwd = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  const env = { PATH: `${pinnedGit({ refs: 'reftable', hash })}:${process.env.PATH}`, HOME: cwd, TZ: 'NST3:30' }
  const sh = (script) => execSync(`set -e; ${script}`, { cwd, env, encoding: 'latin1', maxBuffer: 2 ** 28 })
  sh('git init -qb main; git config user.name Zoë; git config user.email z@example.invalid')
  sh('git commit -q --allow-empty -m one; git commit -q --allow-empty -m two; git tag -am note annotated')
  const place = join(cwd, '.git/reftable')
  const load = () => {
    const files = readdirSync(place).map((name) => [name, newFile(blobs, readFileSync(join(place, name)))])
    return new Tree(new Map([['reftable', directory(new Tree(new Map(files)))]]))
  }
  const save = (gitDir) => {
    rmSync(place, { recursive: true })
    mkdirSync(place)
    for (const [name, { bytes }] of gitDir.subtree('reftable').entries) writeFileSync(join(place, name), bytes)
  }
  const refs = () => {
    const format = '%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)'
    const lines = sh(`git for-each-ref --include-root-refs --format='${format}'`).split('\n').filter(Boolean)
    return new Map(lines.map((line) => /^([^ ]+) (.*)/.exec(line).slice(1)))
  }
  /** Git's reflog file for a ref, from a copy of the repository in the other format. */
  const reflogs = (...names) => {
    sh('rm -rf copy; cp -r .git copy; git --git-dir copy refs migrate --ref-format=files')
    return names.map((name) => sh(`cat copy/logs/${name} 2> /dev/null || :`).split('\n').filter(Boolean))
  }
  return { sh, load, save, refs, reflogs }
}

test.each(['sha1', 'sha256'])('pawl reads the refs and reflogs that Git lists (%s)', (hash) => {
  const { sh, load, refs, reflogs } = repository(hash)
  const moves = [
    'seq -f "create refs/heads/many/branch-%g HEAD" 400 | git update-ref --stdin',
    'git symbolic-ref refs/remotes/origin/HEAD refs/heads/main; git switch -qc voilà',
    'seq -f "delete refs/heads/many/branch-%g" 7 11 390 | git update-ref --stdin',
    'git reset -q HEAD^; git reflog delete HEAD@{1}; git reflog expire --expire=all main',
    'git pack-refs --all',
  ]
  const names = ['HEAD', 'refs/heads/main', 'refs/heads/many/branch-7', 'refs/heads/many/branch-399']
  for (const move of moves) {
    sh(move)
    expect(readAllRefs(blobs, load()), move).toEqual(refs())
    expect(names.map((name) => readReflog(blobs, load(), name))).toEqual(reflogs(...names))
  }
})

test.each(['sha1', 'sha256'])('Git finds the refs and reflogs that pawl writes, also after compacting (%s)', (hash) => {
  const { sh, load, save, refs, reflogs } = repository(hash)
  const [one, two, tag] = sh('git rev-parse HEAD^ HEAD annotated').trim().split('\n')
  const random = seeded(1)
  const expected = refs()
  let log = readReflog(blobs, load(), 'HEAD')
  // The first round needs an index of two levels. One round changes only a reflog, and one only refs.
  for (const [round, count] of [6000, 1, 0, 40, 3, 300, 1, 1, 2].entries()) {
    const updates = new Map(round === 0 ? [['refs/tags/copy', tag]] : [])
    for (let at = 0; at < count; at++) {
      const name = `refs/tags/${sha256(String(random(6000))).repeat(5)}`
      updates.set(name, [one, two, undefined][random(3)])
    }
    const added = Array.from({ length: [900, 0][round] ?? 3 }, (_, at) => {
      const zone = ['+0000', '-0330', '+1245'][random(3)]
      return `${one} ${two} A B <a@b> ${1700000000 + at} ${zone}${at % 3 ? `\tround ${round}: ${at}` : ''}`
    })
    log = [...log.toSpliced(random(log.length), round % 2 ? 0 : 1), ...added]
    save(writeRefs(blobs, load(), { refs: updates, logs: new Map([['HEAD', log]]) }))
    for (const [name, value] of updates) value ? expected.set(name, value) : expected.delete(name)
    expect(refs()).toEqual(expected)
    expect(sh('git reflog show --format=%gs HEAD').split('\n').length - 1).toBe(log.length)
  }
  expect(sh('wc -l < .git/reftable/tables.list') * 1).toBeLessThan(6)
  // Looking up single refs goes through the index.
  const looked = sh("git for-each-ref --format='%(refname)' refs/tags | git cat-file --batch-check='%(objectname)'")
  expect(looked).toBe(sh("git for-each-ref --format='%(objectname)' refs/tags"))
  expect(sh('git show-ref -d copy')).toBe(`${tag} refs/tags/copy\n${two} refs/tags/copy^{}\n`)
  expect(sh('git refs verify --strict 2>&1; git fsck --no-dangling 2>&1; git pack-refs --all')).toBe('')
  expect(refs()).toEqual(expected)
  expect(reflogs('HEAD')).toEqual([log])
})

test('a damaged table is read or turned down, and never makes the parser throw', () => {
  const { sh, load } = repository('sha1')
  sh('git pack-refs --all')
  const [, { bytes }] = [...load().subtree('reftable').entries].find(([name]) => name.endsWith('.ref'))
  for (let at = 0; at < bytes.length; at++) {
    expect(parseTable(bytes.subarray(0, at))).toBeUndefined()
    for (const value of [0, 0x7f, 0xff]) parseTable(Buffer.from(bytes).fill(value, at, at + 1))
  }
})

test.each([4096, 256])('a table that has lost a block is damaged, and not just shorter (blocks of %i)', (size) => {
  const { sh, load, refs } = repository('sha1')
  sh(`git config reftable.blockSize ${size}; seq -f "create refs/heads/%g HEAD" 700 | git update-ref --stdin`)
  sh('git pack-refs --all')
  expect(readAllRefs(blobs, load())).toEqual(refs())
  const [, { bytes }] = [...load().subtree('reftable').entries].find(([name]) => name.endsWith('.ref'))
  const logs = Number(bytes.readBigUInt64BE(bytes.length - 20))
  for (const range of [
    [size, 2 * size],
    [size, size + 1],
    [24, 25],
    [logs, logs + 1],
  ])
    expect(parseTable(Buffer.from(bytes).fill(0, ...range)), String(range)).toBeUndefined()
})

test('small tables that together would fill the memory are turned down', () => {
  const name = `refs/heads/${'x'.repeat(60_000)}`
  const logs = Array.from({ length: 200 }, (_, updateIndex) => ({ name, updateIndex, line: undefined }))
  const limits = { hashBytes: 20, blockSize: 2 ** 20, minUpdateIndex: 1, maxUpdateIndex: 1 }
  const table = newFile(blobs, formatTable({ ...limits, refs: [], logs }))
  const stackOf = (length) => {
    const names = Array.from({ length }, (_, at) => `${at}.ref`)
    const files = [...names.map((each) => [each, table]), ['tables.list', newFile(blobs, names.join('\n'))]]
    return new Tree(new Map([['reftable', directory(new Tree(new Map(files)))]]))
  }
  expect([1, 50].map((length) => canReadRefs(blobs, stackOf(length)))).toEqual([true, false])
})

test('a ref that no block can hold is refused by name', () => {
  const { sh, load } = repository('sha1')
  const refs = new Map([[`refs/heads/${'long'.repeat(2000)}`, sh('git rev-parse HEAD').trim()]])
  expect(() => writeRefs(blobs, load(), { refs })).toThrow(/cannot write refs\/heads\/longlong.* too long/)
})
