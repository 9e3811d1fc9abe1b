import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, onTestFinished } from 'vitest'
import { sqliteControlPlane } from '../src/control/index.ts'
import { Catalog } from '../src/store/catalog.ts'
import { conformance, delayed } from './support/control-plane.ts'
import { templateConformance } from './support/template-store.ts'

function onSqlite() {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  const catalog = new Catalog(join(home, 'catalog.db'))
  onTestFinished(() => {
    catalog.close()
    rmSync(home, { recursive: true })
  })
  return sqliteControlPlane(catalog)
}

describe('SQLite', () => conformance(onSqlite))
describe.for([1, 2, 3])('SQLite with delays from seed %i', (seed) => conformance(() => delayed(onSqlite(), seed)))
describe('templates in SQLite, with delays', () => templateConformance(() => delayed(onSqlite(), 1)))
