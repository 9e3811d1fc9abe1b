// Sessions of one agent that overlap in a workspace share its state file, as they would on the host. The later one must
// get what the host has changed there, and the earlier one must keep what it has changed itself.

import { isDeepStrictEqual } from 'node:util'
import { copyIn, readOwnCopy } from '../access/index.ts'
import type { BytePath } from '../model/paths.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'
import { mayShare, realPathOf } from './host-files.ts'
import { type Places, parseObject } from './profiles/profile.ts'

/** What the latest session got from the host, by path. A new daemon has no merge base, so the host's values win. */
const bases = new WeakMap<Workspace, Map<BytePath, unknown>>()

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
  const known = bases.get(workspace) ?? new Map<BytePath, unknown>()
  bases.set(workspace, known)
  if (isInUse) {
    const own = mayShare(workspace, path) ? parseObject(readOwnCopy(workspace, path)?.toString()) : undefined
    if (!own) return
    const merged = mergeValues(known.get(path), own, host)
    if (!isDeepStrictEqual(merged, own))
      await copyIn(workingCopy, path, Buffer.from(JSON.stringify(merged, undefined, 2)))
  }
  known.set(path, host)
}

/** A three-way merge of JSON values. Where both sides have changed one value, the host's wins. */
function mergeValues(base: unknown, own: unknown, host: unknown): unknown {
  if (isDeepStrictEqual(base, host)) return own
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
