import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { shownIn, surfaceOf, userDocs } from '../support/surface.ts'

const FILE = join(CHECKOUT, 'test/fixtures/surface.txt')

test('no promised name has disappeared, and every name that the docs show is promised', async () => {
  const promised = new Set(readFileSync(FILE, 'utf8').split('\n').filter(Boolean))
  const present = new Set(await surfaceOf(new Playground()))
  expect(
    [...promised].filter((line) => !present.has(line)),
    'programs rely on these',
  ).toEqual([])
  const shown = shownIn(userDocs(), [...present])
  // A name stays promised when the docs stop showing it, because programs were written from the earlier docs.
  const all = [...new Set([...promised, ...shown])].sort()
  if (process.env.PAWL_TEST_PROMISE) return writeFileSync(FILE, `${all.join('\n')}\n`)
  expect(
    shown.filter((line) => !promised.has(line)),
    'promise them with PAWL_TEST_PROMISE=1',
  ).toEqual([])
})
