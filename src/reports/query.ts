// Runs an SQL query, in a separate process, over the logs that a caller may see.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { type Cell, type Feed, rowsFor, type Subject, VIEWS, type View } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliOption, prose } from '../model/hints.ts'
import { beyondLimit, QUERY_SECONDS } from '../model/limits.ts'
import { fewAtOnce } from '../model/locks.ts'
import { toText } from '../model/paths.ts'
import { programPath } from '../model/programs.ts'
import type { QueryResult } from '../protocol/record.ts'
import { captureChanges } from '../runtime/index.ts'
import { type Store, withProgress } from '../store/index.ts'
import { type Caller, type Evidence, type Locked, lastSummary, Workspace } from '../workspace/index.ts'

const ROWS_IN_LINE = 2000
const throttled = fewAtOnce()

/** Runs `sql` over the logs in `among`. Takes the lock of each live workspace in turn. */
export async function query(
  store: Store,
  caller: Caller,
  among: Evidence[],
  sql: string,
  gone: AbortSignal,
): Promise<QueryResult> {
  // A query cannot use a view without naming it, so only the views that it names are filled.
  const views = (Object.keys(VIEWS) as View[]).filter((view) => new RegExp(`\\b${view}\\b`, 'i').test(sql))
  const subjects: Subject[] = []
  for (const evidence of among)
    subjects.push(await subjectOf(evidence, caller, views).catch((error) => blame(evidence, error)))
  const answer = await throttled(() => ask(store, feed(views, subjects, sql), gone))
  if (!('error' in answer)) return answer
  const hint = /no such column/.test(answer.error)
    ? prose`list a view's columns with ${cli`sql "SELECT name FROM pragma_table_info('steps')"`}`
    : /no such table/.test(answer.error)
      ? `the views are ${Object.keys(VIEWS).join(', ')}`
      : undefined
  throw new PawlError('invalid', `cannot run the query: ${answer.error}`, { hint })
}

async function subjectOf(evidence: Evidence, caller: Caller, views: View[]): Promise<Subject> {
  const { store, log, layout, scratch, info } = evidence
  const needsSummary = (['checks', 'approvals'] as const).some((view) => views.includes(view))
  const summarize = async (workspace: Locked): Promise<Subject['standing']> =>
    needsSummary && log.checks().size + log.latest('reviewed', 1).length > 0
      ? workspace.reviewSummary(caller)
      : void (await captureChanges(workspace))
  const standing =
    evidence instanceof Workspace
      ? await evidence.withLock('none', (locked) => summarize(locked))
      : needsSummary
        ? lastSummary(evidence)
        : undefined
  return { store, log, layout, scratch, info, standing }
}

function* feed(views: View[], subjects: Subject[], sql: string): Generator<Feed> {
  for (const view of views) {
    let rows: Cell[][] = []
    for (const subject of subjects) {
      try {
        for (const some of rowsFor(view, subject)) {
          rows = rows.concat(some)
          if (rows.length < ROWS_IN_LINE) continue
          yield { view, rows }
          rows = []
        }
      } catch (error) {
        blame(subject, error)
      }
    }
    yield { view, rows }
  }
  yield { query: sql }
}

/** Rethrows an error, adding the workspace's name if its log is damaged, since one such log stops the whole query. */
function blame({ info }: Pick<Evidence, 'info'>, error: unknown): never {
  if (!(error instanceof PawlError) || error.code !== 'damaged') throw error
  const name = 'removedAt' in info ? `${info.name}@${info.id}` : info.name
  throw new PawlError('damaged', `${name}: ${error.message}`, {
    hint: prose`ask about another with ${cliOption('-w', '`workspace`')}, or delete this one with ${cli`rm ${name} --force --forget`}`,
  })
}

async function ask(store: Store, lines: Iterable<Feed>, gone: AbortSignal): Promise<QueryResult | { error: string }> {
  // `ulimit` caps the child's CPU time, which still holds if the daemon is gone and cannot kill it.
  const limited = ['-c', `ulimit -t ${5 * QUERY_SECONDS}; exec "$@"`, 'sh', process.execPath, programPath('sql')]
  const env = { SQLITE_TMPDIR: toText(store.path('tmp')) }
  const child = spawn('/bin/sh', limited, {
    env,
    stdio: ['pipe', 'pipe', 'inherit'],
    signal: gone,
    killSignal: 'SIGKILL',
  })
  const ended = Promise.all([text(child.stdout), once(child, 'close')])
  let timer: NodeJS.Timeout | undefined
  try {
    const sending = withProgress('reading the record', undefined, (advance) =>
      pipeline(async function* () {
        for (const line of lines) {
          yield `${JSON.stringify(line)}\n`
          await advance(0)
        }
      }, child.stdin),
    ).then(() => (timer = setTimeout(() => child.kill('SIGKILL'), QUERY_SECONDS * 1000)))
    const [, [printed, [code]]] = await Promise.all([sending, ended])
    if (code === 0) return JSON.parse(printed)
    throw child.killed
      ? beyondLimit(`a query can take ${QUERY_SECONDS} seconds`)
      : new PawlError('io', 'the query could not be answered')
  } catch (error) {
    throw gone.aborted ? new PawlError('aborted', 'the client left') : error
  } finally {
    clearTimeout(timer)
    child.kill('SIGKILL')
  }
}
