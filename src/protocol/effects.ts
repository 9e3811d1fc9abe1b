// The compact table in which effects are sent and stored. A build opens the same few files from many processes, so each
// path and each program is listed only once.
import type { BytePath } from '../model/paths.ts'
import type { Effect, EffectOp, Outcome } from './api.ts'

/** Stored tables refer to entries of these lists by index, so only ever append to them. */
const ACCESS_OPS: EffectOp[] = ['read', 'list', 'write', 'create', 'delete', 'rename', 'attr', 'exec', 'connect']
const OPS: TracedOp[] = [...ACCESS_OPS, 'look', 'request', 'outdated', 'output', 'resolve', 'records']
const OUTCOMES: Outcome[] = ['ok', 'missing', 'denied', 'failed']
const ROW = 4
/** `OPS`, with a gap for each one that users do not see. */
const EFFECT_OPS = OPS.map((op) => [...ACCESS_OPS, 'resolve' as const].find((shown) => shown === op))

/**
 * Besides the effects, a table has rows for pawl's own use, which users do not see:
 * - `look`: a check asked about a path without opening it, as `stat` does.
 * - `request`: the step connected to a server that another step runs in the workspace. See `serverSubject`.
 * - `outdated`: another step wrote this file after the table's step last read it.
 * - `output`: where a program's standard output led when it connected to a host: a file, or `PIPED`.
 * - `records`: a DNS lookup of this name gave the program more than addresses, and so text that others wrote.
 */
export type TracedOp = Effect['op'] | 'look' | 'request' | 'outdated' | 'output' | 'records'

/** The subject of an `output` row when the output is piped into another program of the same step. */
export const PIPED = '|'

/** The process that listens on a socket. Both numbers are 0 if it is not known. */
export interface Server {
  tag: number
  pid: number
}

export interface Program {
  pid: number
  exe: BytePath
  /** The nearest ancestor that is known to have made a traced call, or else its own parent. */
  parent?: number | undefined
}

export interface EffectTable {
  programs: Program[]
  /** The paths that rows refer to. A rename has both paths, separated by a NUL. A connection has host and port. */
  subjects: BytePath[]
  /** Four numbers for each effect: the indexes of its program, subject, op and outcome. */
  rows: number[]
}

export interface EffectRow extends Program {
  op: Effect['op']
  path: BytePath
  to?: BytePath | undefined
  outcome: Outcome
}

export function rowsOf({ programs, subjects, rows }: EffectTable, only?: Outcome): EffectRow[] {
  const found: EffectRow[] = []
  for (let at = 0; at < rows.length; at += ROW) {
    const outcome = OUTCOMES[rows[at + 3] ?? -1]
    if (only && outcome !== only) continue
    const program = programs[rows[at] ?? -1]
    const [path, to] = subjects[rows[at + 1] ?? -1]?.split('\0') ?? []
    const op = EFFECT_OPS[rows[at + 2] ?? -1]
    if (program && path !== undefined && op && outcome)
      found.push({ op, path, to, pid: program.pid, exe: program.exe, parent: program.parent, outcome })
  }
  return found
}

/** The subjects of all rows with this op and, if given, this outcome. Duplicates are kept. */
export function subjectsOf({ subjects, rows }: EffectTable, op: TracedOp, outcome?: Outcome): BytePath[] {
  const found: BytePath[] = []
  for (let at = 0; at < rows.length; at += ROW) {
    if (OPS[rows[at + 2] ?? -1] === op && (!outcome || OUTCOMES[rows[at + 3] ?? -1] === outcome))
      found.push(subjects[rows[at + 1] ?? -1] ?? '')
  }
  return found
}

export function serverSubject({ tag, pid }: Server): string {
  return `${tag} ${pid}`
}

export function serversIn(table: EffectTable): Server[] {
  return subjectsOf(table, 'request').map((subject) => {
    const [tag = 0, pid = 0] = subject.split(' ').map(Number)
    return { tag, pid }
  })
}

/** Whether the step connected to a host, or to a server that another step runs. */
export function hasConnected(table: EffectTable, outcome?: Outcome): boolean {
  return subjectsOf(table, 'connect', outcome).length + serversIn(table).length > 0
}

/** The table with only the rows that pass a test. */
export function withRows(table: EffectTable, keeps: (program: Program, op: TracedOp) => boolean): EffectTable {
  const rows = table.rows.filter((_, at) => {
    const start = at - (at % ROW)
    const [program, op] = [table.programs[table.rows[start] ?? -1], OPS[table.rows[start + 2] ?? -1]]
    return program && op && keeps(program, op)
  })
  return { ...table, rows }
}

export function withPaths(table: EffectTable, change: (path: BytePath) => BytePath): EffectTable {
  return { ...table, subjects: table.subjects.map((subject) => subject.split('\0').map(change).join('\0')) }
}

function rowKey(subject: number, op: number, outcome: number): number {
  return (subject * OPS.length + op) * OUTCOMES.length + outcome
}

/** Fills a table, leaving out repeats. */
export class EffectWriter {
  readonly table: EffectTable = { programs: [], subjects: [], rows: [] }
  private readonly subjects = new Map<BytePath, number>()
  private readonly programs = new Map<string, { at: number; done: Set<number> }>()
  private readonly byIdentity = new WeakMap<Program, { at: number; done: Set<number> }>()

  get size(): number {
    return this.table.rows.length / ROW
  }

  mentions(subject: BytePath): boolean {
    return this.subjects.has(subject)
  }

  /** Adds a row and returns its offset in `rows`, or undefined if the table has that row already. */
  add(program: Program, op: TracedOp, subject: BytePath, outcome: Outcome): number | undefined {
    const { at, done } = this.byIdentity.get(program) ?? this.enrol(program)
    let position = this.subjects.get(subject)
    if (position === undefined) {
      position = this.table.subjects.push(subject) - 1
      this.subjects.set(subject, position)
    }
    const opAt = OPS.indexOf(op)
    const outcomeAt = OUTCOMES.indexOf(outcome)
    const before = done.size
    done.add(rowKey(position, opAt, outcomeAt))
    return done.size > before ? this.table.rows.push(at, position, opAt, outcomeAt) - ROW : undefined
  }

  /** Changes the outcome of a row that `add` made for this program. Other rows keep their offsets. */
  correct(program: Program, row: number, outcome: Outcome): void {
    const { done } = this.byIdentity.get(program) ?? this.enrol(program)
    const { rows } = this.table
    const [, position = 0, opAt = 0, was = 0] = rows.slice(row, row + ROW)
    const now = OUTCOMES.indexOf(outcome)
    done.delete(rowKey(position, opAt, was))
    // A program that keeps trying would otherwise add a row each time.
    if (done.has(rowKey(position, opAt, now)) && row + ROW === rows.length) rows.length = row
    else rows[row + 3] = now
    done.add(rowKey(position, opAt, now))
  }

  private enrol(program: Program): { at: number; done: Set<number> } {
    const { pid, exe, parent } = program
    const known = this.programs.get(`${pid} ${exe}`) ?? {
      at: this.table.programs.push({ pid, exe, parent }) - 1,
      done: new Set<number>(),
    }
    this.programs.set(`${pid} ${exe}`, known)
    this.byIdentity.set(program, known)
    return known
  }
}
