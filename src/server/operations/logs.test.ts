import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Catalog } from '../../store/index.ts'
import { AccessLog } from './access-log.ts'
import { AuditLog } from './audit-log.ts'

function newHome() {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  mkdirSync(join(home, 'run'))
  const catalog = new Catalog(join(home, 'catalog.db'))
  onTestFinished(() => {
    catalog.close()
    rmSync(home, { recursive: true })
  })
  return { home, catalog }
}

const entry = (tenant) => ({ at: 'now', tenant, actor: null, action: 'POST /workspaces', outcome: 'ok' })

test('a flood pushes out only its own audit entries, and the log says how many', () => {
  const audit = new AuditLog(newHome().catalog, 100)
  for (let count = 0; count < 10; count++) audit.keep(entry('quiet'))
  for (let count = 0; count < 300; count++) audit.keep(entry(null))
  const all = audit.list({ after: 0, limit: 1000 })
  expect(all.length).toBeLessThanOrEqual(100)
  expect(audit.list({ tenant: 'quiet' }).map(({ id }) => id)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
  const { through } = all.findLast(({ action }) => action === 'dropped').subject
  expect(all.slice(10).map(({ id }) => id)).toEqual(all.slice(10).map((_, index) => through + 1 + index))
  expect(audit.missing.dropped + all.length).toBe(all.at(-1).id)
})

test('audit entries wait while the catalog cannot be written, and those beyond the limit are counted', () => {
  const { catalog } = newHome()
  const audit = new AuditLog(catalog)
  catalog.get('PRAGMA query_only = ON')
  for (let count = 0; count < 10_003; count++) audit.keep(entry('acme'))
  expect(audit.list({})).toEqual([])
  catalog.get('PRAGMA query_only = OFF')
  audit.flush()
  expect(audit.list({ limit: 2 })).toMatchObject([
    { id: 10_000, tenant: 'acme' },
    { action: 'lost', subject: { count: 3 } },
  ])
})

test('the access log keeps five files of whole lines, with the latest last', () => {
  const { home } = newHome()
  for (const log of [new AccessLog(home, 100), new AccessLog(home, 100)])
    for (let line = 100; line < 150; line++) log.add({ line })
  const names = readdirSync(join(home, 'run')).sort().reverse()
  expect(names).toEqual(['access.log.4', 'access.log.3', 'access.log.2', 'access.log.1', 'access.log'])
  const texts = names.map((name) => readFileSync(join(home, 'run', name), 'utf8'))
  for (const text of texts) expect(text.length).toBeLessThanOrEqual(100)
  const lines = texts.join('').trim().split('\n')
  expect(lines.map((text) => JSON.parse(text).line)).toEqual(lines.map((_, index) => 150 - lines.length + index))
})
