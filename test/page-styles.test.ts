import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'

const WEB = join(import.meta.dirname, '../src/web')

test('the page imports each of its style sheets once, and the one for narrow screens last', () => {
  const imported = readFileSync(join(WEB, 'page.css'), 'utf8').match(/[\w-]+\.css/g)
  expect(imported.toSorted()).toEqual(readdirSync(join(WEB, 'styles')).sort())
  expect(imported.at(-1)).toBe('narrow.css')
})
