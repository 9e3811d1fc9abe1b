import {
  closeTerminal,
  DETACHED,
  findService,
  findTerminal,
  listTerminals,
  openTerminal,
  readScreen,
  useTerminal,
  waitForStep,
} from '../../exec/index.ts'
import { findRunningStep, listProcesses } from '../../history/index.ts'
import { killStep } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { attach } from '../attach-socket.ts'
import { checkNotPrivate, withoutPrivateArguments } from '../prompts.ts'
import { route, withLock } from '../route.ts'
import { checkMayApply, upgradeToRun } from '../run-socket.ts'
import { upgradeToSsh } from '../ssh/endpoint.ts'

export const commandRoutes = [
  route({
    at: 'GET /workspaces/:workspace/run',
    summary: 'Run a command and stay with it, in frames of pawl-run/1',
    needs: 'agent',
    handle: upgradeToRun,
  }),
  route({
    at: 'GET /workspaces/:workspace/ssh',
    summary: 'Its SSH endpoint, with `Upgrade: ssh`. The SSH client needs no key',
    needs: 'agent',
    // What is saved over SSH counts as a person's work.
    notInside: true,
    handle: upgradeToSsh,
  }),
  route({
    at: 'POST /workspaces/:workspace/steps',
    summary: 'Start a command that depends on no client',
    needs: 'agent',
    status: 202,
    async handle({ workspace, identity, daemon, launch, input: { restart, stdin, ...request } }) {
      checkMayApply(identity, request)
      const streams = { ...DETACHED.streams, stdin: stdin ? 'pipe' : 'none' } as const
      const job = { ...request, ...DETACHED, streams, restart: restart !== undefined }
      const { step, notices, problem, result } = await launch(workspace, identity, job)
      result.then(daemon.afterWork, daemon.afterWork)
      if (problem) throw new PawlError('invalid', problem)
      return { step, notices }
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/steps/:step/wait',
    summary: 'The step, once it has ended',
    needs: 'viewer',
    handle: ({ workspace, param, gone }) => waitForStep(workspace, param('step'), gone),
  }),
  route({
    at: 'GET /workspaces/:workspace/steps/:step/attach',
    summary: "A WebSocket with a command's output. A viewer cannot write to it",
    needs: 'viewer',
    handle: async (call) =>
      attach(call, await call.workspace.withLock('changes', (locked) => findRunningStep(locked, call.param('step')))),
  }),
  route({
    at: 'POST /workspaces/:workspace/steps/:step/kill',
    disk: 'frees',
    summary: "End a step's processes",
    needs: 'agent',
    handle: withLock('changes', (workspace, _caller, _input, { param }) => killStep(workspace, param('step'))),
  }),
  route({
    at: 'GET /workspaces/:workspace/processes',
    summary: 'Its processes, with the ports that they listen on',
    needs: 'viewer',
    handle: withLock('changes', async (workspace, caller) =>
      withoutPrivateArguments(workspace, caller, await listProcesses(workspace)),
    ),
  }),
  route({
    at: 'GET /workspaces/:workspace/services/:name',
    summary: "A service's latest step, through which its output can be read and followed",
    needs: 'viewer',
    handle: withLock('changes', (workspace, _caller, _input, { param }) => findService(workspace, param('name'))),
  }),
  route({
    at: 'GET /workspaces/:workspace/terminals',
    summary: 'Its terminals',
    needs: 'viewer',
    handle: withLock('none', listTerminals),
  }),
  route({
    at: 'POST /workspaces/:workspace/terminals',
    summary: 'Open a terminal, by default with a shell',
    needs: 'agent',
    status: 201,
    handle: ({ workspace, identity, input, launch }) => openTerminal(workspace, identity, input, launch),
  }),
  route({
    at: 'GET /workspaces/:workspace/terminals/:name/screen',
    summary: 'What a terminal shows',
    needs: 'viewer',
    handle: withLock('none', async (workspace, caller, _input, { param }) => {
      checkNotPrivate(workspace, caller, (await findTerminal(workspace, param('name'))).step)
      return readScreen(workspace, param('name'))
    }),
  }),
  route({
    at: 'GET /workspaces/:workspace/terminals/:name/attach',
    summary: 'A WebSocket to a terminal. A viewer cannot write to it',
    needs: 'viewer',
    handle: async (call) =>
      attach(call, (await call.workspace.withLock('none', (locked) => findTerminal(locked, call.param('name')))).step),
  }),
  route({
    at: 'POST /workspaces/:workspace/terminals/:name/input',
    summary: 'Type into a terminal',
    needs: 'agent',
    async handle({ workspace, identity, input, param }) {
      const { workingCopy, step } = await workspace.withLock('none', (locked) => useTerminal(locked, param('name')))
      checkNotPrivate(workspace, identity, step)
      // Send the input without the lock, because a program that does not read would hold the lock for ever.
      await workingCopy.channel.call('input', { tag: step, bytes: Buffer.from(input.text) })
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/terminals/:name/resize',
    summary: "Set a terminal's size",
    needs: 'agent',
    handle: withLock('none', async (workspace, _, size, { param }) => {
      const { workingCopy, step } = await useTerminal(workspace, param('name'))
      await workingCopy.channel.call('resize', { tag: step, ...size })
    }),
  }),
  route({
    at: 'DELETE /workspaces/:workspace/terminals/:name',
    summary: "End a terminal's processes, and drop its screen",
    needs: 'agent',
    handle: withLock('none', (workspace, _caller, _input, { param }) => closeTerminal(workspace, param('name'))),
  }),
]
