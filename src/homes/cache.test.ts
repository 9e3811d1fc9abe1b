import { mkdtempSync, readdirSync, rmSync, utimesSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { sha256 } from '../tree/content.ts'
import { BlobCache } from './cache.ts'

test('trimming drops what went unread for a day, and then what was read longest ago', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-cache-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  const cache = new BlobCache(directory)
  for (const [text, hours] of Object.entries({ aaaa: 25, bbbb: 3, cccc: 2, dddd: 1 })) {
    await cache.add(sha256(text), Buffer.from(text))
    const time = new Date(Date.now() - hours * 3_600_000)
    utimesSync(join(directory, sha256(text)), time, time)
  }
  const left = () => ['aaaa', 'bbbb', 'cccc', 'dddd'].filter((text) => readdirSync(directory).includes(sha256(text)))
  await cache.trim()
  expect(left()).toEqual(['bbbb', 'cccc', 'dddd'])
  await cache.get(sha256('bbbb'))
  await cache.trim(8)
  expect(left()).toEqual(['bbbb', 'dddd'])
})
