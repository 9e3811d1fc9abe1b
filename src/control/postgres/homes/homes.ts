// What gateways do with homes and workers: assigning, keeping spares, and reaping.

import type { HomeRow, HomeStore, WorkerRow } from '../../homes.ts'
import type { Database } from '../database.ts'
import { endWorkers, IS_OVERDUE } from './ending.ts'

const WORKER = `workers.id, state, address, machine, release, home, failure, expires_at AS "expiresAt"`
const IS_UNASSIGNED = `state IN ('starting', 'spare')`
const afterMs = (parameter: string): string => `now() + ${parameter} * interval '1 millisecond'`

const HOLDER = `
  SELECT ${WORKER}, ${IS_OVERDUE} AS "isOverdue"
  FROM homes LEFT JOIN workers ON workers.id = worker WHERE homes.id = $1`

/** Of the callers that race for one home, the first gets its row, and the others find that it has a worker. */
const ASSIGN = `
  WITH spare AS (
    SELECT id FROM workers WHERE state = 'spare' AND release = $2 AND expires_at > now()
    ORDER BY added_at LIMIT 1 FOR UPDATE SKIP LOCKED
  ), taken AS (
    UPDATE homes SET worker = spare.id, epoch = epoch + 1, sequence = 0, due_at = NULL
    FROM spare WHERE homes.id = $1 AND worker IS NULL RETURNING worker
  )
  UPDATE workers SET state = 'assigned', home = $1, assigned_at = now()
  FROM taken WHERE id = worker RETURNING ${WORKER}`

const TAKE_DUE = `
  WITH due AS MATERIALIZED (SELECT id FROM homes WHERE due_at <= now() ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED)
  UPDATE homes SET due_at = ${afterMs('$2')} FROM due WHERE homes.id = due.id RETURNING homes.id`

/** It prolongs a spare only when half of its time has passed, so that most calls write nothing. */
const ADD_WORKERS = `
  WITH kept AS (
    SELECT id FROM workers WHERE ${IS_UNASSIGNED} AND release = $1 AND expires_at > now()
    ORDER BY state = 'starting', added_at LIMIT $2
  ), prolonged AS (
    UPDATE workers SET wanted_until = ${afterMs('$3')} WHERE id IN (
      SELECT id FROM workers JOIN kept USING (id) WHERE wanted_until < ${afterMs('$3 / 2')}
      FOR UPDATE OF workers SKIP LOCKED
    )
  )
  INSERT INTO workers (id, state, release, wanted_until, expires_at)
  SELECT right(md5(gen_random_uuid()::text), 16), 'starting', $1, ${afterMs('$3')}, ${afterMs('$3')}
  FROM generate_series(1, $2 - (SELECT count(*) FROM kept)) RETURNING id`

const TAKE_ENDED = `
  WITH ended AS MATERIALIZED (
    SELECT id FROM workers WHERE state = 'ended' AND expires_at <= now()
    ORDER BY expires_at LIMIT 100 FOR UPDATE SKIP LOCKED
  )
  UPDATE workers SET expires_at = ${afterMs('$1')} FROM ended WHERE workers.id = ended.id RETURNING workers.id`

type StoredWorker = Omit<WorkerRow, 'failure' | 'expiresAt'> & { failure: string | null; expiresAt: Date }
/** For a home that sleeps, the worker's columns are null. */
type Holder = (StoredWorker & { isOverdue: boolean }) | { id: null }

function workerOf({ id, state, address, machine, release, home, failure, expiresAt }: StoredWorker): WorkerRow {
  const parsed = failure === null ? null : JSON.parse(failure)
  return { id, state, address, machine, release, home, failure: parsed, expiresAt: expiresAt.toISOString() }
}

export function postgresHomes(database: Database, watch: HomeStore['watch']): HomeStore {
  const ids = (rows: { id: string }[]): string[] => rows.map(({ id }) => id)

  /** Ends the holder if its lease has run out. */
  async function holderOf(home: string): Promise<WorkerRow | 'no-home' | undefined> {
    const [holder] = await database.all<Holder>(HOLDER, home)
    if (!holder) return 'no-home'
    if (holder.id === null) return undefined
    if (!holder.isOverdue) return workerOf(holder)
    await database.run(endWorkers(`id = $1 AND ${IS_OVERDUE}`, 'lost'), holder.id)
    return holderOf(home)
  }

  return {
    async add(home, tenant) {
      const sql = `INSERT INTO homes (id, tenant, due_at) VALUES ($1, $2, now() + interval '5 minutes')`
      await database.run(`${sql} ON CONFLICT DO NOTHING`, home, tenant)
    },
    async get(home) {
      const sql = 'SELECT id, tenant, epoch, head, worker, bytes FROM homes WHERE id = $1'
      return database.get<HomeRow>(sql, home)
    },
    ofTenant: async (tenant) => ids(await database.all('SELECT id FROM homes WHERE tenant = $1', tenant)),
    async assign(home, release) {
      const holder = await holderOf(home)
      if (holder) return holder
      const [assigned] = await database.all<StoredWorker>(ASSIGN, home, release)
      return assigned ? workerOf(assigned) : ((await holderOf(home)) ?? 'no-spare')
    },
    takeDue: async (most, holdMs) => ids(await database.all(TAKE_DUE, most, holdMs)),
    addWorkers: (release, wanted, startMs) =>
      database.transaction(async (sql) => {
        // Without this, gateways that count at the same moment would each make up the difference.
        await sql.lock(`workers of ${release}`)
        return ids(await sql.all(ADD_WORKERS, release, wanted, startMs))
      }),
    worker: async (id) =>
      (await database.all<StoredWorker>(`SELECT ${WORKER} FROM workers WHERE id = $1`, id)).map(workerOf)[0],
    workers: async () =>
      (await database.all<StoredWorker>(`SELECT ${WORKER} FROM workers ORDER BY added_at, id`)).map(workerOf),
    async dismiss(id) {
      const statement = endWorkers(`id = $1 AND state IN ('starting', 'spare', 'assigned')`, 'lost')
      return (await database.run(statement, id)) > 0
    },
    async reap(holdMs) {
      await database.run(endWorkers(`${IS_OVERDUE} OR ${IS_UNASSIGNED} AND wanted_until < now()`, 'lost'))
      return ids(await database.all(TAKE_ENDED, holdMs))
    },
    async forget(id) {
      await database.run(`DELETE FROM workers WHERE id = $1 AND state = 'ended'`, id)
    },
    watch,
  }
}
