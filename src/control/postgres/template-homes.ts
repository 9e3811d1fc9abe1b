// The homes that hold templates' files, who shares them, and where templates are rebuilt. Foreign keys decide each race
// between a collection and a new reference.
import type { TemplateHomeStore } from '../template-homes.ts'
import type { Database } from './database.ts'

export const TEMPLATE_HOMES = `
  CREATE TABLE template_homes (id text PRIMARY KEY, head text, uploader text);
  ALTER TABLE templates ADD home text REFERENCES template_homes, ADD is_behind boolean NOT NULL DEFAULT false;
  CREATE INDEX templates_by_home ON templates (home);
  CREATE INDEX templates_behind ON templates (id) WHERE is_behind;
  CREATE TABLE template_shares (
    home text REFERENCES homes ON DELETE CASCADE, shared text REFERENCES template_homes, PRIMARY KEY (home, shared)
  );
  CREATE INDEX template_shares_by_shared ON template_shares (shared);
  CREATE TABLE template_garbage (id text PRIMARY KEY, due_at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE template_builds (template text PRIMARY KEY, home text NOT NULL UNIQUE REFERENCES homes ON DELETE CASCADE);
`

const SHARE = `
  WITH found AS (SELECT id, head FROM template_homes WHERE id = $1 FOR KEY SHARE),
  shared AS (INSERT INTO template_shares SELECT $2, id FROM found ON CONFLICT DO NOTHING)
  SELECT head FROM found`

const IS_UNUSED = `
  NOT EXISTS (SELECT FROM workers WHERE workers.id = uploader AND state <> 'ended')
  AND NOT EXISTS (SELECT FROM templates WHERE home = template_homes.id)
  AND NOT EXISTS (SELECT FROM template_shares WHERE shared = template_homes.id)`

const CONDEMN = `
  WITH gone AS (DELETE FROM template_homes WHERE id = ANY($1) AND ${IS_UNUSED} RETURNING id)
  INSERT INTO template_garbage SELECT id FROM gone`

const TAKE_GARBAGE = `
  UPDATE template_garbage SET due_at = now() + $1 * interval '1 millisecond' WHERE due_at <= now() RETURNING id`

const START_BUILDS = `
  WITH due AS MATERIALIZED (
    SELECT id, tenant, gen_random_uuid()::text AS home FROM templates JOIN tenants ON tenants.name = tenant
    WHERE is_behind AND NOT is_closed AND NOT EXISTS (SELECT FROM template_builds WHERE template = id)
  ), added AS (
    INSERT INTO homes (id, tenant, due_at) SELECT home, tenant, now() FROM due
  )
  INSERT INTO template_builds SELECT id, home FROM due`

/** Wakes the homes whose builds a drain cut off. One that was lost is woken anyway, and less often if that recurs. */
const RESUME_BUILDS = `
  UPDATE homes SET due_at = now() FROM template_builds
  WHERE id = home AND worker IS NULL AND failures = 0 AND (due_at IS NULL OR due_at > now() + interval '1 minute')`

export function postgresTemplateHomes(database: Database): TemplateHomeStore {
  const ids = (rows: { id: string }[]): string[] => rows.map(({ id }) => id)
  const head = async (sql: string, ...values: string[]): Promise<string | undefined> =>
    (await database.all<{ head: string }>(sql, ...values))[0]?.head

  return {
    add: async (id, worker) =>
      void (await database.run('INSERT INTO template_homes VALUES ($1, NULL, $2)', id, worker)),
    publish: async (id, text) =>
      (await database.run('UPDATE template_homes SET head = $2 WHERE id = $1', id, text)) > 0,
    letGo: async (id) => void (await database.run('UPDATE template_homes SET uploader = NULL WHERE id = $1', id)),
    share: (id, home) => head(SHARE, id, home),
    baseOf: (home) => head('SELECT head FROM template_shares JOIN template_homes ON id = shared WHERE home = $1', home),
    async takeGarbage(holdMs) {
      await database.transaction(async (sql) => {
        // Once they are locked, a second statement sees every reference that they will ever have.
        const unused = ids(await sql.all(`SELECT id FROM template_homes WHERE ${IS_UNUSED} FOR UPDATE SKIP LOCKED`))
        if (unused.length > 0) await sql.run(CONDEMN, unused)
      })
      return ids(await database.all(TAKE_GARBAGE, holdMs))
    },
    forget: async (id) => void (await database.run('DELETE FROM template_garbage WHERE id = $1', id)),
    startBuilds: () =>
      database.transaction(async (sql) => {
        await sql.lock('template builds')
        await sql.run(START_BUILDS)
        await sql.run(RESUME_BUILDS)
      }),
    buildIn: async (home) =>
      ids(await database.all('SELECT template AS id FROM template_builds WHERE home = $1', home))[0],
    endBuild: async (home) => void (await database.run('DELETE FROM template_builds WHERE home = $1', home)),
  }
}
