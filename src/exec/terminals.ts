// Named terminals. Each is a step whose terminal lives in the supervisor, so it runs on with no client attached.

import { only } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { beyondLimit, TERMINALS } from '../model/limits.ts'
import { checkName } from '../model/names.ts'
import { abridge, count } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import type { Screen, TerminalInfo } from '../protocol/live.ts'
import type { RunRequest, TerminalSize } from '../protocol/run.ts'
import { captureChanges, killSteps, thaw } from '../runtime/index.ts'
import type { Caller, Locked, WorkingCopy, Workspace } from '../workspace/index.ts'
import type { Launcher } from './run.ts'

/** The terminal type that the supervisor emulates. */
const TERM = 'xterm-256color'
const OWN_SHELL = [
  'sh',
  '-c',
  'for shell in "$SHELL" bash sh; do command -v "$shell" > /dev/null && exec "$shell"; done',
]

export interface TerminalRequest
  extends Partial<TerminalSize>,
    Pick<RunRequest, 'cwd' | 'env' | 'pass' | 'umask' | 'bare'> {
  name: string
  command?: string[] | undefined
}

/** Opens a named terminal, taking the workspace's lock. A name can be reused once its terminal's command has ended. */
export function openTerminal(
  workspace: Workspace,
  caller: Caller,
  { name, command = OWN_SHELL, rows = 24, columns = 80, ...request }: TerminalRequest,
  launch: Launcher,
): Promise<TerminalInfo & { notices: Notice[] }> {
  checkName('terminal', name)
  return workspace.naming.run(async () => {
    await workspace.withLock('none', (locked) => makeRoom(locked, name))
    const terminal = { rows, columns, raw: true }
    const streams = { stdin: 'terminal', stdout: 'terminal', stderr: 'terminal', terminal } as const
    const job = { ...request, command, streams, detached: true, terminal: name, overrides: { TERM } }
    const { step, notices, workingCopy, problem } = await launch(workspace, caller, job)
    if (problem) {
      await workingCopy.channel.call('close', { tag: step })
      throw new PawlError('invalid', problem)
    }
    return { name, step, command, rows, columns, clients: 0, notices }
  })
}

export async function listTerminals(workspace: Locked): Promise<TerminalInfo[]> {
  await reconnectIfNeeded(workspace)
  const { workingCopy, log } = workspace
  const rows = (await workingCopy?.channel.call('runs', {})) ?? []
  return rows
    .sort((a, b) => a.tag - b.tag)
    .flatMap(({ tag, terminal: name, size, ending }) => {
      if (!name || !size) return []
      const command = only(log.ofStep(tag), 'started')[0]?.command ?? []
      return {
        name,
        step: tag,
        command,
        ...size,
        clients: workingCopy?.steps.viewers.get(tag) ?? 0,
        exitCode: ending?.code,
      }
    })
}

export async function findTerminal(
  workspace: Locked,
  name: string,
): Promise<TerminalInfo & { workingCopy: WorkingCopy }> {
  const all = await listTerminals(workspace)
  const { workingCopy, subject } = workspace
  const found = all.find((terminal) => terminal.name === name)
  if (found && workingCopy) return { ...found, workingCopy }
  const others = all.length > 0 ? `it has ${abridge(all.map((terminal) => terminal.name))}; ` : ''
  throw new PawlError('not-found', `the workspace has no terminal named ${JSON.stringify(name)}`, {
    hint: prose`${others}open one with ${cliIn(subject)`term open NAME`}`,
  })
}

export async function readScreen(workspace: Locked, name: string): Promise<Screen> {
  const { workingCopy, step } = await findTerminal(workspace, name)
  const screen = await workingCopy.channel.call('screen', { tag: step })
  if (!screen) throw new PawlError('not-found', `the terminal ${name} was closed`)
  return screen
}

/** Finds a running terminal to type into or resize, and thaws the workspace. */
export async function useTerminal(
  workspace: Locked,
  name: string,
): Promise<{ workingCopy: WorkingCopy; step: number }> {
  const { workingCopy, step, exitCode } = await findTerminal(workspace, name)
  if (exitCode !== undefined) {
    throw new PawlError('refused', `the command of terminal ${name} has exited with ${exitCode}`, {
      hint: prose`see its last screen with ${cliIn(workspace.subject)`term screen ${name}`}, or open it again`,
    })
  }
  await thaw(workspace)
  return { workingCopy, step }
}

export async function closeTerminal(workspace: Locked, name: string): Promise<void> {
  const { workingCopy, step } = await findTerminal(workspace, name)
  await killSteps(workspace, [step])
  await workingCopy.channel.call('close', { tag: step })
}

async function makeRoom(workspace: Locked, name: string): Promise<void> {
  const all = await listTerminals(workspace)
  const namesake = all.find((terminal) => terminal.name === name)
  if (namesake && namesake.exitCode === undefined) {
    throw new PawlError('conflict', `the terminal ${name} is open already`, {
      hint: prose`join it with ${cliIn(workspace.subject)`term attach ${name}`}, or end it with ${cliIn(workspace.subject)`term close ${name}`}`,
    })
  }
  if (!namesake && all.length < TERMINALS) return
  const ended = namesake ?? all.find(({ exitCode }) => exitCode !== undefined)
  if (!ended)
    throw beyondLimit(
      `a workspace can have ${count(TERMINALS, 'terminal')}`,
      prose`end one with ${cli`term close NAME`}`,
    )
  await workspace.workingCopy?.channel.call('close', { tag: ended.step })
}

/**
 * Reconnects to the supervisor if need be. It captures nothing when connected, so that reading a screen stays cheap.
 */
async function reconnectIfNeeded(workspace: Locked): Promise<void> {
  if (!workspace.workingCopy?.channel.isOpen) await captureChanges(workspace)
}
