// A sandbox is a workspace with no project, whose name is its id. A running sandbox has a time to live, and a paused
// one has none.

import { randomBytes } from 'node:crypto'
import { availableParallelism, totalmem } from 'node:os'
import {
  noSuchSandbox,
  reaches,
  type SandboxDescription,
  type SandboxSummary,
  sandboxIsPaused,
} from '../../api/index.ts'
import { sizeFor, usableWithin } from '../../engines/index.ts'
import { extendForks } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { after, MiB } from '../../model/units.ts'
import { ALL_TRAFFIC } from '../../policy/egress.ts'
import { type Registry, type SandboxRecord, updateSettings, type Workspace } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'
import type { E2bCall } from './call.ts'

/** The version of E2B's envd that pawl reports. The SDK decides by it which calls it may make. */
const ENVD_VERSION = '0.6.4'
export const USUAL_SECONDS = 300

export type Sandbox = Workspace & { ownership: { sandbox: SandboxRecord } }

/** A random id. It is part of a host name, and knowing it is enough to visit a public port. */
export function newSandboxId(isPrivate = false): string {
  return `${isPrivate ? 'p' : 's'}${randomBytes(12).toString('hex')}`
}

/** The workspaces with no project that a tenant reaches, oldest first. */
export function projectless(registry: Registry, tenant: string): Workspace[] {
  const projects = registry.projects.reachedBy(tenant).filter(({ source }) => source.directory === undefined)
  return projects.flatMap((project) => registry.all(project)).sort((a, b) => a.id - b.id)
}

export function allSandboxes(registry: Registry, tenant: string): Sandbox[] {
  return projectless(registry, tenant).filter(isSandbox)
}

export function projectlessNamed(registry: Registry, tenant: string, name: string): Workspace | undefined {
  const project = registry.projects.find({ tenant })
  return project && registry.named(project, name)
}

/** Finds a sandbox of any tenant. */
export function findSandbox(registry: Registry, id: string): Sandbox | undefined {
  return registry.table
    .idsNamed(id)
    .map((each) => registry.get(each))
    .find(isSandbox)
}

/** Finds a sandbox, or throws. A sandbox that the identity cannot reach is reported as missing. */
export function openSandbox({ registry, identity }: E2bCall, id: string): Sandbox {
  const found = findSandbox(registry, id)
  if (found && reaches(identity, found)) return found
  throw noSuchSandbox(id)
}

/** Throws E2B's error for a sandbox that ended during a call. It first waits for a removal that is under way. */
export async function checkNotKilled(sandbox: Workspace): Promise<void> {
  // Taking the lock fails once the sandbox is removed.
  await sandbox.withLock('none', () => undefined).catch(() => undefined)
  if (sandbox.removed)
    throw new PawlError(
      'unavailable',
      'The sandbox was killed or reached its end of life while the request was in flight',
    )
}

export function isPaused({ ownership }: Workspace): boolean {
  return ownership.expiresAt === undefined
}

/** Sets the sandbox's time to live, which also ends a pause. Its processes wake at the next use. */
export async function liveFor(
  { daemon, registry }: DaemonServices,
  sandbox: Workspace,
  seconds: number,
): Promise<void> {
  const before = sandbox.ownership.expiresAt
  await sandbox.withLock('none', () => updateSettings(sandbox, { ownership: { expiresAt: after(seconds) } }))
  daemon.expiryChanged()
  await extendForks(registry, sandbox, before)
}

/** Before a call into a paused sandbox or a visit to its port, resumes it if it has `autoResume`, or else throws. */
export async function ensureRunning(parts: DaemonServices, sandbox: Sandbox): Promise<void> {
  if (!isPaused(sandbox)) return
  const { autoResume, timeoutSeconds } = sandbox.ownership.sandbox
  if (!autoResume) throw sandboxIsPaused()
  await liveFor(parts, sandbox, Math.max(timeoutSeconds, USUAL_SECONDS))
}

/** E2B's protocol has no notices, so a limit that is not enforced shows as the size that the sandbox really has. */
export function machineOf({ resources, limits, image, workingState }: Workspace): { cpuCount: number; memory: number } {
  const own = workingState.limitsInstead ?? (image ? sizeFor(resources) : resources)
  const { cpus = availableParallelism(), memory = totalmem() } = image ? own : usableWithin(limits, own)
  return { cpuCount: Math.ceil(cpus), memory }
}

export function summaryOf(sandbox: Sandbox): SandboxSummary {
  const { info, ownership } = sandbox
  const state = isPaused(sandbox) ? 'paused' : 'running'
  return { templateID: ownership.sandbox.template, metadata: info.labels, state, startedAt: info.createdAt }
}

export function describeSandbox(sandbox: Sandbox): SandboxDescription {
  const { info, ownership } = sandbox
  const { autoResume = false, isPrivate, maskRequestHost, httpsPorts } = ownership.sandbox
  const { allow, deny } = sandbox.config.egress ?? {}
  const isOffline = sandbox.policy.networkDefault?.rule === 'deny' || (deny?.includes(ALL_TRAFFIC) && !allow?.length)
  const { cpuCount, memory } = machineOf(sandbox)
  return {
    sandboxID: info.name,
    ...summaryOf(sandbox),
    clientID: 'pawl',
    envdVersion: ENVD_VERSION,
    endAt: (!isPaused(sandbox) && info.expiresAt) || undefined,
    cpuCount,
    memoryMB: Math.round(memory / MiB),

    allowInternetAccess: !isOffline,
    network: { allowPublicTraffic: !isPrivate, allowOut: allow, denyOut: deny, maskRequestHost, httpsPorts },
    lifecycle: { onTimeout: ownership.onExpiry ? 'pause' : 'kill', autoResume },
  }
}

export function isSandbox(workspace: Workspace): workspace is Sandbox {
  return workspace.ownership.sandbox !== undefined
}
