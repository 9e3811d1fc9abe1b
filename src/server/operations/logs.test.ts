import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { AccessLog, AuditLog, ChangeLimit, Refusals } from '../../api/index.ts'
import { sqliteControlPlane } from '../../control/index.ts'
import { Catalog } from '../../store/index.ts'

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

function setClock(time) {
  vi.setSystemTime(time)
  onTestFinished(() => vi.useRealTimers())
}

test('a flood of refusals pushes out no audit entry, takes few, and is counted in full', async () => {
  setClock('2027-01-01T10:00Z')
  const audit = new AuditLog(sqliteControlPlane(newHome().catalog).audit)
  const refusals = new Refusals(audit)
  const refusal = (tenant, actor) => ({ ...entry(tenant), actor, outcome: 'rate-limited' })
  audit.keep(entry('acme'))
  for (let count = 0; count < 10_000; count++) refusals.add(refusal('acme', 'ci#1'))
  for (let count = 0; count < 1000; count++) refusals.add(refusal('acme', `other#${count}`))
  refusals.add(refusal('zeta', 'ci#2'))
  setClock('2027-01-01T11:00Z')
  refusals.add(refusal('acme', 'ci#1'))
  const all = await audit.list({ after: 0, limit: 1000 })
  expect(all).toHaveLength(204)
  expect(all.slice(0, 2)).toMatchObject([entry('acme'), { actor: 'ci#1', count: 10_000 }])
  expect(all.slice(-3)).toEqual([
    expect.objectContaining({ tenant: 'acme', action: 'other refusals', count: 801 }),
    { id: 203, ...refusal('zeta', 'ci#2') },
    { id: 204, ...refusal('acme', 'ci#1') },
  ])
})

test('audit entries are deleted after 90 days, and no sooner', async () => {
  const audit = new AuditLog(sqliteControlPlane(newHome().catalog).audit)
  for (const day of ['01', '02']) audit.keep({ ...entry('acme'), at: `2027-01-${day}T10:00:00.000Z` })
  setClock('2027-04-02T09:59Z')
  await audit.flush()
  expect(await audit.list({})).toMatchObject([{ id: 2 }])
})

test.for([
  [1, 100_000],
  [200, 100_000],
  [300, 150_000],
])('an account with %i requests a second makes %i changes a day, whatever others do', ([requestsPerSecond, most]) => {
  setClock('2027-01-01T23:59Z')
  const limit = new ChangeLimit()
  const admit = (name) => limit.admit({ name, requestsPerSecond })
  for (let count = 0; count < most; count++) admit('acme')
  expect(() => admit('acme')).toThrow(`limit of ${most / 1000},000 changes a day`)
  admit('zeta')
  limit.admit({ name: 'acme', requestsPerSecond: null })
  setClock('2027-01-02T00:00Z')
  admit('acme')
})

test('audit entries wait while the catalog cannot be written, and those beyond the limit are counted', async () => {
  const { catalog } = newHome()
  const audit = new AuditLog(sqliteControlPlane(catalog).audit)
  catalog.get('PRAGMA query_only = ON')
  for (let count = 0; count < 10_003; count++) audit.keep(entry('acme'))
  expect(await audit.list({})).toEqual([])
  catalog.get('PRAGMA query_only = OFF')
  await audit.flush()
  expect(await audit.list({ limit: 2 })).toMatchObject([
    { id: 10_000, tenant: 'acme' },
    { action: 'lost', count: 3 },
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
