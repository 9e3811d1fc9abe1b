// Keeps a step's placeholders working after its daemon has gone. Its lease is stored encrypted, and the key is only in
// the step's environment, which the supervisor holds.

import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import {
  Authority,
  type GivenSecret,
  type Issued,
  isPlaceholderOfSecret,
  type Lease,
  type SavedAuthority,
} from '../../egress/index.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { child, native, toText } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { logError, logged, loggedUnlessGone } from '../../store/index.ts'
import { sha256 } from '../../tree/content.ts'
import type { Origin, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { decrypt, encrypt, newKey } from './one-time-keys.ts'
import { originOf } from './origin.ts'
import { projectLogins } from './project-logins.ts'

const VARIABLE = 'PAWL_LEASE_SECRET'
const DIRECTORY = 'leases'
/** Ends the name of a lease whose `revoke` commands have run, although its step lives on in a hibernated guest. */
const REVOKED = '.revoked'

interface Kept {
  /** The environment on the host, which names the proxy and the certificates, and which `revoke` runs in. */
  host: Env
  issued: Issued[]
  given: GivenSecret[]
  authority: SavedAuthority
}

const recoveries = new WeakMap<WorkingCopy, Promise<void>>()

/** Stores a lease under a new key, and puts that key into `env`. */
export function keepLease(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  lease: Lease,
  host: Env,
  env: Record<string, string>,
): void {
  const key = newKey()
  env[VARIABLE] = key
  workspace.redactor.learn([key])
  // The project's logins have functions that restrict them, so they are read from their files again instead.
  const given = lease.given.filter(({ admits }) => !admits)
  const kept: Kept = { host, issued: lease.issued, given, authority: lease.authority.saved }
  removeAtEnd(workingCopy, lease, fileOf(workspace, key))
  try {
    mkdirSync(native(child(workspace.directory, DIRECTORY)), { recursive: true, mode: 0o700 })
    writeFileSync(fileOf(workspace, key), encrypt(key, kept), { mode: 0o600 })
  } catch (error) {
    // A full disk must not stop the command that would free it.
    logError('could not store a lease', error, workspace)
  }
}

/** Deletes the stored leases, because a new supervisor has no process that holds a key. */
export function forgetLeases({ directory }: Workspace, workingCopy: WorkingCopy): void {
  recoveries.set(workingCopy, Promise.resolve())
  rmSync(native(child(directory, DIRECTORY)), { recursive: true, force: true })
}

/** Takes over the leases of the steps that an earlier daemon started. It does so once for each working copy. */
export function recoverLeases(workspace: Workspace, workingCopy: WorkingCopy): Promise<void> {
  const recovery =
    recoveries.get(workingCopy) ??
    recoverAll(workspace, workingCopy).catch(logged('could not recover the leases', workspace))
  recoveries.set(workingCopy, recovery)
  return recovery
}

async function recoverAll(workspace: Workspace, workingCopy: WorkingCopy): Promise<void> {
  const { log, secrets, policy, workingState, directory } = workspace
  const { steps } = workingCopy
  if (policy.secrets.length === 0 && !policy.storedSecrets && !existsSync(native(child(directory, DIRECTORY)))) return
  // This teaches the redactor their values.
  await secrets.readable()
  // A parent comes before its children, and they share its origin.
  for (const tag of workingState.open.toSorted((a, b) => a - b)) {
    if (steps.origins.has(tag)) continue
    const { parent = 0, kind } = log.started(tag) ?? {}
    const origin =
      steps.origins.get(parent) ??
      (kind === 'run'
        ? await recover(workspace, workingCopy, tag).catch(loggedUnlessGone('could not recover the secrets of a step'))
        : undefined)
    if (origin) steps.noteOrigin(tag, origin)
  }
  for (const [call, run] of steps.callers) {
    const origin = steps.origins.get(run)
    if (origin && !steps.origins.has(call)) steps.noteOrigin(call, origin)
  }
}

async function recover(workspace: Workspace, workingCopy: WorkingCopy, tag: Tag): Promise<Origin> {
  const { policy, project, secrets } = workspace
  const { env = [] } = await workingCopy.channel.call('output', { tag, withEnv: true })
  const variables = env.map((each) => toText(each).split(/=(.*)/s) as [string, string])
  const known = Object.fromEntries(variables.filter(([, value]) => isPlaceholderOfSecret(value)))
  const key = variables.find(([name]) => name === VARIABLE)?.[1] ?? ''
  const kept = readKept(fileOf(workspace, key), key)
  const origin: Origin = { ...originOf(workspace, workingCopy, tag), placeholders: known }
  if (!kept && Object.keys(known).length === 0) return { ...origin, predatesSecrets: true }

  // A copy of a virtual machine has no stored lease, so its values are obtained anew, and so are revoked ones.
  if (kept) origin.env = { ...kept.host, SSH_AUTH_SOCK: undefined }
  const recovered = kept?.issued ?? []
  const wanted = policy.secrets.filter(({ name }) => known[name] && !recovered.some((each) => each.name === name))
  const given = [...(kept?.given ?? []), ...projectLogins(workspace, workingCopy, origin)]
  const lease = await secrets.lease(wanted, project.hostDirectory, kept?.host ?? origin.env, {
    given,
    recovered,
    known,
  })
  workspace.pendingNotices.push(...lease.notices)
  if (kept) {
    origin.lease = lease
    lease.authority = new Authority(kept.authority)
    removeAtEnd(workingCopy, lease, fileOf(workspace, key))
  }
  void workingCopy.channel.tell('wait', { tag }).then(async () => workspace.pendingNotices.push(...(await lease.end())))
  return origin
}

function readKept(file: string, key: string): Kept | undefined {
  const read = (name: string): string | undefined => tolerate(VANISHED, () => readFileSync(name, 'latin1'))
  const whole = read(file)
  const encrypted = whole || read(file + REVOKED)
  if (!encrypted) return undefined
  const kept = decrypt<Kept>(key, encrypted)
  return whole ? kept : { ...kept, issued: kept.issued.filter(({ revoke }) => !revoke) }
}

/** A lease that ends after its supervisor has gone may belong to a hibernated guest, so its file stays. */
function removeAtEnd({ channel }: WorkingCopy, lease: Lease, file: string): void {
  lease.onEnd = () => {
    try {
      if (!channel.isOpen) tolerate(VANISHED, () => renameSync(file, file + REVOKED))
      else for (const name of [file, file + REVOKED]) rmSync(name, { force: true })
    } catch (error) {
      logError('could not remove a lease', error)
    }
  }
}

function fileOf({ directory }: Workspace, key: string): string {
  return toText(child(child(directory, DIRECTORY), sha256(key)))
}
