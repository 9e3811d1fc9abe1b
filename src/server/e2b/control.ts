// E2B's calls that make, find and end sandboxes and snapshots. Their API key is a pawl token.

import { z } from 'zod'
import {
  checkMayChange,
  checkMayMakeSandboxes,
  checkOwns,
  describedFor,
  describeSnapshot,
  flag,
  inWords,
  labels,
  listSnapshots,
  mayErase,
  noSuchSnapshot,
  owns,
  pageOf,
  parse,
  reaches,
  sandboxFilter,
  seconds,
  secretFor,
  templateUser,
  text,
  variables,
} from '../../api/index.ts'
import { ensureReady, stopWorkspace, withWatchdog } from '../../exec/index.ts'
import { fork, type WorkspaceOptions } from '../../history/index.ts'
import { extendForks, pauseOrStop, removeWorkspace } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isCustomer } from '../../model/names.ts'
import { findTemplate, removeTemplate } from '../../templates/index.ts'
import { updateSettings, type Workspace } from '../../workspace/index.ts'
import { deriverOf } from '../signing.ts'
import { BUILD_ROUTES } from './builds/routes.ts'
import { type ControlRoute, checkKnown, type E2bCall } from './call.ts'
import { keepSampling, metrics } from './metrics.ts'
import { egressOf, networkOptions, updateNetwork } from './network.ts'
import {
  allSandboxes,
  describeSandbox,
  isPaused,
  liveFor,
  newSandboxId,
  openSandbox,
  type Sandbox,
  summaryOf,
  USUAL_SECONDS,
} from './sandboxes.ts'
import { allSnapshots, BASE_TEMPLATE, instantiate, snapshotOf, snapshotsCalled, takeSnapshot } from './templates.ts'

const MOST_FORKS = 20

/** A timeout in seconds. 0 becomes a millisecond, because a time to live of 0 would mean no limit. */
const lifetime = seconds.or(z.literal(0).transform(() => 0.001))
const creation = z.looseObject({
  templateID: text.default(BASE_TEMPLATE),
  timeout: seconds.default(USUAL_SECONDS),
  metadata: labels.optional(),
  envVars: variables.optional(),
  allow_internet_access: flag,
  autoPause: flag,
  autoPauseMemory: flag,
  autoResume: z.object({ enabled: flag }).optional(),
  network: networkOptions.prefault({}),
  secure: flag,
})

export const CONTROL_ROUTES: ControlRoute[] = [
  ...BUILD_ROUTES,
  // SDKs before 2.51 make and connect to sandboxes without `/v2`.
  { at: 'POST /sandboxes', needs: 'agent', status: 201, handle: create },
  { at: 'POST /sandboxes/:id/connect', needs: 'agent', disk: 'frees', handle: connect },
  { at: 'POST /v2/sandboxes', needs: 'agent', status: 201, handle: create },
  { at: 'GET /v2/sandboxes', needs: 'viewer', handle: list },
  {
    at: 'GET /sandboxes/:id',
    needs: 'viewer',
    handle: (call, id) => describedFor(call.request, describeSandbox(openSandbox(call, id))),
  },
  { at: 'GET /sandboxes/:id/metrics', needs: 'viewer', handle: metrics },
  { at: 'DELETE /sandboxes/:id', needs: 'agent', handle: (call, id) => remove(call, openSandbox(call, id)) },
  { at: 'POST /v2/sandboxes/:id/connect', needs: 'agent', disk: 'frees', handle: connect },
  {
    at: 'POST /sandboxes/:id/timeout',
    needs: 'agent',
    disk: 'none',
    handle(call, id, body) {
      const sandbox = openSandbox(call, id)
      checkOwns(call.identity, sandbox)
      if (isPaused(sandbox)) throw new PawlError('conflict', 'the sandbox is paused', { hint: 'connect to it first' })
      return liveFor(call, sandbox, parse(z.object({ timeout: lifetime }), body).timeout)
    },
  },
  {
    at: 'POST /sandboxes/:id/pause',
    needs: 'agent',
    disk: 'frees',
    async handle(call, id, body) {
      const sandbox = openSandbox(call, id)
      const { memory } = parse(z.object({ memory: flag }), body)
      checkOwns(call.identity, sandbox)
      const before = sandbox.ownership.expiresAt
      await sandbox.withLock('none', (locked) => {
        if (isPaused(locked)) throw new PawlError('conflict', 'the sandbox is paused already')
        return pauseOrStop(locked, memory === false ? 'stop' : 'pause')
      })
      await extendForks(call.registry, sandbox, before)
    },
  },
  { at: 'PUT /sandboxes/:id/network', needs: 'agent', disk: 'none', handle: updateNetwork },
  { at: 'POST /sandboxes/:id/fork', needs: 'agent', status: 201, handle: forkSandbox },
  {
    at: 'POST /sandboxes/:id/snapshots',
    needs: 'agent',
    status: 201,
    async handle(call, id, body) {
      const { name } = parse(
        z.object({ name: text.regex(/^[\w.-]{1,128}$/, 'takes letters, digits, `.`, `_` and `-`').optional() }),
        body,
      )
      return describeSnapshot(snapshotOf(await takeSnapshot(call, openSandbox(call, id), name)))
    },
  },
  {
    at: 'GET /snapshots',
    needs: 'viewer',
    handle: (call) => listSnapshots(call, allSnapshots(call).map(snapshotOf)),
  },
  {
    at: 'DELETE /templates/:id',
    needs: 'agent',
    async handle(call, id) {
      const doomed = snapshotsCalled(call, id)
      const user = templateUser(call.identity)
      if (doomed.length === 0 && (await findTemplate(call.registry, user, id)))
        return removeTemplate(call.registry, user, id, (each) => checkMayChange(call.identity, each))
      if (doomed.length === 0) throw noSuchSnapshot(id)
      for (const each of doomed) checkOwns(call.identity, each)
      for (const each of doomed) await remove(call, each)
    },
  },
]

async function create(call: E2bCall, _id: string, body: unknown): Promise<object> {
  const { identity } = call
  const given = parse(creation, body)
  const { templateID: template, timeout, network } = given
  checkKnown(given, creation)
  checkKnown(network, networkOptions, 'network.')
  checkMayMakeSandboxes(identity)
  const egress = egressOf(network, given.allow_internet_access)
  const isPrivate = network.allowPublicTraffic === false
  const workspaceOptions: WorkspaceOptions = {
    labels: given.metadata,
    env: given.envVars,
    owners: identity.marks,
    ttlSeconds: timeout,
    // With no lists of its own, a sandbox has those of its snapshot.
    egress: egress.allow.length + egress.deny.length > 0 ? egress : undefined,
    onExpiry: given.autoPause ? (given.autoPauseMemory === false ? 'stop' : 'pause') : undefined,
    sandbox: {
      template,
      timeoutSeconds: timeout,
      tokens: [],
      autoResume: given.autoResume?.enabled,
      isPrivate,
      maskRequestHost: network.maskRequestHost,
      httpsPorts: network.httpsPorts,
    },
  }
  return start(call, (await instantiate(call, template, newSandboxId(isPrivate), workspaceOptions)) as Sandbox)
}

async function forkSandbox(call: E2bCall, id: string, body: unknown): Promise<object[]> {
  const { registry, identity } = call
  const asked = z.object({ timeout: seconds.default(USUAL_SECONDS), count: z.int().min(1).max(MOST_FORKS).default(1) })
  const { timeout, count } = parse(asked, body)
  const parent = openSandbox(call, id)
  const { sandbox, onExpiry } = parent.ownership
  const options = {
    names: Array.from({ length: count }, () => newSandboxId(sandbox.isPrivate)),
    owners: identity.marks,
    ttlSeconds: timeout,
    onExpiry,
    sandbox: { ...sandbox, timeoutSeconds: timeout, tokens: [] },
  }
  const forks = (await parent.withLock('none', (locked) => fork(registry, locked, identity, options))) as Sandbox[]
  const results: object[] = []
  for (const each of forks)
    results.push(
      await start(call, each).then(
        (started) => ({ sandbox: started }),
        (error: PawlError) => ({ error: { code: error.status ?? 500, message: inWords(error) } }),
      ),
    )
  return results
}

/** Starts a new sandbox, and removes it if that fails, because the SDK has no way to show a notice. */
async function start(call: E2bCall, sandbox: Sandbox): Promise<object> {
  call.daemon.expiryChanged()
  try {
    // A fork whose memory could not be resumed has no machine, and its first pending notice says why.
    const [failure] = sandbox.workingCopy ? [] : sandbox.pendingNotices
    if (failure) throw new PawlError('io', failure.message)
    await ensureReady(sandbox, call.identity)
    if (call.gone.aborted) throw new PawlError('aborted', 'the client left')
    await liveFor(call, sandbox, sandbox.ownership.sandbox.timeoutSeconds)
    const admitted = await admit(call, sandbox)
    await call.registry.replication.pushed()
    return admitted
  } catch (error) {
    if (!sandbox.removed) await remove(call, sandbox)
    throw error
  }
}

async function connect(call: E2bCall, id: string, body: unknown): Promise<object> {
  const sandbox = openSandbox(call, id)
  const { timeout = USUAL_SECONDS, memory } = parse(z.object({ timeout: lifetime.optional(), memory: flag }), body)
  const isOwner = owns(call.identity, sandbox)
  if (memory === false && isPaused(sandbox)) await stopWorkspace(sandbox)
  await ensureReady(sandbox, call.identity)
  // A caller who does not own the sandbox cannot extend its deadline. If they resume it, it pauses again on expiry.
  if (!isOwner && isPaused(sandbox))
    await sandbox.withLock('none', () =>
      updateSettings(sandbox, { ownership: { onExpiry: sandbox.ownership.onExpiry ?? 'pause' } }),
    )
  const endsSooner = Date.parse(sandbox.ownership.expiresAt ?? '') < Date.now() + timeout * 1000
  if (isPaused(sandbox) || (isOwner && endsSooner)) await liveFor(call, sandbox, timeout)
  return admit(call, sandbox)
}

async function admit({ identity, tokens, request }: E2bCall, sandbox: Sandbox): Promise<object> {
  const token = identity.token?.id ?? 0
  await sandbox.withLock('none', async () => {
    const admitted = sandbox.ownership.sandbox.tokens
    if (admitted.includes(token)) return
    const valid = await tokens.validAmong(admitted)
    updateSettings(sandbox, { ownership: { sandbox: { ...sandbox.ownership.sandbox, tokens: [...valid, token] } } })
  })
  keepSampling(sandbox)
  const derive = deriverOf(sandbox.store.catalog)
  return {
    ...describedFor(request, describeSandbox(sandbox)),
    envdAccessToken: secretFor(derive, sandbox.name, 'access', token),
    trafficAccessToken: sandbox.ownership.sandbox.isPrivate
      ? secretFor(derive, sandbox.name, 'traffic', token)
      : undefined,
  }
}

/** Removes a sandbox or snapshot. E2B's protocol cannot undo that, so the files are not kept. */
async function remove({ registry, identity }: E2bCall, workspace: Workspace): Promise<void> {
  checkOwns(identity, workspace)
  const keep = isCustomer(workspace.tenant) && mayErase(identity) ? 'nothing' : 'evidence'
  await withWatchdog(
    workspace,
    workspace.withLock('none', (locked) => removeWorkspace(registry, locked, { force: true, keep })),
  )
}

function list(call: E2bCall): object[] {
  const { registry, identity, query, request } = call
  const isWanted = sandboxFilter(query)
  const found = allSandboxes(registry, identity.tenant).filter(
    (each) => reaches(identity, each) && isWanted(summaryOf(each)),
  )
  return pageOf(call, found).map((each) => describedFor(request, describeSandbox(each)))
}
