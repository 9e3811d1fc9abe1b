// Starts a workspace's supervisor, and finds it again.

import { spawn } from 'node:child_process'
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { constants } from 'node:os'
import { join } from 'node:path'
import type { Duplex } from 'node:stream'
import { commandOf, descendantsOf, signalIf, statusOf, untilEnded } from '../../linux/processes.ts'
import { peerOf } from '../../linux/sockets.ts'
import { PawlError } from '../../model/errors.ts'
import { type BytePath, toBytes, toText } from '../../model/paths.ts'
import { programPath } from '../../model/programs.ts'
import { connectTo } from '../../protocol/home.ts'
import type { MountPlan, Startup } from '../../protocol/supervisor.ts'
import { explainFailure, PERMITTED_UNSHARE } from './diagnose.ts'
import { gatherFacts } from './facts.ts'
import { isPrivileged } from './world.ts'

export function findSupervisor(directory: BytePath): Promise<Socket | undefined> {
  return connectTo(socketIn(directory))
}

/** Refuses, with the cause and its remedy, where the machine cannot protect a workspace. */
export async function startSupervisor(home: string, directory: BytePath, plan: MountPlan): Promise<Duplex> {
  const startup = await launch(directory, plan)
  const stream = startup.ready ? await findSupervisor(directory) : undefined
  if (stream) return stream
  if (!startup.ready && ['ENOSPC', 'EDQUOT'].includes(startup.errno ?? '')) {
    throw Object.assign(new Error(startup.message), { code: startup.errno })
  }
  const { detail, remedy } = explainFailure(gatherFacts(home), startup.ready ? 'the supervisor ended' : startup.message)
  throw new PawlError('unsupported', `cannot protect a workspace here: ${detail}`, { hint: remedy })
}

/** The kernel accepts a connection for one that hangs, and says who it is. */
export async function killSupervisor(directory: BytePath): Promise<void> {
  const socket = await findSupervisor(directory)
  if (!socket) return
  const pid = peerOf(socket)
  const family = descendantsOf(pid)
  const isSupervisor = (process: string): boolean => commandOf(process).includes(toBytes(socketIn(directory)))
  const isItsChild = (process: string): boolean => statusOf(process)?.parent === pid && isSupervisor(`/proc/${pid}`)
  // The first process of its namespace takes the rest with it, but does not end by itself if it was stopped too.
  for (const member of family) signalIf(`/proc/${member}`, constants.signals.SIGKILL, isItsChild)
  signalIf(`/proc/${pid}`, constants.signals.SIGKILL, isSupervisor)
  socket.destroy()
  await untilEnded([pid, ...family])
}

function socketIn(directory: BytePath): string {
  return join(toText(directory), 'supervisor.sock')
}

function launch(directory: BytePath, plan: MountPlan): Promise<Startup> {
  const [planFile, logFile] = [join(toText(directory), 'plan.json'), join(toText(directory), 'supervisor.log')]
  writeFileSync(planFile, JSON.stringify(plan))
  const node = [process.execPath, programPath('supervisor'), socketIn(directory), planFile]
  // Node has threads, and a process with threads cannot make a user namespace.
  const unshare = [existsSync(PERMITTED_UNSHARE) ? PERMITTED_UNSHARE : 'unshare', '--net']
  const [program = '', ...args] = [
    ...unshare,
    ...(isPrivileged() ? [] : ['--map-current-user', '--keep-caps']),
    ...node,
  ]
  const log = openSync(logFile, 'w')
  const child = spawn(program, args, {
    cwd: '/',
    detached: true,
    stdio: ['ignore', 'pipe', log],
    // None of the caller's secrets is to be near a workspace.
    env: { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
  })
  closeSync(log)
  child.unref()
  return new Promise((resolve) => {
    child.stdout?.once('data', (line: Buffer) => {
      resolve(JSON.parse(line.toString()) as Startup)
      child.stdout?.destroy()
    })
    child.once('error', (error) => resolve({ ready: false, message: error.message }))
    child.once('close', () => {
      const said = existsSync(logFile) ? readFileSync(logFile, 'utf8').trim().split('\n')[0] : ''
      resolve({ ready: false, message: said || 'the supervisor ended' })
    })
  })
}
