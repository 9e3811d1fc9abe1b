import { afterAll, describe, onTestFinished } from 'vitest'
import { Database, postgresControlPlane } from '../../src/control/postgres/index.ts'
import { startPostgres } from '../support/cluster/postgres.ts'
import { conformance, delayed } from '../support/control-plane.ts'
import { templateConformance } from '../support/template-store.ts'

const postgres = await startPostgres()
afterAll(() => postgres.dispose())

async function onPostgres() {
  const database = await Database.open({ url: await postgres.newDatabase(), connections: 6 })
  onTestFinished(() => database.close())
  return postgresControlPlane(database)
}

describe('PostgreSQL', () => conformance(onPostgres))
describe('PostgreSQL with delays', () => conformance(async () => delayed(await onPostgres(), 1)))
describe('templates in PostgreSQL', () => templateConformance(onPostgres))
