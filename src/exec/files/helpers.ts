// Runs each file operation as a shell script in the workspace, so that it obeys the rules. A change is logged as a step.

import { posix } from 'node:path'
import type { Readable } from 'node:stream'
import { type ErrorCode, PawlError } from '../../model/errors.ts'
import { beyondLimit, PATH_BYTES, PATH_DEPTH } from '../../model/limits.ts'
import { readable, segments, toBytes, toText } from '../../model/paths.ts'
import { sourceOf } from '../../model/wording.ts'
import type { Denial, Step } from '../../protocol/api.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import { shownPath } from '../../tree/layout.ts'
import type { Caller, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { startRun } from '../run.ts'
import { runReader } from './reader.ts'

const NAME_BYTES = 255
const ENV = { PATH: '/usr/bin:/bin:/run/current-system/sw/bin', LC_ALL: 'C' }
const OUTSIDE_PROJECT = 'it is outside the project, and a viewer looks only inside'
/** Confines a viewer to the project. It resolves symlinks, which could otherwise lead anywhere. */
const CONFINED = `case "$(realpath -m -- "$1")/" in "$PWD"/*) ;; *) echo ": ${OUTSIDE_PROJECT}" >&2; exit 1; esac\n`
const DENIED = /: (Permission denied|Operation not permitted)$/m
const CAUSES: [RegExp, ErrorCode][] = [
  [/No such file|Not a directory/, 'not-found'],
  [/Permission denied|Read-only|not permitted|resource busy|a viewer/, 'forbidden'],
  [/not empty|File exists/, 'conflict'],
  [/No space|quota/, 'disk-full'],
]

export interface Operation {
  verb: string
  /** The script's arguments. They are made absolute first. */
  paths: string[]
  script: string
  input?: Readable
  output?(bytes: Buffer): Promise<unknown>
  /** Kills the script when aborted. */
  gone?: AbortSignal
}

export interface Look extends Omit<Operation, 'input' | 'output'> {
  output(bytes: Buffer): Promise<unknown>
  /** Drops the output so far. Without this, an operation that has given output is not run again. */
  startOver?(): void
}

export function absolutePath({ layout }: Workspace, given: string): string {
  const path = posix.resolve(toText(layout.project), given)
  const names = segments(toBytes(path))
  if (toBytes(path).length > PATH_BYTES || names.length > PATH_DEPTH || names.some(({ length }) => length > NAME_BYTES))
    throw beyondLimit(`a path can have ${PATH_BYTES} bytes and ${PATH_DEPTH} levels, and each name ${NAME_BYTES} bytes`)
  return path
}

/** Runs a file operation as a step, taking the workspace's lock. A failure is thrown, and its step stays in the log. */
export async function operate(workspace: Workspace, caller: Caller, operation: Operation): Promise<Step> {
  const { verb, input, output, gone } = operation
  const errors: Buffer[] = []
  const job = {
    command: commandFor(workspace, caller, operation),
    env: ENV,
    streams: { stdin: input ? 'pipe' : 'none', stdout: 'pipe', stderr: 'pipe' } as const,
    fileOperation: [verb, ...shownPaths(workspace, operation)],
  }
  const {
    workingCopy,
    step: tag,
    result,
  } = await startRun(workspace, caller, job, {
    started: () => undefined,
    suspended: () => undefined,
    isGone: () => gone?.aborted === true,
    output: async (stream, bytes) => (stream === 'stdout' ? output?.(bytes) : errors.push(bytes)),
  })
  const kill = (): void => void workingCopy.channel.tell('kill', { tags: [tag] })
  gone?.addEventListener('abort', kill)
  if (gone?.aborted) kill()
  if (input)
    feed(workingCopy, tag, input).catch((error) => {
      loggedUnlessGone('could not send a file its content', workspace)(error)
      kill()
    })
  const { step, denied, problem } = await result.finally(() => gone?.removeEventListener('abort', kill))
  if (step.exitCode === 0) return step
  throw failure(workspace, operation, { exitCode: step.exitCode, problem, errors, denied })
}

/**
 * Runs an operation that only reads, without a step. There is a step all the same if the caller is a command, whose
 * reads are evidence, or if a rule is in the way, so that the question or the refusal is on record.
 */
export async function look(workspace: Workspace, caller: Caller, operation: Look): Promise<void> {
  if (caller.inside) return void (await operate(workspace, caller, operation))
  const { output, startOver, gone } = operation
  const errors: Buffer[] = []
  let hasOutput = false
  const { exitCode, problem, wasStopped } = await runReader(workspace, {
    command: commandFor(workspace, caller, operation),
    env: ENV,
    gone,
    async output(stream, bytes) {
      if (stream !== 'stdout') return errors.push(bytes)
      hasOutput = true
      return output(bytes)
    },
  })
  const isGuarded = wasStopped || (exitCode !== 0 && DENIED.test(Buffer.concat(errors).toString()))
  if (isGuarded && !gone?.aborted && (startOver || !hasOutput)) {
    startOver?.()
    await operate(workspace, caller, operation)
  } else if (exitCode !== 0) throw failure(workspace, operation, { exitCode, problem, errors, denied: [] })
}

function commandFor(workspace: Workspace, { role }: Caller, { script, paths }: Operation): string[] {
  const absolute = paths.map((path) => absolutePath(workspace, path))
  return ['/bin/sh', '-ec', (role === 'viewer' ? CONFINED : '') + script, 'pawl', ...absolute]
}

function shownPaths(workspace: Workspace, { paths }: Operation): string[] {
  return paths.map((path) => readable(shownPath(workspace.layout, toBytes(absolutePath(workspace, path)))))
}

function failure(
  workspace: Workspace,
  operation: Operation,
  {
    exitCode,
    problem,
    errors,
    denied,
  }: { exitCode: number; problem?: string | undefined; errors: Buffer[]; denied: Denial[] },
): PawlError {
  const shown = shownPaths(workspace, operation)
  const said = problem ?? Buffer.concat(errors).toString().trim().split('\n')[0]?.split(': ').at(-1)
  const code = denied.length > 0 ? 'forbidden' : (CAUSES.find(([cause]) => cause.test(said ?? ''))?.[1] ?? 'invalid')
  const why = denied.some(({ remedy }) => remedy)
    ? 'a rule does not allow it'
    : said || `its helper exited with ${exitCode}`
  return new PawlError(code, `cannot ${operation.verb} ${shown.join(' to ')}: ${why}`, {
    hint: denied[0] && sourceOf(denied[0], 'remedy'),
    paths: shown,
    errno: why === 'Is a directory' ? 'EISDIR' : undefined,
  })
}

/** Sends `input` to a command's standard input, and then closes that. */
export async function feed({ channel }: WorkingCopy, tag: Tag, input: AsyncIterable<Buffer> | Buffer[]): Promise<void> {
  for await (const bytes of input) if (bytes.length > 0) await channel.call('input', { tag, bytes })
  await channel.call('input', { tag, bytes: Buffer.alloc(0) })
}
