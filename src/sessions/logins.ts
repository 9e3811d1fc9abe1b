// Sets up an agent's private files at the start of its session, and leaves no secret in them at its end.

import { existsSync, fstatSync, statSync } from 'node:fs'
import {
  blank,
  copyIn,
  copyLoginsToHost,
  erase,
  hidesHost,
  learnFile,
  noteKeys,
  OWNER_ONLY,
  privateFilesOf,
  readHost,
  readOwnCopy,
  UNREADABLE,
  useOwnCopy,
} from '../access/index.ts'
import { tryDecodeText } from '../model/encoding.ts'
import { tolerate } from '../model/errors.ts'
import { native, readable } from '../model/paths.ts'
import { withoutCredentials } from '../policy/settings-files.ts'
import type { Notice } from '../protocol/api.ts'
import { replaceFile } from '../sources/index.ts'
import { keyOf } from '../tree/layout.ts'
import type { Locked, PrivateFile, WorkingCopy, Workspace } from '../workspace/index.ts'
import { mayShare, realPathOf } from './host-files.ts'
import { type Places, parseObject } from './profiles/profile.ts'
import { liveSessions, type Session, sessionsOf } from './records.ts'

/**
 * Gives the workspace its own versions of the agent's private files. Call only while no other session of that agent
 * runs there.
 */
export async function prepareFiles(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  { settings }: Places,
  files: PrivateFile[],
): Promise<void> {
  for (const { path } of files) learnFile(workspace.redactor, path)
  for (const { path, source } of files) if (source) await copyIn(workingCopy, path, Buffer.alloc(0))
  await followHost(workspace, workingCopy, files)
  for (const path of settings.map(realPathOf)) {
    const isPrivate = files.some((file) => file.path === path)
    // A file that was private in an earlier session is in no checkpoint, and must not stay as that session left it.
    const isStale = workspace.workingState.unkept?.includes(keyOf(workspace.layout, path)) && hidesHost(workspace, path)
    const text = (isPrivate || isStale) && mayShare(workspace, path) ? readHost(path)?.toString('latin1') : undefined
    if (text === undefined) continue
    const shown = workspace.policy.record === 'all' ? withoutCredentials(text, path) : text
    await copyIn(workingCopy, path, Buffer.from(shown, 'latin1'))
  }
}

/**
 * Makes each login file exist in the workspace exactly when it exists on the host, because an agent checks for its
 * login before opening it.
 */
export async function followHost(workspace: Workspace, workingCopy: WorkingCopy, files: PrivateFile[]): Promise<void> {
  for (const { path, isLogin, writtenOver } of files) {
    if (!isLogin || writtenOver !== undefined) continue
    const onHost = tolerate(UNREADABLE, () => statSync(native(path)))
    const inside = useOwnCopy(workspace, path, (fd) => fstatSync(fd))
    const size = workspace.policy.record === 'all' ? 0 : onHost?.size
    if (!onHost && inside) await erase(workingCopy, path)
    else if (onHost && (inside?.mtimeMs !== onHost.mtimeMs || inside.size !== size)) await blank(workspace, path)
  }
}

/** After a session has ended, gives the host any new login, and removes the secrets from the workspace's copies. */
export async function returnLogins(workspace: Locked, { id, step }: Session): Promise<Notice[]> {
  await copyLoginsToHost(workspace, step).finally(() => noteKeys(workspace, step, undefined))
  for (const session of sessionsOf(workspace).filter((each) => each.id === id)) {
    await cleanFiles(workspace, session)
    carryAccount(workspace, session)
  }
  return privateFilesOf(workspace, step)
    .filter(({ isFiltered }) => isFiltered)
    .map(({ path }) => ({
      code: 'left-out',
      message: `the session changed more than keys and tokens in ${readable(path)}, and pawl dropped that part`,
      hint: 'if you meant to log out, or your login does not work, do that outside pawl',
    }))
}

/** Removes the secrets from a session's private files, because any command can open them once it has ended. */
async function cleanFiles(workspace: Workspace, { id, privateFiles = [] }: Session): Promise<void> {
  const { workingCopy } = workspace
  const inUse = liveSessions(workspace).flatMap((other) => (other.id !== id && other.privateFiles) || [])
  for (const { path, isLogin } of privateFiles) {
    const text = readOwnCopy(workspace, path)?.toString('latin1')
    if (!text || !workingCopy?.channel.isOpen || inUse.some((file) => file.path === path)) continue
    await copyIn(workingCopy, path, Buffer.from(isLogin ? '' : withoutCredentials(text, path), 'latin1'))
  }
}

/**
 * After a login, copies only the account's fields to the host, since the rest of that file can name programs to run.
 */
function carryAccount(workspace: Workspace, { account, privateFiles = [] }: Session): void {
  if (!account || !privateFiles.some(({ isRenewed }) => isRenewed) || !mayShare(workspace, account.path)) return
  const { path, fields } = account
  const given = parseObject(readOwnCopy(workspace, path)?.toString())
  const bytes = existsSync(native(path)) ? readHost(path) : Buffer.from('{}')
  const host = given && bytes && parseObject(tryDecodeText(bytes))
  if (!given || !host) return
  const differing = fields.filter((name) => name in given && JSON.stringify(given[name]) !== JSON.stringify(host[name]))
  const merged = { ...host, ...Object.fromEntries(differing.map((name) => [name, given[name]])) }
  if (differing.length > 0) replaceFile(path, JSON.stringify(merged, undefined, 2), OWNER_ONLY)
}
