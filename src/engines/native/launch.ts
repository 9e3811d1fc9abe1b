// Starts a workspace's supervisor, and finds it again.

import type { Socket } from 'node:net'
import { constants } from 'node:os'
import { join } from 'node:path'
import { hasUserAttributes } from '../../linux/attributes.ts'
import { commandOf, descendantsOf, signalIf, statusOf, untilEnded } from '../../linux/processes/processes.ts'
import { peerOf } from '../../linux/sockets.ts'
import { PawlError } from '../../model/errors.ts'
import { type BytePath, toText } from '../../model/paths.ts'
import { connectTo } from '../../protocol/home.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { exhaustedNamespace } from './confinement.ts'
import { explainFailure, type Facts } from './diagnose.ts'
import { gatherFacts } from './facts.ts'
import { SupervisorPool, startAfresh } from './supervisor-pool.ts'

const supervisorPool = new SupervisorPool()

export function findSupervisor(directory: BytePath): Promise<Socket | undefined> {
  return connectTo(socketIn(directory))
}

/** Starts a supervisor's process ahead of time, for a daemon that is sure to need one. */
export function startSpareSupervisor(home: string): void {
  supervisorPool.startSpare(home)
}

/** Starts a supervisor and connects to it. Throws, with the cause and a remedy, if the machine cannot run one. */
export async function startSupervisor(
  home: string,
  directory: BytePath,
  plan: MountPlan,
  { isTrial = false } = {},
): Promise<Socket> {
  // An overlay would mount all the same, and then fail to delete directories.
  if (!hasUserAttributes(directory)) throw cannotProtect(gatherFacts(home), 'no extended attributes')
  const assignment = { directory: toText(directory), socket: socketIn(directory), plan }
  const startup = await (isTrial ? startAfresh(home, assignment) : supervisorPool.start(home, assignment))
  const stream = startup.ready ? await findSupervisor(directory) : undefined
  if (stream) return stream
  const facts = gatherFacts(home)
  if (
    !startup.ready &&
    ['ENOSPC', 'EDQUOT'].includes(startup.errno ?? '') &&
    !exhaustedNamespace(facts, startup.message)
  ) {
    throw Object.assign(new Error(startup.message), { code: startup.errno })
  }
  throw cannotProtect(facts, startup.ready ? 'the supervisor ended' : startup.message)
}

function cannotProtect(facts: Facts, failure: string): PawlError {
  const { detail, remedy } = explainFailure(facts, failure)
  return new PawlError('unsupported', `cannot protect a workspace here: ${detail}`, { hint: remedy })
}

/**
 * Kills a supervisor and its processes. This works even if it hangs, because the kernel still accepts a connection to
 * its socket and reports its pid.
 */
export async function killSupervisor(directory: BytePath): Promise<void> {
  const socket = await findSupervisor(directory)
  if (!socket) return
  const pid = peerOf(socket)
  const family = descendantsOf(pid)
  const isSupervisor = (process: string): boolean => commandOf(process).join(' ').includes(directory)
  const isItsChild = (process: string): boolean => statusOf(process)?.parent === pid && isSupervisor(`/proc/${pid}`)
  // Kill its children too. The namespace's init takes the rest with it, but does not end by itself if it is stopped.
  for (const member of family) signalIf(`/proc/${member}`, constants.signals.SIGKILL, isItsChild)
  signalIf(`/proc/${pid}`, constants.signals.SIGKILL, isSupervisor)
  socket.destroy()
  await untilEnded([pid, ...family])
}

function socketIn(directory: BytePath): string {
  return join(toText(directory), 'supervisor.sock')
}
