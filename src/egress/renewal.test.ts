import { existsSync, mkdirSync, mkdtempSync, rmdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { renewOnce } from './renewal.ts'

test('a token that the host spends while it holds the lock is not sent again', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  const path = join(directory, 'lock')
  let [isReplaced, sent] = [false, 0]
  mkdirSync(path)
  const answer = renewOnce({ urls: [], lock: { path }, isReplaced: () => isReplaced }, 'refresh_token=a', async () => {
    sent++
    return { status: 200, headers: [], body: Buffer.alloc(0) }
  })
  isReplaced = true
  rmdirSync(path)
  expect([(await answer).status, sent]).toEqual([503, 0])
  await expect.poll(() => existsSync(path)).toBe(false)
})
