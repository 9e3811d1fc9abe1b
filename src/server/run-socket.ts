// A request to run a command is upgraded to a channel, which carries its streams and signals.
import type { IncomingMessage } from 'node:http'
import type { Duplex } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { RUN_PROTOCOL, type RunCalls, type RunEvents } from '../protocol/api.ts'
import { Channel } from '../protocol/channel.ts'
import type { Registry } from '../workspace/registry.ts'
import { settleEnvFiles } from '../workspace/rules/answers.ts'
import { type StartedRun, startRun } from '../workspace/run.ts'
import type { Workspace } from '../workspace/workspace.ts'
import { agents, callerOf, notForAgents } from './caller.ts'
import { parse, schemas } from './schemas.ts'

/** A test suite may listen on thousands of ports in turn. */
const MOST_FORWARDS = 200
const NOTHING = Buffer.alloc(0)

export function upgradeToRun(
  registry: Registry,
  request: IncomingMessage,
  socket: Duplex,
  afterWork: () => void,
): void {
  const id = /^\/v1\/workspaces\/(\d+)\/run$/.exec(request.url ?? '')?.[1]
  if (id === undefined || request.headers.upgrade !== RUN_PROTOCOL) {
    socket.on('error', () => undefined).end('HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n')
    return
  }
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${RUN_PROTOCOL}\r\n\r\n`)

  let starting: Promise<StartedRun> | undefined
  const started = (): Promise<StartedRun> =>
    starting ?? Promise.reject(new PawlError('invalid', 'no command is running'))
  const channel: Channel<RunEvents, RunCalls> = new Channel(socket, 'the client', {
    run: async (body) => {
      if (starting) throw new PawlError('invalid', 'a connection runs one command')
      const command = parse(schemas.run, body)
      const agent = agents.get(socket)
      if (agent && (agent.workspace.id !== Number(id) || command.apply)) throw notForAgents()
      const workspace = registry.get(Number(id))
      const person = command.interactive && !agent ? attend(registry, workspace, channel) : undefined
      const start = async (): Promise<StartedRun> => {
        if (person) await settleEnvFiles(registry, workspace, command.command[0] ?? '', person.left)
        return startRun(workspace, callerOf(request), command, {
          started: (step, notices) => void channel.tell('started', { step, notices }),
          output: (stream, bytes) => channel.tell('output', { stream, bytes }),
          suspended: () => void channel.tell('suspended', {}),
          listening: (port) => person?.forward(port),
          isGone: () => !channel.isOpen,
        })
      }
      starting = start()
      const run = await starting
      // A command whose client has gone runs on, as if its input had ended.
      if (command.streams.stdin === 'pipe')
        void channel.closed.then(() => run.channel.tell('input', { tag: run.step, bytes: NOTHING }))
      run.exited.then(
        () => channel.tell('exited', {}),
        () => undefined,
      )
      return run.result.finally(afterWork)
    },
    input: async ({ bytes }) => {
      const run = await started()
      await run.channel.call('input', { tag: run.step, bytes })
    },
    closeOutput: async ({ stream }) => {
      const run = await started()
      await run.channel.call('closeOutput', { tag: run.step, stream })
    },
    resize: async (size) => {
      const run = await started()
      await run.channel.call('resize', { tag: run.step, ...parse(schemas.resize, size) })
    },
    signal: async (signal) => {
      const run = await started()
      await run.channel.call('signal', { tag: run.step, ...parse(schemas.signal, signal) })
    },
  })
}

/** For as long as a person is connected, questions go to them and their servers are forwarded. */
function attend(
  registry: Registry,
  workspace: Workspace,
  channel: Channel<RunEvents, RunCalls>,
): { left: AbortSignal; forward(port: number): void } {
  const leaving = new AbortController()
  const forwarded = new Set<number>()
  const stop = registry.questions.watch({
    sees: (each) => each === workspace,
    changed: (waiting) => void channel.tell('questions', { waiting }),
  })
  const withdraw = (): unknown => workspace.forwards.remove(({ hostPort }) => forwarded.has(hostPort))
  void channel.closed.then(() => {
    leaving.abort()
    stop()
    withdraw()
  })
  const forward = async (port: number): Promise<void> => {
    if (forwarded.size >= MOST_FORWARDS || workspace.forwards.list().some((each) => each.hostPort === port)) return
    await workspace.forwards.add(port, port)
    forwarded.add(port)
    if (leaving.signal.aborted) withdraw()
  }
  // A port that the host uses is left to it.
  return { left: leaving.signal, forward: (port) => void forward(port).catch(() => undefined) }
}
