// Ends workers, and frees the homes that they hold. A statement that locks both takes the worker's row first.

/** How long the job of a worker that ends by itself is left to exit, and its failure to be read. */
const EXIT_TIME = `interval '5 seconds'`
/** A worker that held its home for this long does not count as one more failure in a row. */
const STEADY_TIME = `interval '5 minutes'`
/** A home that keeps failing is tried again after 0, 1, 3, 7 and so on seconds, and at least about once an hour. */
const RETRY_AT = `now() + (2 ^ least(CASE WHEN was_steady THEN 0 ELSE failures END, 12) - 1) * interval '1 second'`

/**
 * Whether a worker's time has run out. Nobody can renew while the database is down, so its start counts as a renewal
 * of every lease.
 */
export const IS_OVERDUE = 'greatest(expires_at, pg_postmaster_start_time() + lease) < now()'

/** Skips a worker that was assigned after the statement began, because the statement cannot see that it holds a home. */
const HAS_SAME_HOME = 'home IS NOT DISTINCT FROM (SELECT home FROM workers seen WHERE seen.id = workers.id)'

/** What becomes of the home: it is as its worker published it, as that found it, or missing some of its work. */
const OUTCOMES = {
  released: { isClean: 'true', wasLost: 'false' },
  untouched: { isClean: 'false', wasLost: 'was_lost' },
  lost: { isClean: 'false', wasLost: `(was_lost OR had_begun)` },
}

/**
 * The statement that ends the workers for which `condition` holds, and returns their ids. `failure` is an expression.
 *
 * A home that was lost, or has no head, is due soon. Its next worker logs the loss, and frees the names of the
 * workspaces that were never published.
 */
export function endWorkers(condition: string, outcome: keyof typeof OUTCOMES, failure = 'NULL'): string {
  const { isClean, wasLost } = OUTCOMES[outcome]
  return `
    WITH chosen AS (
      SELECT id AS holder, home, state IN ('opening', 'serving', 'leaving') AS had_begun,
        assigned_at < now() - ${STEADY_TIME} AS was_steady
      FROM workers WHERE state <> 'ended' AND (${condition}) AND ${HAS_SAME_HOME} ORDER BY id FOR UPDATE
    ), held AS (
      SELECT chosen.*, ${isClean} AND had_begun AS is_clean, head IS NULL AS is_empty
      FROM chosen JOIN homes ON homes.id = home AND worker = holder FOR UPDATE OF homes
    ), deleted AS (
      DELETE FROM homes USING held WHERE id = home AND is_clean AND is_empty
    ), freed AS (
      UPDATE homes SET
        worker = NULL,
        was_lost = CASE WHEN had_begun THEN ${wasLost} ELSE was_lost END,
        failures = CASE WHEN is_clean THEN 0 WHEN was_steady THEN 1 ELSE failures + had_begun::integer END,
        due_at = CASE
          WHEN is_clean THEN wake_at
          WHEN was_lost OR ${wasLost} OR is_empty THEN ${RETRY_AT}
          WHEN wake_at IS NOT NULL THEN greatest(wake_at, ${RETRY_AT})
        END
      FROM held WHERE id = home AND NOT (is_clean AND is_empty)
    )
    UPDATE workers SET
      state = 'ended', failure = ${failure}, expires_at = now() ${outcome === 'lost' ? '' : `+ ${EXIT_TIME}`}
    FROM chosen WHERE id = holder RETURNING id`
}
