// The files that only an agent's own processes can open: its logins, and its settings where those hold secrets.
//
// The workspace has a copy of each without the secrets, and the tracer hands the agent the host's file instead. A mount
// over the copy would not do, because an agent refuses to renew a login that looks read-only.
//
// A refresh token works only once. So the agent always reads the host's login, and what it writes goes to the host and
// leaves an empty file behind. No workspace keeps a login that could go stale, or come back with an undo.

import { existsSync, mkdirSync, statSync } from 'node:fs'
import type { GivenSecret, Renewal } from '../../egress/index.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, native, parentOf, toBytes } from '../../model/paths.ts'
import { secretsInFile } from '../../policy/environment.ts'
import type { FileAccess, Grant } from '../../protocol/supervisor.ts'
import { replaceFile } from '../../sources/index.ts'
import { sha256 } from '../../tree/content.ts'
import {
  type Locked,
  type PrivateFile,
  type SessionRecord,
  updateSettings,
  type Workspace,
} from '../../workspace/index.ts'
import { learnFile } from '../redaction.ts'
import { copyIn, OWNER_ONLY, readHost, readOwnCopy, UNREADABLE } from './own-copy.ts'
import { plainLogin } from './plain-logins.ts'

/** The start of the `source` of a rule that was added only for the length of a session. */
export const SESSION_RULE_SOURCE = 'the login and history of'
/** When a session replaces a login, the old one is kept on the host with this suffix. */
const PREVIOUS = '.before-pawl'
/** Gemini CLI's encrypted store. All other logins are JSON. */
const ENCRYPTED = /^[\da-f]+:[\da-f]+:[\da-f]+$/
const DONE: Grant = { from: 'host', isDone: true }
const MOST_SERVED = 32

/** The logins that agents have read lately, so that a token which the host has replaced since can be recognised. */
const served = new Set<string>()
/**
 * Each session's API keys, by its step. Kept here because its lease has ended by the time its last login is collected.
 */
const keys = new WeakMap<Workspace, Map<number, GivenSecret[]>>()

/** Records the real values of a session's placeholders. An undefined `given` forgets them. */
export function noteKeys(workspace: Workspace, step: number, given: GivenSecret[] | undefined): void {
  const known = keys.get(workspace) ?? new Map<number, GivenSecret[]>()
  keys.set(workspace, known)
  if (given) known.set(step, given)
  else known.delete(step)
}

/** Decides an access by an agent's own process to one of its private files. Returns undefined for any other access. */
export async function decidePrivate(
  workspace: Workspace,
  { tag, op, path, to, isAgents }: FileAccess,
): Promise<Grant | undefined> {
  const target = to ?? path
  const find = (): PrivateFile | undefined =>
    privateFilesOf(workspace, tag).find((each) => target.startsWith(each.path))
  const file = isAgents ? find() : undefined
  if (!file) return undefined
  // The target is a temporary file beside the private one, which the agent is about to rename into place.
  if (file.path !== target) return to === undefined ? { from: 'workspace' } : null
  if (op === 'attr') return DONE
  if (op === 'read') {
    if (file.isLogin && file.writtenOver !== undefined)
      await workspace.withLock('none', (locked) => copyLoginsToHost(locked, tag))
    if (find()?.writtenOver !== undefined && !file.isLogin) return { from: 'workspace' }
    learnFile(workspace.redactor, file.source ?? file.path)
    if (file.isLogin) remember(readHost(file.path))
    return { from: 'host', source: file.source }
  }
  if (file.source) return null
  // Logging out in a workspace does not log the user out.
  if (op === 'delete') return DONE
  return workspace.withLock('none', async (): Promise<Grant> => {
    if (!file.isLogin || to === undefined) {
      update(workspace, tag, file.path, { writtenOver: digestOnHost(file.path) })
      return { from: 'workspace' }
    }
    const login = readOwnCopy(workspace, path)
    if (!login || !isWhole(login)) return null
    giveToHost(workspace, tag, file.path, login)
    await blank(workspace, file.path)
    return DONE
  })
}

/** Copies to the host each login that the agent has finished writing in place. */
export async function copyLoginsToHost(workspace: Locked, step: number): Promise<void> {
  for (const { path, isLogin, writtenOver } of privateFilesOf(workspace, step)) {
    const login = isLogin && writtenOver !== undefined ? readOwnCopy(workspace, path) : undefined
    if (!login || !isWhole(login)) continue
    // If the host's login has changed too, the host's wins.
    if (digestOnHost(path) === writtenOver) giveToHost(workspace, step, path, login)
    else update(workspace, step, path, { writtenOver: undefined })
    await blank(workspace, path)
  }
}

/**
 * Puts an empty file in the workspace in place of a login, for the agent to find and open. If reads are not traced, the
 * tracer cannot swap in the host's file, so the copy gets the real login.
 */
export async function blank({ workingCopy, workingState }: Workspace, path: BytePath): Promise<void> {
  const content = workingState.disk?.world.recordReads ? undefined : readHost(path)
  // The copy gets the host's modification time, by which an agent tells that the login has changed.
  const mtime = tolerate(UNREADABLE, () => statSync(native(path), { bigint: true }).mtimeNs.toString())
  if (workingCopy?.channel.isOpen) await copyIn(workingCopy, path, content ?? Buffer.alloc(0), mtime)
}

export function privateFilesOf({ agentState }: Workspace, step: number): PrivateFile[] {
  return Object.values(agentState.sessions ?? {}).find((session) => session.step === step)?.privateFiles ?? []
}

export function isPrivate({ agentState }: Workspace, path: BytePath): boolean {
  const files = Object.values(agentState.sessions ?? {}).flatMap(({ privateFiles = [] }) => privateFiles)
  return files.some((file) => path.startsWith(file.path))
}

export function renewalOf({ renewal, privateFiles = [] }: SessionRecord): Renewal | undefined {
  const isOnHost = (token: string): boolean => privateFiles.some(({ path }) => readHost(path)?.includes(token))
  const wasServed = (token: string): boolean => [...served].some((login) => login.includes(token))
  return renewal && { ...renewal, isReplaced: (token) => wasServed(token) && !isOnHost(token) }
}

function giveToHost(workspace: Workspace, step: number, path: BytePath, written: Buffer): void {
  const file = privateFilesOf(workspace, step).find((each) => each.path === path)
  const previous = readHost(path)
  const wanted = withRealKeys(written, keys.get(workspace)?.get(step) ?? [])
  const login = file?.format && plainLogin(file.format, wanted, previous)
  if (login !== wanted) update(workspace, step, path, { writtenOver: undefined, isFiltered: true })
  if (!login) return
  if (!existsSync(native(parentOf(path)))) mkdirSync(native(parentOf(path)), { recursive: true, mode: 0o700 })
  // A parallel session that got the same tokens writes them again with another time, which needs no backup.
  const secrets = secretsInFile(previous?.toString() ?? '')
  const isSame = secrets.length > 0 && secrets.every((secret) => login.includes(secret))
  if (previous && !file.isRenewed && !isSame) replaceFile(path + PREVIOUS, previous, OWNER_ONLY)
  replaceFile(path, login, OWNER_ONLY)
  learnFile(workspace.redactor, path)
  remember(login)
  update(workspace, step, path, { writtenOver: undefined, isRenewed: true })
}

/**
 * Replaces the placeholders in a login with their real values. An agent may save the key from its environment as its
 * login, and a placeholder would be useless on the host.
 */
function withRealKeys(login: Buffer, given: GivenSecret[]): Buffer {
  const restore = (text: string, { placeholder, value }: GivenSecret): string =>
    text.replaceAll(placeholder, () => toBytes(JSON.stringify(value).slice(1, -1)))
  return Buffer.from(given.reduce(restore, login.toString('latin1')), 'latin1')
}

function update(workspace: Workspace, step: number, path: BytePath, changes: Partial<PrivateFile>): void {
  const change = (file: PrivateFile): PrivateFile => (file.path === path ? { ...file, ...changes } : file)
  const sessions = Object.entries(workspace.agentState.sessions ?? {}).map(([id, session]) => [
    id,
    session.step === step ? { ...session, privateFiles: session.privateFiles?.map(change) } : session,
  ])
  updateSettings(workspace, { agentState: { sessions: Object.fromEntries(sessions) } })
}

function remember(login: Buffer | undefined): void {
  if (login) served.add(login.toString())
  for (const oldest of served) if (served.size > MOST_SERVED) served.delete(oldest)
}

function digestOnHost(path: BytePath): string {
  return sha256(readHost(path) ?? '')
}

function isWhole(login: Buffer): boolean {
  try {
    return ENCRYPTED.test(login.toString()) || JSON.parse(login.toString()) instanceof Object
  } catch {
    return false
  }
}
