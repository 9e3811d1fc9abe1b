import { expect, test } from 'vitest'
import { entriesOf } from './entries.ts'

test("a package's node_modules is one row, and the source beside it keeps its own", () => {
  const installed = Array.from({ length: 500 }, (_, at) => `apps/web/node_modules/p/node_modules/${at}.js`)
  const changes = [...installed, 'apps/web/main.js'].map((path) => ({ path, kind: 'added' as const }))
  expect(entriesOf(changes, new Set(), '').map(({ path }) => path)).toEqual([
    'apps/web/main.js',
    'apps/web/node_modules/',
  ])
})
