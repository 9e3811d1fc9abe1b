// What a worker does with its row and its home. Only `publish` takes more than one statement, so a worker that is cut
// off holds no lock on its row.

import { randomUUID } from 'node:crypto'
import { PawlError } from '../../../model/errors.ts'
import type { Assignment, HomeStore, Lease, WorkerState, WorkerStore } from '../../homes.ts'
import type { Database } from '../database.ts'
import type { Sql } from '../sql.ts'
import { writeDirectory } from './directory.ts'
import { endWorkers } from './ending.ts'

const JOIN = `
  UPDATE workers SET
    state = CASE state WHEN 'starting' THEN 'spare' ELSE state END, process = $2, address = $3, machine = $4,
    lease = $5 * interval '1 millisecond', expires_at = now() + $5 * interval '1 millisecond'
  WHERE id = $1 AND (state = 'starting' OR process = $2 AND state <> 'ended') RETURNING id`

const RENEW = `
  UPDATE workers SET
    state = CASE state WHEN 'assigned' THEN 'opening' ELSE state END,
    expires_at = greatest(expires_at, now() + $2 * interval '1 millisecond')
  WHERE id = $1 AND state NOT IN ('starting', 'ended') RETURNING home`

const ASSIGNMENT = `
  SELECT id AS home, epoch, tenant, head, was_lost AS "wasLost", published_at AS "publishedAt"
  FROM homes WHERE id = $1 AND worker = $2`

const PUBLISH = `
  UPDATE homes SET
    sequence = $3, head = $4, published_at = now(), bytes = coalesce($5::bigint, bytes),
    wake_at = CASE WHEN $5 IS NULL THEN wake_at ELSE $6 END
  WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL AND sequence < $3 RETURNING tenant`

type AssignmentRow = Omit<Assignment, 'publishedAt'> & { publishedAt: Date | null }

/** Fails unless the lease is in force, and keeps it so until the transaction ends. */
export async function holdLease(transaction: Sql, { home, epoch }: Lease): Promise<void> {
  const sql = 'SELECT FROM homes WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL FOR SHARE'
  if (await transaction.get(sql, home, epoch)) return
  throw new PawlError('unavailable', 'this machine no longer holds the workspace', { hint: 'try again' })
}

export function postgresWorkers(database: Database, watch: HomeStore['watch']): WorkerStore {
  const thisProcess = randomUUID()
  // A call that timed out may still commit later, and must not put an older head back.
  let lastSequence = 0

  async function advance(id: string, from: WorkerState[], to: WorkerState): Promise<void> {
    await database.run('UPDATE workers SET state = $3 WHERE id = $1 AND state = ANY($2)', id, from, to)
  }

  /** The statement skips a spare that is assigned while it runs. That happens once at most. */
  async function end(statement: string, ...values: unknown[]): Promise<void> {
    if ((await database.all(statement, ...values)).length === 0) await database.all(statement, ...values)
  }

  return {
    join: async (id, { address, machine }, leaseMs) =>
      (await database.all(JOIN, id, thisProcess, address, machine, leaseMs)).length > 0,
    async renew(id, leaseMs) {
      const [worker] = await database.all<{ home: string | null }>(RENEW, id, leaseMs)
      if (!worker) return 'ended'
      if (worker.home === null) return 'spare'
      const [row] = await database.all<AssignmentRow>(ASSIGNMENT, worker.home, id)
      return row ? { ...row, publishedAt: row.publishedAt?.toISOString() ?? null } : 'ended'
    },
    serve: (id) => advance(id, ['opening'], 'serving'),
    leave: (id) => advance(id, ['opening', 'serving'], 'leaving'),
    release: (id, failure) =>
      failure
        ? end(endWorkers('id = $1', 'untouched', '$2'), id, JSON.stringify(failure))
        : end(endWorkers('id = $1', 'released'), id),
    abandon: (id) => end(endWorkers('id = $1', 'lost'), id),
    async publish({ home, epoch }, head, directory) {
      const values = [home, epoch, ++lastSequence, head, directory?.bytes ?? null, directory?.wakeAt ?? null]
      if (!directory) return (await database.all(PUBLISH, ...values)).length > 0
      return database.transaction(async (sql) => {
        const [held] = await sql.all<{ tenant: string }>(PUBLISH, ...values)
        if (held) await writeDirectory(sql, home, held.tenant, directory)
        return held !== undefined
      })
    },
    watch: (id, changed) =>
      watch((changedId) => {
        if (changedId === undefined || changedId === id) changed()
      }),
  }
}
