import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { NOTICE_CODES } from './notices.ts'

test('the manual explains every code of a notice, and no other', () => {
  const page = readFileSync(new URL('../../docs/notices.md', import.meta.url), 'utf8')
  const explained = [...page.matchAll(/^\| `([a-z-]+)` /gm)].map(([, code]) => code)
  expect(explained.sort()).toEqual([...NOTICE_CODES].sort())
})
