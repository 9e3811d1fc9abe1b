// Runs one SQL query, in a separate process that can be killed. Its database holds only what the caller may see.
import { createInterface } from 'node:readline'
import { constants, DatabaseSync } from '@photostructure/sqlite'
import { QUERY_BYTES, QUERY_ROWS } from '../../model/limits.ts'
import { count, formatBytes, GiB } from '../../model/units.ts'
import type { QueryResult } from '../../protocol/record.ts'
import { type Feed, VIEWS } from './views.ts'

const INTEGERS = /^(id|\w+_id|\w*step|\w*pid|exit_code|parent|target|undone|expired|imported|outside|passed|external)$/
const READ_ONLY = 'only one SELECT can be run: the views are read-only'

// An unnamed database stays in memory while it is small, and then spills to a file that nothing else can open.
const database = new DatabaseSync('')

function answer(query: string): QueryResult {
  const { SQLITE_ATTACH, SQLITE_PRAGMA, SQLITE_DENY, SQLITE_OK } = constants
  database.exec('COMMIT; PRAGMA query_only = ON')
  database.setAuthorizer((action, name) =>
    action === SQLITE_ATTACH || (action === SQLITE_PRAGMA && !name?.startsWith('table_')) ? SQLITE_DENY : SQLITE_OK,
  )
  if (isBlank(query)) throw new Error('the query is empty')
  const statement = database.prepare(query)
  const columns = statement.columns().map(({ name }) => name)
  if (columns.length === 0 || !isBlank(query.slice(statement.expandedSQL?.length))) throw new Error(READ_ONLY)
  statement.setReturnArrays(true)
  statement.setReadBigInts(true)
  const rows: QueryResult['rows'] = []
  let bytes = 0
  for (const row of statement.iterate() as Iterable<unknown[]>) {
    const cells = row.map(toCell)
    bytes += cells.join().length
    if (rows.push(cells) > QUERY_ROWS || bytes > QUERY_BYTES)
      throw new Error(`the answer is beyond ${count(QUERY_ROWS, 'row')} or ${formatBytes(QUERY_BYTES)}; add a LIMIT`)
  }
  return { columns, rows }
}

function isBlank(sql: string): boolean {
  return /^[\s;]*$/.test(sql.replace(/--.*|\/\*[\s\S]*?\*\//g, ''))
}

function toCell(value: unknown): string | number | null {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value)
  return value instanceof Uint8Array ? Buffer.from(value).toString('hex') : (value as string | number | null)
}

function take(feed: Feed): void {
  if ('rows' in feed) {
    const insert = database.prepare(`INSERT INTO ${feed.view} VALUES (${VIEWS[feed.view].replace(/\w+/g, '?')})`)
    for (const row of feed.rows)
      insert.run(...row.map((cell) => (typeof cell === 'boolean' ? Number(cell) : (cell ?? null))))
    return
  }
  try {
    process.stdout.write(JSON.stringify(answer(feed.query)))
  } catch (error) {
    const { message } = error as Error
    process.stdout.write(
      JSON.stringify({ error: /not authorized|readonly database/.test(message) ? READ_ONLY : message }),
    )
  }
}

database.exec(`PRAGMA hard_heap_limit = ${GiB}; BEGIN`)
for (const [view, columns] of Object.entries(VIEWS)) {
  const typeOf = (name: string): string => (INTEGERS.test(name) ? 'INTEGER' : name === 'seconds' ? 'REAL' : 'TEXT')
  database.exec(`CREATE TABLE ${view} (${columns.replace(/\w+/g, (name) => `"${name}" ${typeOf(name)}`)})`)
}
createInterface({ input: process.stdin }).on('line', (line) => take(JSON.parse(line) as Feed))
