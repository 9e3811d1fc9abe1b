// Adapts the rules for a virtual machine, which has none of the host's files and gets a closed one only when allowed.
import { closeSync, fstatSync } from 'node:fs'
import type { Instance } from '../engines/index.ts'
import { Beneath } from '../linux/beneath.ts'
import { openFile, readFully } from '../linux/editor.ts'
import { tolerate } from '../model/errors.ts'
import { cli, type Hint, prose } from '../model/hints.ts'
import { LENT_BYTES } from '../model/limits.ts'
import { CLOSED } from '../model/metadata.ts'
import { type BytePath, below, isWithin } from '../model/paths.ts'
import type { Gate } from '../model/rules.ts'
import { formatBytes } from '../model/units.ts'
import { DEFAULT } from '../policy/paths.ts'
import { GUEST_NAME } from '../protocol/guest.ts'
import { NAME_SERVER } from '../protocol/home.ts'
import type { Resolved } from '../sources/index.ts'
import { placeholder } from '../store/index.ts'
import { walk } from '../tree/diff.ts'
import { Draft } from '../tree/draft.ts'
import type { Layout } from '../tree/layout.ts'
import type { Entry, Key, Tree } from '../tree/tree.ts'

const NETWORK_FILES: Gate[] = [
  { path: '/etc/resolv.conf', rule: 'read-only', standIn: `nameserver ${NAME_SERVER}\n` },
  { path: '/etc/hosts', rule: 'read-only', standIn: `127.0.0.1 localhost\n127.0.0.1 ${GUEST_NAME}\n` },
]
const memos = new WeakMap<Resolved, Resolved>()

/**
 * Converts the host's rules for a guest. Outside the project the defaults have nothing to guard, and a rule that a user
 * wrote refers to the path in the image.
 */
export function forGuest(onHost: Resolved, { zones }: Layout): Resolved {
  const known = memos.get(onHost)
  if (known) return known
  const isInside = (path: BytePath): boolean => zones.some((zone) => isWithin(path, zone.path))
  const rules = onHost.rules.filter(({ source, pattern }) => source !== DEFAULT || isInside(pattern.prefix))
  const named = rules.flatMap(({ pattern: { prefix, rest } }) => (rest.length > 0 || isInside(prefix) ? [] : prefix))
  const found = [...onHost.found.filter(isInside), ...named]
  const resolved = {
    rules,
    found,
    links: new Set([...onHost.links].filter(isInside)),
    standIns: NETWORK_FILES,
    redacted: [],
  }
  memos.set(onHost, resolved)
  return resolved
}

/**
 * Returns the host's tree with a placeholder for each closed file at or below `roots`. The tree may have the file's
 * content, because the rules of other workspaces may open it.
 */
export function concealed(host: Tree, roots: Key[], isShut: (key: Key) => boolean): Tree {
  const draft = new Draft(host)
  for (const root of roots) {
    const entries: [Key, Entry | undefined][] = [[root, host.at(root)], ...walk(host.subtree(root), root)]
    for (const [key, entry] of entries)
      if (entry?.type === 'file' && entry.stamp !== CLOSED && isShut(key))
        draft.set(key, placeholder({ type: 'file', mode: 0, mtime: '0', size: 0, stamp: CLOSED }))
  }
  return draft.finish()
}

/** Sends the guest the host's file for a read that was approved. Returns the reason if it cannot. */
export async function sendApprovedFile(
  send: NonNullable<Instance['sendFile']>,
  path: BytePath,
): Promise<Hint | undefined> {
  const fd = tolerate(['EACCES'], () => Beneath.with('/', (host) => openFile(host, below(path, '/'))))
  if (fd === undefined) return 'it cannot be read on the host'
  try {
    const { size, mode } = fstatSync(fd)
    if (size > LENT_BYTES)
      return prose`it is larger than ${formatBytes(LENT_BYTES)}, so only ${cli`rule allow`} can bring it in`
    await send({ path, mode: mode & 0o777, bytes: readFully(fd, Buffer.allocUnsafe(size), 0) })
    return undefined
  } finally {
    closeSync(fd)
  }
}
