// Copies an agent's chat history between the host and the workspace. The history is copy-on-write like any file, but is
// in no checkpoint, so undo does not touch it. Only new files and appended lines are copied to the host, so nothing
// that runs in the workspace can destroy an earlier chat.

import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, readFileSync, statSync } from 'node:fs'
import {
  copyIn,
  erase,
  hidesHost,
  OWNER_ONLY,
  ownCopiesAt,
  readHost,
  readOwnCopy,
  UNREADABLE,
  useOwnCopy,
} from '../access/index.ts'
import { readFully } from '../linux/editor.ts'
import { tolerate } from '../model/errors.ts'
import { type BytePath, native, parentOf, readable, toBytes, toText } from '../model/paths.ts'
import { abridge, KiB } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { replaceFile } from '../sources/index.ts'
import { sha256 } from '../tree/content.ts'
import { type CopiedOut, type Locked, updateSettings, type WorkingCopy, type Workspace } from '../workspace/index.ts'
import { mayShare, realPathOf } from './host-files.ts'
import { addChats } from './profiles/opencode-database.ts'
import { filesBelow, type Places } from './profiles/profile.ts'
import { liveSessions, type Session } from './records.ts'

/** How much of a file's end is compared, to tell an append from a rewrite. */
const COMPARED = 4 * KiB
const LINES = /\.jsonl$/

/** The size and ctime of each file when `copyHistoryOut` last examined it. */
const lastStamps = new WeakMap<Workspace, Map<BytePath, string>>()

/** Resets the workspace's chat history to the host's. Call only while no other session of that agent runs there. */
export async function bringHistoryIn(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  places: Places,
  parts: ReturnType<Places['copies']>,
): Promise<void> {
  const beginnings = places.history.map(realPathOf)
  const isOwn = (path: BytePath): boolean => beginnings.some((beginning) => path.startsWith(beginning))
  const copied = Object.fromEntries(
    Object.entries(workspace.agentState.copiedOut ?? {}).filter(([path]) => !isOwn(path)),
  )
  // Keep the workspace's database while it holds chats that have not reached the host yet.
  if (places.database && workspace.agentState.owesChats) return
  for (const path of (places.rebuilt ?? []).map(realPathOf))
    if (mayShare(workspace, path)) await erase(workingCopy, path)
  const written = new Map(beginnings.flatMap((beginning) => ownCopiesAt(workspace, beginning)))
  const hidden = places.earlier.flatMap(filesBelow).filter((path) => hidesHost(workspace, realPathOf(path)))
  const read = (given: string): Buffer | undefined => readOwnCopy(workspace, realPathOf(given))
  const copies = new Map([...hidden.map((path) => [path, readHost(toBytes(path))] as const), ...parts])
  for (const [given, bytes] of copies) {
    const path = realPathOf(given)
    if (!bytes || !mayShare(workspace, path)) continue
    // Keep the mtime, because an agent treats the most recently written chat as the latest.
    const mtime = tolerate(UNREADABLE, () => statSync(given, { bigint: true }).mtimeNs.toString())
    const own = read(given)
    // An agent rewrites a JSON task or chat whole. Such an edit is not copied out, so the workspace has the only copy.
    const isEdited = BigInt(written.get(path)?.mtime ?? 0) > BigInt(mtime ?? 0) && own && isJson(path, own)
    if (!isEdited && !own?.equals(bytes)) await copyIn(workingCopy, path, bytes, mtime)
  }
  // Mark every file as copied out: the host either has it already, or has deleted it since.
  for (const [path, { size }] of beginnings.flatMap((beginning) => ownCopiesAt(workspace, beginning)))
    copied[path] = useOwnCopy(workspace, path, (fd) => markOf(fd, size)) ?? { length: 0, digest: '' }
  updateSettings(workspace, { agentState: { copiedOut: copied } })
}

export function copyHistoryOut(workspace: Locked, { history = [], guarded = [] }: Session): void {
  const stamps = lastStamps.get(workspace) ?? new Map<BytePath, string>()
  lastStamps.set(workspace, stamps)
  for (const [path, { size, ctime }] of history.flatMap((beginning) => ownCopiesAt(workspace, beginning))) {
    if (stamps.get(path) === `${size} ${ctime}` || guarded.some((each) => path.startsWith(each))) continue
    const before = workspace.agentState.copiedOut?.[path]
    const copy = LINES.test(path) ? appendLines : copyNewFile
    const after = mayShare(workspace, path) ? useOwnCopy(workspace, path, (fd) => copy(fd, path, before)) : undefined
    if (after && JSON.stringify(after) !== JSON.stringify(before))
      updateSettings(workspace, { agentState: { copiedOut: { ...workspace.agentState.copiedOut, [path]: after } } })
    stamps.set(path, `${size} ${ctime}`)
  }
}

/** Copies the rest of an ended session's chat history to the host. Returns a notice if any was rewritten. */
export async function returnHistory(workspace: Locked, session: Session): Promise<Notice[]> {
  const { history = [], database } = session
  copyHistoryOut(workspace, session)
  // Rows in the host's database are never updated, so copy none while another session may still be writing them.
  const isInUse = liveSessions(workspace).some((other) => other.database === database)
  if (database && !isInUse) {
    updateSettings(workspace, { agentState: { owesChats: true } })
    addChats(toText(database), (suffix) => readOwnCopy(workspace, database + suffix))
    updateSettings(workspace, { agentState: { owesChats: undefined } })
  }
  const rewritten = Object.entries(workspace.agentState.copiedOut ?? {}).flatMap(([path, { wasRewritten }]) =>
    wasRewritten && history.some((beginning) => path.startsWith(beginning)) ? readable(path) : [],
  )
  const message = `chat history was rewritten in the workspace, and the host keeps its own version: ${abridge(rewritten)}`
  return rewritten.length > 0 ? [{ code: 'left-out', message }] : []
}

function appendLines(fd: number, path: BytePath, known: CopiedOut | undefined): CopiedOut {
  const { size } = fstatSync(fd)
  const onHost = markOnHost(path)
  const before = known ?? onHost
  // The file was rewritten. The host keeps its version, and gets only what is appended from now on.
  if (size < before.length || markOf(fd, before.length).digest !== before.digest)
    return { ...markOf(fd, size), wasRewritten: true }
  const added = readFully(fd, Buffer.allocUnsafe(size - before.length), before.length)
  const lines = added.subarray(0, added.lastIndexOf('\n') + 1)
  if (lines.length === 0) return before
  const after = markOf(fd, before.length + lines.length)
  // Skip what the host has already: a daemon may have died after appending, but before recording that.
  const done = onHost.length <= after.length && markOf(fd, onHost.length).digest === onHost.digest ? onHost.length : 0
  mkdirSync(native(parentOf(path)), { recursive: true, mode: 0o700 })
  appendFileSync(native(path), lines.subarray(Math.max(0, done - before.length)), { mode: OWNER_ONLY })
  return { ...before, ...after }
}

/**
 * Copies a new file to the host. It is copied again only if this session made it, and it has grown or is JSON, such as
 * a task, which is rewritten whole.
 */
function copyNewFile(fd: number, path: BytePath, known: CopiedOut | undefined): CopiedOut | undefined {
  const onHost = readHost(path)
  if (onHost ? !known?.isNew || sha256(onHost) !== known.digest : known) return known
  const bytes = readFileSync(fd)
  if (onHost && !bytes.subarray(0, onHost.length).equals(onHost) && !isJson(path, bytes)) return known
  mkdirSync(native(parentOf(path)), { recursive: true, mode: 0o700 })
  replaceFile(path, bytes, OWNER_ONLY)
  return { length: bytes.length, digest: sha256(bytes), isNew: true }
}

function markOf(fd: number, length: number): CopiedOut {
  const compared = Math.min(length, COMPARED)
  return { length, digest: sha256(readFully(fd, Buffer.allocUnsafe(compared), length - compared)) }
}

function markOnHost(path: BytePath): CopiedOut {
  const fd = tolerate(UNREADABLE, () => openSync(native(path), 'r'))
  if (fd === undefined) return { length: 0, digest: sha256('') }
  try {
    return markOf(fd, fstatSync(fd).size)
  } finally {
    closeSync(fd)
  }
}

function isJson(path: BytePath, bytes: Buffer): boolean {
  try {
    return path.endsWith('.json') && JSON.parse(bytes.toString()) instanceof Object
  } catch {
    return false
  }
}
