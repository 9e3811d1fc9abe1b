// Learns which secret values a workspace's output may hold, and stores that output without them.
import { closeSync, constants, fstatSync, openSync, readdirSync } from 'node:fs'
import { type Ended, type Redactor, toAsciicast } from '../evidence/index.ts'
import { readFully } from '../linux/editor.ts'
import { errnoOf } from '../model/errors.ts'
import { type BytePath, child, native, toText } from '../model/paths.ts'
import { isClosed } from '../model/rules.ts'
import { KiB, shellWord } from '../model/units.ts'
import { secretsAmong, secretsInFile } from '../policy/environment.ts'
import { DEFAULT, ruleAt } from '../policy/paths.ts'
import type { Output, Tag } from '../protocol/supervisor.ts'
import type { Resolved } from '../sources/index.ts'
import { logFault } from '../store/index.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'
import { recoverLeases } from './environment/kept-leases.ts'
import { resolvedFor } from './gates.ts'

const LARGEST_FILE = 64 * KiB
const MOST_IN_DIRECTORY = 20

const opened = new WeakMap<Resolved, BytePath[]>()

/**
 * Returns a command's output so far, redacted. `withTape` adds its terminal's recording. `late` asks for the output
 * that its children printed after it ended.
 */
export async function outputOf(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  tag: Tag,
  { withTape = false, late = false } = {},
): Promise<Omit<Output, 'tape' | 'env'> & { recording?: ReturnType<typeof toAsciicast> | undefined }> {
  await recoverLeases(workspace, workingCopy)
  const withEnv = !workingCopy.steps.origins.get(tag)?.inside
  const {
    bytes,
    total,
    cut,
    tape,
    env = [],
  } = await workingCopy.channel.call('output', { tag, withTape, withEnv, late })
  if (total === 0) return { bytes, total, cut }
  const redactor = redactorOf(workspace)
  redactor.learn(secretsAmong(env.map((each) => toText(each).split(/=(.*)/s) as [string, string])))
  const { at = '', command = [] } = (tape && workspace.log.started(tag)) || {}
  const kept = (total - cut) / 2
  return {
    bytes: redactor.bytes(bytes, cut > 0 ? [kept, bytes.length - kept] : []),
    total,
    cut,
    recording: tape && toAsciicast(tape, { at, title: command.map(shellWord).join(' '), redactor }),
  }
}

export function storeOutput(
  { store }: Workspace,
  { bytes, total, cut, recording }: Awaited<ReturnType<typeof outputOf>>,
): Pick<Ended, 'output' | 'recording'> {
  return {
    output: total > 0 ? { record: store.writeRecord(bytes), bytes: total, cut } : undefined,
    recording: recording && { record: store.writeRecord(recording.cast), seconds: recording.seconds },
  }
}

/**
 * Returns the workspace's redactor, after teaching it the credential files that a rule has opened. It must not learn
 * closed files, because redacting a value would confirm a command's guess of it.
 */
export function redactorOf(workspace: Workspace): Redactor {
  if (workspace.project.source.hostAccess)
    for (const path of openedCredentials(workspace)) learnFile(workspace.redactor, path)
  return workspace.redactor
}

/** Teaches the redactor the secrets in a file or, for a directory, in the files directly inside it. */
export function learnFile(redactor: Redactor, path: BytePath, isInDirectory = false): void {
  let fd: number | undefined
  try {
    fd = openSync(native(path), constants.O_RDONLY | constants.O_NONBLOCK)
    const stats = fstatSync(fd)
    if (stats.isFile() && stats.size <= LARGEST_FILE)
      redactor.learn(secretsInFile(readFully(fd, Buffer.allocUnsafe(stats.size), 0).toString()))
    const names = stats.isDirectory() && !isInDirectory ? readdirSync(native(path), 'latin1') : []
    for (const name of names.slice(0, MOST_IN_DIRECTORY)) learnFile(redactor, child(path, name), true)
  } catch (error) {
    // What the daemon cannot read, the workspace cannot either.
    if (!errnoOf(error)) throw error
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

function openedCredentials(workspace: Workspace): BytePath[] {
  let resolved: Resolved
  try {
    resolved = resolvedFor(workspace)
  } catch (error) {
    logFault('could not work out what to redact', error, workspace)
    // Rules that cannot be worked out must not keep a step from being stored.
    return []
  }
  const { rules, found } = resolved
  const isOpened = (path: BytePath): boolean =>
    !isClosed(ruleAt(rules, path)?.rule) &&
    isClosed(
      ruleAt(
        rules.filter(({ source }) => source === DEFAULT),
        path,
      )?.rule,
    )
  const paths = opened.get(resolved) ?? found.filter(isOpened)
  opened.set(resolved, paths)
  return paths
}
