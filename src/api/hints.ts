// Words the hints in an answer for the client that asked, and for the workspace that the request was about.
import type { IncomingMessage } from 'node:http'
import { type ErrorJson, errorFromJson, errorToJson, PawlError } from '../model/errors.ts'
import type { Subject } from '../model/hints.ts'
import { type Audience, address, proseOf, render } from '../model/wording.ts'
import type { Workspace } from '../workspace/index.ts'
import { type Identity, isLocalTenant } from './identity.ts'

/** The clients whose users type commands. Any other keeps the SDK's wording. */
const WITH_COMMANDS = ['cli', 'mcp', 'ui']

export function audienceOf({ headers }: IncomingMessage): Audience {
  return WITH_COMMANDS.includes(String(headers['pawl-client'])) ? 'terminal' : 'sdk'
}

/**
 * The workspace and project that the commands in a hint are for. `project` is null for the workspaces that have none,
 * and otherwise left out: only the client knows its directory, and so whether it needs `--project`. Only the local
 * tenant has projects, so no other needs either option.
 */
export function subjectOf(identity: Identity, workspace: Workspace | undefined, input: unknown): Subject {
  const subject = workspace?.subject ?? { project: (input as Subject | undefined)?.project === null ? null : undefined }
  return isLocalTenant(identity) ? subject : { workspace: subject.workspace }
}

/** Words all the prose in a JSON value for the client of `request`. */
export function wordedFor<T>(request: IncomingMessage, value: T, subject: Subject = {}): T {
  const reword = (holder: Record<string, unknown>): object => {
    const { prose: _, ...result } = holder
    if (audienceOf(request) === 'sdk') return result
    const fields = Object.entries(proseOf(holder) ?? {}).map(([name, each]) => [name, address(each, subject)] as const)
    for (const [name, each] of fields) result[name] = render(each, 'terminal')
    // The CLI and the page add to the prose, or take from it. MCP hands the answer to a model as it is.
    return request.headers['pawl-client'] === 'mcp' ? result : { ...result, prose: Object.fromEntries(fields) }
  }
  // Only what has prose in it is copied, because the rest may be large, or belong to a cache.
  const visit = (each: unknown): unknown => {
    if (typeof each !== 'object' || each === null || ArrayBuffer.isView(each)) return each
    const fields = each as Record<string, unknown>
    if (proseOf(fields)) return reword(fields)
    let copy: object | undefined
    for (const name of Object.keys(fields)) {
      const changed = visit(fields[name])
      if (Object.is(changed, fields[name])) continue
      copy = Object.assign(copy ?? (Array.isArray(each) ? [...each] : { ...each }), { [name]: changed })
    }
    return copy ?? each
  }
  return visit(value) as T
}

export function errorFor(request: IncomingMessage, error: PawlError, subject?: Subject): ErrorJson {
  return wordedFor(request, errorToJson(error), subject)
}

/** Runs `work`, and words its result or its error for the client of `request`. */
export async function withHintsFor<T>(
  request: IncomingMessage,
  subject: Subject,
  work: () => T | Promise<T>,
): Promise<T> {
  try {
    return wordedFor(request, await work(), subject)
  } catch (failure) {
    if (!(failure instanceof PawlError && failure.prose)) throw failure
    throw errorFromJson(errorFor(request, failure, subject), failure)
  }
}
