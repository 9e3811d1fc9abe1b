import type { OpenQuestion, QuestionStore } from '../../live.ts'
import type { Database } from '../database.ts'
import { audienceOf, watchTenants } from './audience.ts'

/** Locking the home's row keeps the next worker from starting, and publishing, before this has committed. */
const PUBLISH = `
  WITH held AS (
    SELECT FROM homes WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL FOR SHARE
  ), closed AS (
    DELETE FROM open_questions WHERE home = $1 AND id <> ALL($5) AND EXISTS (SELECT FROM held)
  ), written AS (
    INSERT INTO open_questions
    SELECT id, $1, $3, workspace, owners, CASE WHEN is_waiting THEN $2 END, body
    FROM held, json_to_recordset($4) AS given(id bigint, workspace bigint, owners text[], is_waiting boolean, body text)
    ON CONFLICT (id) DO UPDATE SET owners = excluded.owners, waits_in = excluded.waits_in, body = excluded.body
  )
  SELECT pg_notify('questions', tenant) FROM held, unnest($3::text[]) AS tenant`

const IS_WAITING = 'waits_in = homes.epoch AND workers.expires_at > now()'
const QUESTIONS = `
  SELECT open_questions.home, body, ${IS_WAITING} AS "isWaiting"
  FROM open_questions JOIN homes ON homes.id = open_questions.home LEFT JOIN workers ON workers.id = homes.worker`
const IS_REACHED = 'audience @> ARRAY[$1] AND ($2::bigint[] IS NULL OR workspace = ANY($2) OR $3 = ANY(owners))'

/** It also deletes those whose gateways have died. */
const ATTEND = `
  WITH given AS (
    SELECT * FROM json_to_recordset($1) AS given(id uuid, tenant text, body text)
  ), expired AS (
    DELETE FROM attendants WHERE id IN (
      SELECT id FROM attendants WHERE expires_at < now() AND id NOT IN (SELECT id FROM given) FOR UPDATE SKIP LOCKED
    )
  )
  INSERT INTO attendants SELECT id, tenant, now() + $2 * interval '1 ms', body FROM given
  ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at`

export function postgresQuestions(database: Database): QuestionStore {
  async function select(condition: string, ...values: unknown[]): Promise<(OpenQuestion & { home: string })[]> {
    const sql = `${QUESTIONS} WHERE ${condition} ORDER BY workspace, open_questions.id`
    const rows = await database.all<{ home: string; body: string; isWaiting: boolean | null }>(sql, ...values)
    return rows.map(({ home, body, isWaiting }) => {
      const { question, about } = JSON.parse(body) as OpenQuestion
      return { home, about, question: { ...question, state: isWaiting ? 'waiting' : 'missed' } }
    })
  }

  return {
    async publish({ home, epoch }, tenant, changed, open) {
      const rows = changed.map((each) => ({
        id: each.question.id,
        workspace: each.about.id,
        owners: each.about.ownership.owners ?? [],
        is_waiting: each.question.state === 'waiting',
        body: JSON.stringify(each),
      }))
      await database.run(PUBLISH, home, epoch, audienceOf(tenant), JSON.stringify(rows), open)
    },
    list: ({ tenant, scope }, state) =>
      select(state ? `${IS_REACHED} AND ${IS_WAITING}` : IS_REACHED, tenant, scope?.ids, scope?.owner),
    find: async (id) => (Number.isSafeInteger(id) ? (await select('open_questions.id = $1', id))[0] : undefined),
    watch: (tenant, changed) => watchTenants(database, 'questions', [tenant], changed),
    async attend(attendants, ms) {
      const rows = attendants.map((each) => ({ id: each.id, tenant: each.tenant, body: JSON.stringify(each) }))
      await database.run(ATTEND, JSON.stringify(rows), ms)
    },
    async leave({ id, tenant }) {
      const sql = "WITH gone AS (DELETE FROM attendants WHERE id = $1) SELECT pg_notify('attendants', $2)"
      await database.run(sql, id, tenant)
    },
    attendants: (tenant) =>
      database.bodies('SELECT body FROM attendants WHERE tenant = ANY($1) AND expires_at > now()', audienceOf(tenant)),
    watchAttendants: (tenant, changed) => watchTenants(database, 'attendants', audienceOf(tenant), changed),
  }
}
