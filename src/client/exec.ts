// Runs a command in a workspace, either to completion or in the background.
import { StringDecoder } from 'node:string_decoder'
import { PawlError } from '../model/errors.ts'
import { MiB } from '../model/units.ts'
import type { Denial, Notice, Step } from '../protocol/api.ts'
import type { RunRequest, Stream } from '../protocol/run.ts'
import { Attachment } from './attachment.ts'
import { aborted, segment, withinLimit } from './connection.ts'
import type { LaunchOptions, Link } from './link.ts'
import { RunChannel } from './run.ts'

const MOST_KEPT = 64 * MiB

/** A program and its arguments, or a line for `sh -c`. Put text from users into arguments or `env`, never into a line. */
export type Command = string | string[]

export interface ExecOptions extends LaunchOptions {
  /** Runs this agent, which is built in or defined in pawl.yaml. The command then holds only its extra arguments. */
  agent?: string | undefined
  /** Runs the command as an agent's session that no person watches. */
  unattended?: boolean | undefined
  input?: string | Uint8Array | undefined
  timeoutSeconds?: number | undefined
  /** Apply the project's pending changes afterwards. */
  apply?: boolean | undefined
  /** `onStdout` and `onStderr` get the output as it arrives. If one returns a promise, the command waits for it. */
  onStdout?: ((text: string) => unknown) | undefined
  onStderr?: ((text: string) => unknown) | undefined
  /** Aborting this signal kills the command. The call then fails with the code `aborted`. */
  signal?: AbortSignal | undefined
}

export interface BackgroundOptions
  extends LaunchOptions,
    Pick<ExecOptions, 'timeoutSeconds' | 'apply' | 'agent' | 'unattended'> {
  background: true
  restart?: 'on-failure' | undefined
  /** Keeps the command's input open, so that you can write to it through `attach`. */
  stdin?: boolean | undefined
}

export interface ExecResult extends Step {
  exitCode: number
  /** `stdout` and `stderr` each hold the last 64 MiB of their stream. `truncated` is set if there was more. */
  stdout: string
  stderr: string
  truncated?: true
  denied: Denial[]
  /** Warnings from pawl itself, for example that it could not sync with the host or apply the changes. */
  notices: Notice[]
}

/** A command that runs in the background. It keeps running if this process exits or the daemon crashes. */
export class Process {
  readonly step: number
  readonly notices: Notice[]
  readonly #link: Link

  constructor(link: Link, started: { step: number; notices: Notice[] }) {
    this.#link = link
    this.step = started.step
    this.notices = started.notices
  }

  wait(options: { signal?: AbortSignal } = {}): Promise<Step> {
    return waitFor(this.#link, this.step, options.signal)
  }

  attach(options: { offset?: number } = {}): Promise<Attachment> {
    return Attachment.open(this.#link, stepPath(this.step), options.offset)
  }

  /** Kills the command. Does nothing if it has already ended. */
  async kill(): Promise<void> {
    await this.#link
      .post(`${stepPath(this.step)}/kill`)
      .catch((error) => error.code === 'not-found' || Promise.reject(error))
  }
}

export function waitFor(link: Link, step: number | string, signal: AbortSignal | undefined): Promise<Step> {
  return link.connection.patiently(() => link.get(`${stepPath(step)}/wait`, {}, signal))
}

export function stepPath(step: number | string): `steps/${string}` {
  return `steps/${segment('checkpoint', step)}`
}

function wordsOf(command: Command, { agent }: Pick<ExecOptions, 'agent'>): string[] {
  if (typeof command !== 'string') return command
  if (agent !== undefined) throw new PawlError('invalid', 'an agent takes a list of arguments, and no shell line')
  return ['sh', '-c', command]
}

export async function startInBackground(link: Link, command: Command, options: BackgroundOptions): Promise<Process> {
  const { timeoutSeconds, apply, restart, stdin, agent, unattended } = options
  return new Process(
    link,
    await link.post('steps', {
      command: wordsOf(command, options),
      ...link.launching(options),
      timeoutSeconds,
      apply,
      restart,
      stdin,
      agent,
      unattended,
    }),
  )
}

export async function exec(
  link: Link,
  command: Command,
  options: ExecOptions,
  as: Partial<Pick<RunRequest, 'check' | 'once' | 'tethered' | 'streams'>> = {},
): Promise<ExecResult> {
  const { timeoutSeconds, apply, signal, agent, unattended } = options
  const words = wordsOf(command, options)
  const input = options.input === undefined ? undefined : Buffer.from(options.input)
  const output: Record<Stream, Collector> = {
    stdout: new Collector(options.onStdout),
    stderr: new Collector(options.onStderr),
  }
  const notices: Notice[] = []
  let hasStarted = false
  let failure: { error: unknown } | undefined
  const giveUp = (error: unknown): void => {
    failure ??= { error }
    void channel.tell('kill', {})
    // If the command has not started yet, closing the channel is what keeps it from starting.
    if (!hasStarted) setImmediate(() => channel.close())
  }
  const feed = async (bytes: Buffer): Promise<void> => {
    for (let at = 0; at < bytes.length; at += MiB) await channel.tell('input', { bytes: bytes.subarray(at, at + MiB) })
    await channel.tell('input', { bytes: Buffer.alloc(0) })
  }
  const channel = await RunChannel.open(link.connection, link.info.id, {
    started: (started) => {
      hasStarted = true
      notices.push(...started.notices)
      if (input !== undefined) void feed(input)
    },
    output: ({ stream, bytes }) => output[stream].add(bytes).catch(giveUp),
    notices: (later) => void notices.push(...later.notices),
    exited: () => undefined,
    suspended: () => undefined,
    questions: () => undefined,
    browse: () => undefined,
  })
  const abort = (): void => signal && giveUp(aborted(signal))
  signal?.addEventListener('abort', abort)
  let isReusable = false
  try {
    if (signal?.aborted) throw aborted(signal)
    const streams = { stdin: input === undefined ? 'none' : 'pipe', stdout: 'pipe', stderr: 'pipe' } as const
    const request = {
      command: words,
      ...link.launching(options),
      streams,
      timeoutSeconds,
      apply,
      agent,
      unattended,
      ...as,
    }
    withinLimit(request)
    const { step, problem, denied, ...result } = await channel.call('run', request)
    // Input that is still on its way must not reach another command.
    isReusable = result.keepAlive === true && input === undefined
    if (problem && step.exitCode === 125) throw new PawlError('invalid', problem)
    if (problem) await output.stderr.add(Buffer.from(`pawl: ${problem}\n`))
    const [stdout, stderr] = await Promise.all([output.stdout.text(), output.stderr.text()])
    if (failure) throw failure.error
    const truncated = (output.stdout.isCut || output.stderr.isCut) && { truncated: true as const }
    return { ...step, denied, notices: [...notices, ...result.notices], stdout, stderr, ...truncated }
  } catch (error) {
    if (failure) throw failure.error
    if (channel.wasStale && !hasStarted) return exec(link, command, options, as)
    throw error
  } finally {
    signal?.removeEventListener('abort', abort)
    if (isReusable && !failure) channel.keep()
    else channel.close()
  }
}

/** Keeps the end of one output stream, and passes its text to a listener in order. */
class Collector {
  isCut = false
  private readonly listener: ExecOptions['onStdout']
  private readonly decoder = new StringDecoder()
  private readonly chunks: Buffer[] = []
  private length = 0
  private told: Promise<unknown> = Promise.resolve()

  constructor(listener: ExecOptions['onStdout']) {
    this.listener = listener
  }

  async add(bytes: Buffer): Promise<void> {
    this.chunks.push(bytes)
    for (this.length += bytes.length; this.length > MOST_KEPT; this.isCut = true)
      this.length -= this.chunks.shift()?.length ?? 0
    if (this.listener) await this.tell(this.decoder.write(bytes))
  }

  async text(): Promise<string> {
    await this.tell(this.decoder.end())
    return Buffer.concat(this.chunks).toString()
  }

  private tell(text: string): Promise<unknown> {
    this.told = this.told.then(() => text && this.listener?.(text))
    return this.told
  }
}
