import { EventEmitter } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { Readable } from 'node:stream'
import { expect, onTestFinished, test, vi } from 'vitest'
import { dialDaemon, obstacle } from './local.ts'

const spawn = vi.hoisted(() => vi.fn())
vi.mock('node:child_process', () => ({ spawn }))

test('macOS and Windows are told where pawl can run', () => {
  expect(obstacle('darwin', 'arm64', () => '')).toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('lima'),
  })
  expect(obstacle('win32', 'x64', () => '')).toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('wsl --install'),
  })
  expect(obstacle('linux', 'x64', () => '')).toBeUndefined()
})

test('while another daemon holds the home, starts get rarer and never stop', async () => {
  const home = mkdtempSync(`${tmpdir()}/pawl-`)
  vi.useFakeTimers({ toFake: ['Date', 'setTimeout'], now: 0 })
  onTestFinished(() => {
    vi.useRealTimers()
    rmSync(home, { recursive: true })
  })
  const starts = []
  spawn.mockImplementation(() => {
    starts.push(Date.now())
    return Object.assign(new EventEmitter(), { stdout: Readable.from(['{"state":"taken"}']), unref: vi.fn() })
  })
  let failure: Error | undefined
  dialDaemon(home, true).catch((error) => (failure = error))
  while (!failure) await vi.advanceTimersToNextTimerAsync()
  expect(failure.message).toContain('does not answer')
  expect(starts.length).toBeLessThan(40)
  expect(Math.max(...starts.map((time, at) => (starts[at + 1] ?? Date.now()) - time))).toBeLessThan(2500)
})
