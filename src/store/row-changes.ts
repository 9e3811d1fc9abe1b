// Finds out which rows of the catalog change, and repeats those changes in a copy of it. Temporary triggers do the
// watching. They are made from the schema itself, so a new table needs no code here.
import { DatabaseSync } from '@photostructure/sqlite'
import type { Catalog } from './catalog.ts'
import { inBatches } from './gc/garbage.ts'

interface WatchedTable {
  columns: string[]
  /** A condition in SQL for each changed row, with the number of its last change. */
  changed: Map<string, number>
}

/** SQLite allows no trigger on its table of `AUTOINCREMENT` counters, so all of it counts as changed. */
const COUNTERS = 'sqlite_sequence'
const TABLES = "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND name NOT GLOB 'sqlite_*'"
const VERSIONS = { INSERT: ['NEW'], UPDATE: ['OLD', 'NEW'], DELETE: ['OLD'] }

const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`
/** An expression that gives a value as SQL. `quote` alone would cut a text off at a NUL. */
const literal = (value: string): string =>
  `iif(typeof(${value}) = 'text' AND instr(${value}, char(0)), 'CAST(x''' || hex(${value}) || ''' AS TEXT)', quote(${value}))`

/** Keeps the keys of changed rows, and reads the rows only when asked. So a transaction that is rolled back is harmless. */
export class RowChanges {
  private readonly catalog: Catalog
  private readonly tables = new Map<string, WatchedTable>()
  private schema: number | undefined
  /** The number of the last change. */
  private last = 0
  /** The number of the last change that is not known row by row, or 0. */
  private lastUnknown = 0

  /** `onChange` is called inside the statement that changes a row, so it must not use the catalog. */
  constructor(catalog: Catalog, onChange: () => void) {
    this.catalog = catalog
    catalog.defineFunction('row_changed', (table, key) => {
      this.tables.get(table)?.changed.set(key, ++this.last)
      onChange()
      return null
    })
    // Without this, the rows that `INSERT OR REPLACE` deletes would fire no trigger.
    catalog.run('PRAGMA recursive_triggers = ON')
    this.watchTables()
    if (catalog.get<{ count: number }>('SELECT total_changes() AS count')?.count) this.lastUnknown = ++this.last
  }

  /**
   * Says how many rows have changed, and gives a `mark` for `forget`. The count is infinite if only a whole copy can
   * bring another up to date, as after a change of the schema.
   */
  pending(): { count: number; mark: number } {
    if (this.schema !== this.schemaVersion()) {
      this.watchTables()
      this.lastUnknown = ++this.last
    }
    const count = [...this.tables.values()].reduce((sum, { changed }) => sum + changed.size, 0)
    return { count: this.lastUnknown ? Number.POSITIVE_INFINITY : count, mark: this.last }
  }

  /** Gives the SQL that brings the changed rows to their present state. */
  read(): string {
    const tables = [...this.tables].map(([name, { columns, changed }]) =>
      this.replacing(name, columns, [...changed.keys()]),
    )
    return [...tables, this.replacing(COUNTERS, ['name', 'seq'], ['true'])].join('')
  }

  /** Forgets the changes up to `mark`, once the copy has them. */
  forget(mark: number): void {
    if (this.lastUnknown <= mark) this.lastUnknown = 0
    for (const { changed } of this.tables.values())
      for (const [key, number] of changed) if (number <= mark) changed.delete(key)
  }

  /** All the old rows go first, so that no new one breaks a `UNIQUE` constraint. */
  private replacing(table: string, columns: string[], conditions: string[]): string {
    const values = columns.map(literal).join(" || ',' || ")
    const rows = inBatches(conditions).flatMap((batch) =>
      this.catalog.allOnce<{ row: string }>(`SELECT ${values} AS row FROM ${table} WHERE ${batch.join(' OR ')}`),
    )
    return [
      ...inBatches(conditions).map((batch) => `DELETE FROM ${table} WHERE ${batch.join(' OR ')};\n`),
      ...inBatches(rows).map(
        (batch) => `INSERT INTO ${table} (${columns}) VALUES ${batch.map(({ row }) => `(${row})`)};\n`,
      ),
    ].join('')
  }

  private schemaVersion(): number | undefined {
    return this.catalog.get<{ schema_version: number }>('PRAGMA schema_version')?.schema_version
  }

  private watchTables(): void {
    const { catalog } = this
    this.schema = this.schemaVersion()
    this.tables.clear()
    for (const { name: table, wr: hasNoRowid } of catalog.all<{ name: string; wr: number }>(TABLES)) {
      const all = catalog.all<{ name: string; pk: number }>('SELECT name, pk FROM pragma_table_info(?)', table)
      // A row keeps its rowid, because some queries sort by it.
      const keyColumns = hasNoRowid ? all.filter(({ pk }) => pk > 0).map(({ name }) => quoted(name)) : ['rowid']
      const columns = [...(hasNoRowid ? [] : keyColumns), ...all.map(({ name }) => quoted(name))]
      this.tables.set(quoted(table), { columns, changed: new Map() })
      const conditionFor = (row: string): string =>
        keyColumns.map((name) => `'${name} = ' || ${literal(`${row}.${name}`)}`).join(" || ' AND ' || ")
      for (const [event, versions] of Object.entries(VERSIONS)) {
        const calls = versions.map((row) => `row_changed('${quoted(table)}', ${conditionFor(row)})`)
        const trigger = `${quoted(`${event} ${table}`)} AFTER ${event} ON main.${quoted(table)}`
        catalog.run(`CREATE TEMP TRIGGER IF NOT EXISTS ${trigger} BEGIN SELECT ${calls}; END`)
      }
    }
  }
}

/** Runs what `read` gave on a catalog that nobody has open, whatever its format. The file is not flushed. */
export function applyRowChanges(file: string, changes: string[]): void {
  const database = new DatabaseSync(file)
  try {
    database.exec('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; BEGIN')
    for (const sql of changes) database.exec(sql)
    // The layers that come with the copy are not the files that the original had yet to flush.
    database.exec('UPDATE layers SET unsynced_boot = NULL; COMMIT')
  } finally {
    database.close()
  }
}
