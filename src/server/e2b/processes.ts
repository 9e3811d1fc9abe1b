// E2B's commands and PTYs. Each is a step that runs independently of any client, and the SDK refers to it by pid.
import { constants } from 'node:os'
import { z } from 'zod'
import { flag, seconds, text, variables } from '../../api/index.ts'
import { DETACHED, followOutput } from '../../exec/index.ts'
import { killStep } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { thaw } from '../../runtime/index.ts'
import type { WorkingCopy } from '../../workspace/index.ts'
import { checkNotPrivate } from '../prompts.ts'
import type { InnerCall, InnerRoutes } from './call.ts'
import { pathIn } from './entries.ts'
import { type Send, streaming, unary } from './rpc.ts'
import { checkNotKilled } from './sandboxes.ts'

const PING = { event: { keepalive: {} } }
/** How many commands that ended with no client listening can still be connected to. */
const UNHEARD_KEPT = 256

interface Known {
  pid: number
  step: number
  isTerminal: boolean
  hasNoInput?: boolean
  /** How many bytes of output have been sent to a client. The next client to connect continues from there. */
  sent: number
  /** The command's variables. They may be secret, so they are kept only in memory. */
  envs?: Record<string, string>
}

/** Each machine's commands, by pid. A new daemon can recover the pid and the step from the supervisor. */
const knownIn = new WeakMap<WorkingCopy, Map<number, Known>>()

const side = z.int().min(0).max(1000).default(0)
const pty = z.object({ size: z.object({ rows: side, cols: side }).optional() })
const selected = z.object({ process: z.object({ pid: z.int() }) })
const bytes = z.base64().transform((encoded) => Buffer.from(encoded, 'base64'))
const starting = z.object({
  process: z.object({
    cmd: text.min(1),
    args: z.array(text).default([]),
    envs: variables.default({}),
    cwd: text.optional(),
  }),
  pty: pty.optional(),
  stdin: flag,
})

export const PROCESS_ROUTES: InnerRoutes = {
  'POST /process.Process/Start': streaming(starting, PING, start),
  'POST /process.Process/Connect': streaming(selected, PING, async (call, { process: { pid } }, send) => {
    const { workingCopy, known } = await survey(call)
    const found = known.get(pid)
    if (!workingCopy || !found) throw noSuchProcess(pid)
    checkNotPrivate(call.sandbox, call.identity, found.step)
    await follow(call, workingCopy, found, send)
  }),
  'POST /process.Process/List': unary(z.object({}), async (call) => ({
    processes: (await survey(call)).running.map(({ pid, step, envs = {} }) => {
      const { command: [cmd, ...args] = [], cwd } = call.sandbox.log.started(step) ?? {}
      return { pid, config: { cmd, args, envs, cwd } }
    }),
  })),
  'POST /process.Process/SendInput': unary(
    selected.extend({ input: z.object({ stdin: bytes.optional(), pty: bytes.optional() }) }),
    async (call, { process, input }) => {
      const { channel, tag, hasNoInput } = await use(call, process.pid)
      checkNotPrivate(call.sandbox, call.identity, tag)
      if (hasNoInput)
        throw new PawlError('invalid', 'the command has no input', { hint: 'start it with `stdin: true`' })
      const given = input.stdin ?? input.pty
      // Skip empty input, which would close stdin.
      if (given?.length) await channel.call('input', { tag, bytes: given })
    },
  ),
  'POST /process.Process/CloseStdin': unary(selected, async (call, { process }) => {
    const { channel, tag } = await use(call, process.pid)
    await channel.call('input', { tag, bytes: Buffer.alloc(0) })
  }),
  'POST /process.Process/Update': unary(selected.extend({ pty }), async (call, given) => {
    const { channel, tag } = await use(call, given.process.pid)
    await channel.call('resize', { tag, ...sizeOf(given.pty) })
  }),
  'POST /process.Process/SendSignal': unary(
    selected.extend({ signal: z.enum(['SIGNAL_SIGKILL', 'SIGNAL_SIGTERM']) }),
    async (call, { process, signal }) => {
      const { channel, tag } = await use(call, process.pid)
      if (signal === 'SIGNAL_SIGTERM') await channel.call('signal', { tag, signal: constants.signals.SIGTERM })
      else await call.sandbox.withLock('changes', (locked) => killStep(locked, String(tag)))
    },
  ),
}

async function start(call: InnerCall, { process, pty, stdin }: z.output<typeof starting>, send: Send): Promise<void> {
  const { sandbox, identity, request, launch, daemon } = call
  const streams = pty
    ? ({ stdin: 'terminal', stdout: 'terminal', stderr: 'terminal', terminal: { ...sizeOf(pty), raw: true } } as const)
    : ({ ...DETACHED.streams, stdin: stdin ? 'pipe' : 'none' } as const)
  const { step, pid, workingCopy, problem, result } = await launch(sandbox, identity, {
    command: [process.cmd, ...process.args],
    env: { E2B_SANDBOX: 'true', E2B_SANDBOX_ID: sandbox.name, ...process.envs },
    cwd: pathIn(sandbox, process.cwd ?? ''),
    streams,
    detached: true,
    paced: true,
    // Programs written for E2B start a server in the background, and let the command around it time out.
    sparesChildren: true,
    timeoutSeconds: seconds.safeParse(Number(request.headers['connect-timeout-ms']) / 1000).data,
  })
  result.then(daemon.afterWork, daemon.afterWork)
  if (pid === undefined) throw new PawlError('invalid', problem ?? 'the command did not start')
  const known = tableOf(workingCopy)
  const started = {
    pid,
    step,
    isTerminal: pty !== undefined,
    hasNoInput: streams.stdin === 'none',
    sent: 0,
    envs: process.envs,
  }
  known.set(pid, started)
  const ended = [...known.values()].filter((each) => !workingCopy.steps.runs.has(each.step))
  for (const each of ended.slice(0, -UNHEARD_KEPT)) known.delete(each.pid)
  await follow(call, workingCopy, started, send)
}

async function follow({ sandbox, gone }: InnerCall, workingCopy: WorkingCopy, known: Known, send: Send): Promise<void> {
  const { pid, step, isTerminal } = known
  const sendData = (stream: string, data: Buffer): Promise<void> =>
    send({ event: { data: { [isTerminal ? 'pty' : stream]: data.toString('base64') } } })
  const release = (): void => void workingCopy.channel.tell('detach', { tag: step })
  gone.addEventListener('abort', release)
  try {
    await send({ event: { start: { pid } } })
    for await (const event of followOutput(sandbox, step, known.sent, gone, true)) {
      if (gone.aborted) return
      if (event.type === 'gap')
        await sendData('stderr', Buffer.from(`[pawl: ${event.to - event.from} bytes of output are no longer held]\n`))
      if (event.type === 'output') {
        known.sent = Math.max(known.sent, event.offset + event.bytes.length)
        await sendData(event.stream, Buffer.from(event.bytes))
      }
      if (event.type !== 'exit') continue
      const { exitCode = -1 } = event
      if (exitCode !== 0) await checkNotKilled(sandbox)
      const status = `exit status ${exitCode}`
      await send({ event: { end: { exitCode, exited: true, status, error: exitCode === 0 ? undefined : status } } })
      tableOf(workingCopy).delete(pid)
    }
  } finally {
    gone.removeEventListener('abort', release)
    if (gone.aborted) release()
  }
}

/** Lists the sandbox's running commands. `known` also has those that ended while no client listened. */
async function survey({
  sandbox,
}: InnerCall): Promise<{ workingCopy?: WorkingCopy; known: Map<number, Known>; running: Known[] }> {
  if (!sandbox.workingCopy?.channel.isOpen) await sandbox.lockAndCapture()
  const { workingCopy, log } = sandbox
  if (!workingCopy) return { known: new Map(), running: [] }
  const known = tableOf(workingCopy)
  const running = (await workingCopy.channel.call('runs', {})).flatMap(({ tag: step, pid, ending, size }) => {
    if (ending || pid === undefined || log.started(step)?.kind !== 'run') return []
    if (known.get(pid)?.step !== step) known.set(pid, { pid, step, isTerminal: size !== undefined, sent: 0 })
    return known.get(pid) ?? []
  })
  return { workingCopy, known, running }
}

/** Finds a running command and thaws the sandbox, for a call that needs the process to be awake. */
async function use(
  call: InnerCall,
  pid: number,
): Promise<{ channel: WorkingCopy['channel']; tag: number; hasNoInput?: boolean }> {
  const { workingCopy, running } = await survey(call)
  const found = running.find((each) => each.pid === pid)
  if (!workingCopy || !found) throw noSuchProcess(pid)
  await call.sandbox.withLock('none', (locked) => thaw(locked))
  return { channel: workingCopy.channel, tag: found.step, hasNoInput: found.hasNoInput }
}

function tableOf(workingCopy: WorkingCopy): Map<number, Known> {
  const table = knownIn.get(workingCopy) ?? new Map<number, Known>()
  knownIn.set(workingCopy, table)
  return table
}

function sizeOf({ size }: z.output<typeof pty>): { rows: number; columns: number } {
  return { rows: size?.rows || 24, columns: Math.max(2, size?.cols || 80) }
}

function noSuchProcess(pid: number): PawlError {
  return new PawlError('not-found', `no command has the pid ${pid}`)
}
