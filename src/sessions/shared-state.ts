// Sessions of one agent that overlap in a workspace share its state file, as they would on the host. The later one must
// get what the host has changed there, and the earlier one must keep what it has changed itself.

import { readFileSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import { copyIn, readOwnCopy } from '../access/index.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { child, native } from '../model/paths.ts'
import { replaceFile } from '../sources/index.ts'
import { sha256 } from '../tree/content.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'
import { mayShare, realPathOf } from './host-files.ts'
import { type Places, parseObject } from './profiles/profile.ts'

/** Remembers the state that a session gets from the host, and merges it into the workspace's if `isInUse`. */
export async function shareState(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  { state }: Places,
  copies: ReturnType<Places['copies']>,
  isInUse: boolean,
): Promise<void> {
  const host = parseObject(copies.find(([path]) => path === state)?.[1]?.toString())
  if (!state || !host) return
  const path = realPathOf(state)
  const baseFile = child(workspace.directory, `merge-base-${sha256(path).slice(0, 16)}.json`)
  if (isInUse) {
    const own = mayShare(workspace, path) ? parseObject(readOwnCopy(workspace, path)?.toString()) : undefined
    if (!own) return
    const base = parseObject(tolerate(VANISHED, () => readFileSync(native(baseFile), 'utf8')))
    // Without a base nothing tells who changed a value, so the sides swap and the running session keeps its own.
    const merged = base ? mergeValues(base, own, host) : mergeValues(undefined, host, own)
    if (!isDeepStrictEqual(merged, own))
      await copyIn(workingCopy, path, Buffer.from(JSON.stringify(merged, undefined, 2)))
  }
  replaceFile(baseFile, JSON.stringify(digestsOf(host)), 0o600)
}

/** Replaces each value with its digest. The merge base is kept on disk for the next daemon, and must hold no secret. */
function digestsOf(value: unknown): unknown {
  if (!isObject(value)) return value === undefined ? undefined : sha256(JSON.stringify(value))
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, digestsOf(each)]))
}

/** A three-way merge of JSON values, with the base as digests. Where both sides have changed one value, the host's wins. */
function mergeValues(base: unknown, own: unknown, host: unknown): unknown {
  if (isDeepStrictEqual(base, digestsOf(host))) return own
  if (!isObject(own) || !isObject(host)) return host
  const before = isObject(base) ? base : {}
  return Object.fromEntries(
    Object.keys({ ...own, ...host })
      .map((key) => [key, mergeValues(before[key], own[key], host[key])])
      .filter(([, value]) => value !== undefined),
  )
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}
