// Reads and writes `.agent/progress.json`, which people and other tools also edit. Unknown fields are kept.
import { checkFormat, fieldsOf, malformed, parseJson } from './json.ts'
import { inStyleOf, plain } from './text.ts'

const PROGRESS_FORMAT = 1

export type TaskState = 'pending' | 'in_progress' | 'done' | 'failed' | 'cancelled'

export interface Task {
  id: string
  title?: string | undefined
  status: TaskState
  /** A line for the shell, or the name of a check in pawl.yaml. */
  check?: string | undefined
  after?: string[] | undefined
  [other: string]: unknown
}

export interface Progress {
  tasks: Task[]
  rest: Record<string, unknown>
}

const STATES = new Map(
  Object.entries({
    pending: 'pending todo open',
    in_progress: 'inprogress doing',
    done: 'done completed complete stale',
    failed: 'failed',
    cancelled: 'cancelled canceled',
  }).flatMap(([state, words]) => words.split(' ').map((word) => [word, state as TaskState])),
)

/** Parses the task list. A missing file has no tasks. An empty file is damaged, since a cut-off write leaves one. */
export function parseProgress(text: string | undefined): Progress {
  if (text === undefined) return { tasks: [], rest: {} }
  const json = parseJson(text)
  const {
    version = PROGRESS_FORMAT,
    tasks = [],
    ...rest
  } = fieldsOf(Array.isArray(json) ? { tasks: json } : json, 'it', ['version', 'tasks'])
  checkFormat(version, PROGRESS_FORMAT)
  if (!Array.isArray(tasks)) throw malformed('`tasks` is no list')
  const parsed = tasks.map(parseTask)
  const seen = new Set<string>()
  for (const { id } of parsed) {
    if (seen.has(id.toLowerCase())) throw malformed(`it has the task ${id} twice`)
    seen.add(id.toLowerCase())
  }
  return { tasks: parsed, rest }
}

export function formatProgress({ tasks, rest }: Progress, original: string | undefined): string {
  return inStyleOf(original, `${JSON.stringify({ version: PROGRESS_FORMAT, ...rest, tasks }, undefined, 2)}\n`)
}

function parseTask(given: unknown, at: number): Task {
  const { id, title, status, check, after, ...rest } = fieldsOf(given, `task ${at + 1}`, [
    'id',
    'title',
    'status',
    'check',
    'after',
  ])
  const word = (value: unknown, field: string): string | undefined => {
    if (typeof value === 'string' || typeof value === 'number') return String(value).trim() || undefined
    if (value !== undefined && value !== null) throw malformed(`the \`${field}\` of task ${at + 1} is no text`)
    return undefined
  }
  const name = word(id, 'id')
  if (!name) throw malformed(`task ${at + 1} has no \`id\``)
  const state = STATES.get(plain(word(status, 'status') ?? 'pending'))
  if (!state) throw malformed(`the status of ${name} is none of ${[...new Set(STATES.values())].join(', ')}`)
  const earlier = [after].flat().flatMap((each) => word(each, 'after') ?? [])
  return {
    id: name,
    title: word(title, 'title'),
    status: state,
    check: word(check, 'check'),
    after: earlier.length > 0 ? earlier : undefined,
    ...rest,
  }
}
