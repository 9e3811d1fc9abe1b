// What the audit log needs to know of the API's routes.
import type { Subject } from '../../model/request-context.ts'
import type { ApiRoute } from '../route.ts'

/** The fields of an answer that say what was made or changed. None of them holds a secret or a file's content. */
const IDENTIFYING = ['id', 'step', 'name', 'tenant', 'role']
/** Erasing a workspace erases its name and the names in it, so the audit log has only numbers for these routes. */
const OF_WORKSPACES = /^\w+ \/(workspaces|removed|imports)\b/
const LONGEST_NAME = 200

/**
 * Whether a route may change something. An upgrade may, because it runs a command or sends input to one. A route that
 * needs no token notes its own change, once it has checked the caller.
 */
export function isChange({ at, needs, raw }: ApiRoute): boolean {
  if (needs === 'nothing') return false
  if (at.startsWith('GET')) return raw === 'upgrade'
  return needs !== 'viewer' || at.includes(' /tokens')
}

/**
 * Names what a request made or changed. Call it only after a success, since the path of a refused request may hold
 * anything, such as a token in the place of its id.
 */
export function subjectOfChange(
  { at }: ApiRoute,
  param: (name: string) => string,
  answer: unknown,
): Subject | undefined {
  const fromPath = [...at.matchAll(/:(\w+)/g)].flatMap(([, name = '']): [string, string | number][] =>
    name === 'workspace' ? [] : [[name, /^[1-9]\d{0,14}$/.test(param(name)) ? Number(param(name)) : param(name)]],
  )
  const fromAnswer = IDENTIFYING.map((name) => [name, (answer as Subject | undefined)?.[name]] as const)
  const isKept = (value: unknown): boolean =>
    typeof value === 'string' ? !OF_WORKSPACES.test(at) && value.length <= LONGEST_NAME : Number.isInteger(value)
  const fields = [...fromAnswer, ...fromPath].filter(([, value]) => isKept(value))
  const subject = Object.fromEntries(fields) as Subject
  if (at.includes(' /tenants') && subject.name) subject.tenant ??= subject.name
  return fields.length > 0 ? subject : undefined
}
