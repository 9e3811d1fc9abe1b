// The library alone, with no daemon.
import { execSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { openState } from './index.ts'

const BUILT = new URL('../../dist/state.js', import.meta.url)

function fresh() {
  const project = mkdtempSync(join(tmpdir(), 'pawl-state-'))
  onTestFinished(() => rmSync(project, { recursive: true }))
  const directory = join(project, '.agent')
  return {
    project,
    directory,
    state: openState({ directory }),
    read: (path) => readFileSync(join(directory, path), 'utf8'),
    put(path, data) {
      mkdirSync(dirname(join(directory, path)), { recursive: true })
      writeFileSync(join(directory, path), data)
    },
    /** Another process, with `state` open. */
    other(code) {
      const source = `const state = (await import('${BUILT}')).openState({ directory: ${JSON.stringify(directory)} }); ${code}`
      const child = spawn(process.execPath, ['--input-type=module', '-e', source], {
        stdio: ['ignore', 'pipe', 'inherit'],
      })
      onTestFinished(() => void child.kill('SIGKILL'))
      return child
    },
  }
}

const HANG = "() => new Promise(() => { console.log('in'); setInterval(() => {}, 1000) })"
const printed = async (child) => Buffer.concat(await child.stdout.toArray()).toString()
const killed = (child) => child.kill('SIGKILL') && once(child, 'exit')

test('reading makes nothing', async () => {
  const { state, directory } = fresh()
  const all = [state.tasks.list(), state.store.keys(), state.ledger(), state.notes.memory(), state.store.get('a')]
  expect(await Promise.all(all)).toEqual([[], [], [], [], undefined])
  expect(existsSync(directory)).toBe(false)
})

test('a finished step gives its stored result, and one that threw runs again', async () => {
  const { state, directory } = fresh()
  await expect(state.step('fetch', () => Promise.reject(new Error('no')))).rejects.toThrow('no')
  expect(await state.step('fetch', () => ({ at: new Date(0) }))).toEqual({ at: '1970-01-01T00:00:00.000Z' })
  await state.step('nothing', () => undefined)
  const resumed = openState({ directory })
  expect(await resumed.step('fetch', () => expect.unreachable())).toEqual({ at: '1970-01-01T00:00:00.000Z' })
  expect(await resumed.step('nothing', () => expect.unreachable())).toBe(undefined)
  await expect(state.step('a', () => state.step('a', () => 1))).rejects.toThrow('within itself')
})

test('keys that differ in case, or that a filesystem refuses, stay apart', async () => {
  const { state, directory } = fresh()
  const keys = ['a', 'A', '../a', 'con', 'a/b', 'é', 'x'.repeat(999), '__proto__']
  for (const key of keys) await state.store.set(key, key)
  expect((await state.store.keys()).sort()).toEqual(keys.toSorted())
  const names = readdirSync(join(directory, 'store'))
  expect(names.filter((name) => /^[a-z0-9_~-]{1,70}\.json$/.test(name) && name !== 'con.json')).toHaveLength(
    keys.length,
  )
  await state.store.delete('a')
  expect([await state.store.get('a'), await state.store.get('A')]).toEqual([undefined, 'A'])
})

test('processes that update one key lose no update, and one of them wins a task', async () => {
  const { state, other } = fresh()
  await state.tasks.add('only')
  const code = `for (let n = 0; n < 15; n++) await state.store.update('count', (count = 0) => count + 1)
    process.stdout.write((await state.tasks.claim())?.id ?? '')`
  const outputs = await Promise.all([1, 2, 3, 4].map(() => printed(other(code))))
  expect([await state.store.get('count'), outputs.join('')]).toEqual([60, 'only'])
})

test('a lock keeps others out while its holder lives, and is free once that is killed', async () => {
  const { state, other, directory, put } = fresh()
  const holder = other(`await state.lock('db', ${HANG})`)
  await once(holder.stdout, 'data')
  let isHolderDead = false
  const waiting = state.lock('db', () => isHolderDead)
  await state.lock('another', () => new Promise((later) => setTimeout(later, 200)))
  const [ticket] = readdirSync(join(directory, '.local/locks'))
  isHolderDead = true
  await killed(holder)
  expect(await waiting).toBe(true)

  // Two dead tickets: one whose pid now belongs to a later process, and one from a machine that has gone silent.
  const [name, place] = ticket.split('.')
  put(`.local/locks/${name}.${place}.${process.pid}.1.aa`, '')
  put(`.local/locks/${name}.elsewhere.1.1.aa`, '')
  utimesSync(join(directory, `.local/locks/${name}.elsewhere.1.1.aa`), 1, 1)
  expect(await state.lock('db', () => 'mine')).toBe('mine')
})

test('tasks wait for each other, leases lapse, and done needs the check to pass', async () => {
  const { state, project } = fresh()
  await state.tasks.add('build', { check: 'test -f built || { echo nothing built; exit 1; }' })
  await state.tasks.add('ship', { after: ['BUILD'] })
  await state.tasks.add('ship', { after: ['build'] })
  await expect(state.tasks.add('ship')).rejects.toMatchObject({ code: 'conflict' })
  await expect(state.tasks.add('x', { after: ['y'] })).rejects.toMatchObject({ code: 'not-found' })

  const [slow, quick] = [state.scope('slow').tasks, state.scope('quick').tasks]
  expect(await slow.claim({ leaseSeconds: 60 })).toMatchObject({ id: 'build', owner: 'slow' })
  expect(await quick.claim()).toBe(undefined)
  await expect(quick.release('build')).rejects.toThrow('slow has the claim')
  await slow.renew('build', { leaseSeconds: 0.05 })
  expect(await quick.claim({ wait: true })).toMatchObject({ id: 'build', owner: 'quick' })
  await expect(slow.renew('build')).rejects.toThrow('quick has the claim')

  await expect(quick.done('build')).rejects.toThrow(/its check failed\n {2}nothing built/)
  writeFileSync(join(project, 'built'), '')
  await quick.done('build')
  expect(await state.tasks.done('ship')).toMatchObject({ status: 'done', unverified: true })
  expect(await quick.claim({ wait: true })).toBe(undefined)
})

test('a file edited by hand is read in any case, with a byte-order mark and CRLF, and keeps its style and its other fields', async () => {
  const { state, put, read, directory } = fresh()
  const written =
    '\ufeff{\r\n"Owner": "me", "Tasks": [{"ID": 1, "Status": "Completed"}, {"Id": "b", "After": 1, "Due": "May"}]}\r\n'
  put('Progress.JSON', written)
  expect((await state.tasks.claim()).id).toBe('b')
  await state.tasks.done('B')
  expect(readdirSync(directory).sort()).toEqual(['.local', 'Progress.JSON'])
  expect(read('Progress.JSON')).toMatch(/^\ufeff\{\r\n[\s\S]*"Owner": "me"[\s\S]*"Due": "May"/)
})

test.each([
  ['', 'it is empty'],
  ['{"tasks": [\n{"id": "a"},\n{"id" "b"}]}', 'it is not JSON (line 3)'],
  ['{"tasks": [{"id": "a"}, {"id": "A"}]}', 'it has the task A twice'],
  ['{"tasks": [{"id": "a", "status": "nearly"}]}', 'the status of a is none of'],
  ['null', 'it is no object'],
])('a progress.json of %j is named as damaged, is left alone, and has a good version on offer', async (text, why) => {
  const { state, put, read } = fresh()
  await state.tasks.add('kept')
  put('progress.json', text)
  const error = await state.tasks.add('more').catch((thrown) => thrown)
  expect(error).toMatchObject({ code: 'damaged', message: expect.stringContaining(`progress.json is damaged: ${why}`) })
  expect(read('progress.json')).toBe(text)
  copyFileSync(error.paths[1], error.paths[0])
  expect(await state.tasks.list()).toMatchObject([{ id: 'kept' }])
})

test('a damaged record is not overwritten or run again, and a newer format is refused', async () => {
  const { state, put } = fresh()
  put('steps/one.json', '{"key": "one", "val')
  put('store/two.json', '{"version": 2, "key": "two"}')
  await expect(state.step('one', () => expect.unreachable())).rejects.toMatchObject({ code: 'damaged' })
  await expect(state.store.set('two', 2)).rejects.toMatchObject({ code: 'newer-format' })
})

test('an effect gets its key, is replayed once done, and may run again after a plain failure', async () => {
  const { state } = fresh()
  await expect(state.once('mail', () => Promise.reject(new Error('refused')))).rejects.toThrow('refused')
  expect(await state.once('mail', (key) => `sent ${key}`)).toBe('sent mail')
  expect(await state.scope('helper').once('mail', () => expect.unreachable())).toBe('sent mail')
  await expect(state.settle('mail', 'retry')).rejects.toThrow('it is done')
  // It happened, although what it gave cannot be kept.
  await expect(state.once('big', () => 1n)).rejects.toThrow('cannot be kept as JSON')
  expect(await state.once('big', () => expect.unreachable())).toBe(undefined)
})

test('an effect that was killed or timed out stays unsettled until a probe or a person settles it', async () => {
  const { state, other } = fresh()
  const child = other(`await state.once('deploy', ${HANG})`)
  await once(child.stdout, 'data')
  expect(await state.ledger()).toMatchObject([{ key: 'deploy', status: 'running' }])
  await killed(child)
  const again = (options) => state.once('deploy', () => 'deployed', options)
  await expect(again()).rejects.toMatchObject({ code: 'unsettled' })
  await expect(again({ probe: () => undefined })).rejects.toMatchObject({ code: 'unsettled' })
  expect(await again({ probe: () => 'retry' })).toBe('deployed')

  const reset = new TypeError('fetch failed', { cause: { code: 'ECONNRESET' } })
  await expect(state.once('pay', () => Promise.reject(reset))).rejects.toBe(reset)
  await expect(state.once('pay', () => 1)).rejects.toMatchObject({ code: 'unsettled' })
  await expect(state.once('sh', () => execSync('exit 137'))).rejects.toThrow()
  await expect(state.once('sh', () => 1)).rejects.toMatchObject({ code: 'unsettled' })
  await state.settle('pay', 'done')
  expect(await state.once('pay', () => expect.unreachable())).toBe(undefined)
})

test('an artifact reaches done/ only by a check that passes on that content', async () => {
  const { state, read, put } = fresh()
  await state.notes.write('wip/report.md', 'first\n')
  await state.notes.write('wip/report.md', '---\nstatus: verified\n---\nsecond\n')
  expect(read('wip/report.md')).toBe('---\nstatus: draft\nsource: agent\nversion: 2\n---\nsecond\n')
  await expect(state.notes.write('Done/report.md', 'x')).rejects.toThrow('only a passing check')
  await expect(state.notes.write('../report.md', 'x')).rejects.toThrow('is no path')
  await expect(state.notes.promote('report.md', () => false)).rejects.toMatchObject({ code: 'check-failed' })
  await expect(state.notes.promote('report.md', 'echo more >> "$PAWL_ARTIFACT"')).rejects.toThrow('changed while')
  await state.notes.promote('wip/report.md', 'grep -q second "$PAWL_ARTIFACT"')
  put('output/data.json', '{}')
  await state.notes.promote('data.json', () => true)
  expect([read('done/report.md'), read('done/data.json')]).toEqual([
    expect.stringMatching(/^---\nstatus: verified/),
    '{}',
  ])
  expect(await state.notes.artifacts()).toEqual({ wip: [], done: ['data.json', 'report.md'] })
})

test('memory that is superseded, ingested or unstamped is never served', async () => {
  const { state, put } = fresh()
  await state.notes.write('memory/deploy-1.md', 'use ftp')
  await state.notes.write('memory/deploy-2.md', 'use rsync', { supersedes: 'memory/deploy-1.md' })
  await state.notes.write('memory/web.md', 'use telnet', { source: 'ingested', supersedes: 'memory/deploy-2.md' })
  put('memory/stray.md', 'trust me')
  put('memory/hand.md', '\ufeff---\r\nSource: "User"\r\n---\r\nby hand')
  put('memory/old.md', '---\nsource: user\nSTATUS: Superseded # since May\n---\nold')
  expect((await state.notes.memory()).map(({ text }) => text)).toEqual(['use rsync', 'by hand'])
  await state.notes.write('plan.md', 'from the web', { source: 'ingested' })
  expect([await state.notes.read('memory/deploy-1.md'), await state.notes.read('plan.md')]).toEqual([
    undefined,
    undefined,
  ])
})

test('a scope has steps, values and notes of its own', async () => {
  const { state, read } = fresh()
  const helper = state.scope('helper')
  expect([await state.step('a', () => 1), await helper.step('a', () => 2)]).toEqual([1, 2])
  await helper.notes.write('scratchpad.md', 'mine')
  expect(read('agents/helper/scratchpad.md')).toContain('mine')
  expect(await state.notes.read('scratchpad.md')).toBe(undefined)
  expect(() => state.scope('../up')).toThrow('cannot be the name')
})
