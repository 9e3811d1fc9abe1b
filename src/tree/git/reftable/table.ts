// One file in the reftable format, as Git's reftable specification describes it. pawl reads and writes these itself,
// because it does so after every step, and must not run the host's Git on files that a workspace wrote.

/** A ref, or the deletion of one that an older table has. */
export interface RefRecord {
  name: string
  updateIndex: number
  /** An object id, or `ref: NAME`. Undefined for a deletion. */
  value: string | undefined
  /** The object that an annotated tag leads to. Git takes a tag without it for a lightweight one. */
  peeled?: string | undefined
}

/** An entry of a reflog, or the deletion of the entry with the same name and update index in an older table. */
export interface LogRecord {
  name: string
  updateIndex: number
  /** The entry as a line of a reflog file. Undefined for a deletion. */
  line: string | undefined
}

export interface Table {
  /** The length of an object id: 20 for SHA-1, and 32 for SHA-256. */
  hashBytes: number
  blockSize: number
  /** Git numbers its transactions. These are the first and the last that the table covers. */
  minUpdateIndex: number
  maxUpdateIndex: number
  refs: RefRecord[]
  logs: LogRecord[]
}

export const MAGIC = 'REFT'
export const BLOCK = { ref: 'r', log: 'g', index: 'i' }
export const VALUE_TYPE = { deletion: 0, id: 1, peeled: 2, symbolic: 3 }
export const LOG_TYPE = { deletion: 0, update: 1 }
/** A block starts with its type and its length. */
export const BLOCK_HEADER_BYTES = 4
/** The footer repeats the header, and then has five positions and a checksum. */
export const FOOTER_EXTRA_BYTES = 5 * 8 + 4

/** A log record's key ends with its update index inverted, so that the latest entry comes first. */
export function inverted(updateIndex: bigint): bigint {
  return BigInt.asUintN(64, ~updateIndex)
}
