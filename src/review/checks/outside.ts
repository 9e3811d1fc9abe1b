// A check's inputs outside the project. There a workspace sees the host's files, with its own pending changes on top.
import { readdirSync } from 'node:fs'
import { absenceIn, gateAt, gatesOf } from '../../access/index.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, child, isWithin, native } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { pathOf } from '../../tree/layout.ts'
import { type Key, same } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { signatureIn, signatureOnHost, UNSEEN } from './signatures.ts'

/** Directories of which a workspace has its own, rather than the host's. */
export const NOT_THE_HOSTS = ['/proc', '/sys', '/dev', '/run']

export function isPending({ state: { base, head } }: Workspace, key: Key): boolean {
  const [old, now] = [base.at(key), head.at(key)]
  return !same(old, now) && (old?.type !== 'dir' || now?.type !== 'dir')
}

/** Whether the workspace sees the host's own file at this key, with no pending change on top. */
export function isHosts(workspace: Workspace, key: Key): boolean {
  return workspace.seesHost && !isPending(workspace, key)
}

export function isVisible(workspace: Workspace, key: Key): boolean {
  const path = pathOf(workspace.layout, key)
  return !NOT_THE_HOSTS.some((own) => isWithin(path, own)) && !isClosed(gateAt(gatesOf(workspace), path)?.rule)
}

export function signatureOutside(workspace: Workspace, key: Key): string {
  const { layout, state, seesHost, image } = workspace
  if (isPending(workspace, key)) return signatureIn(layout, state.head, key)
  return seesHost ? signatureOnHost(pathOf(layout, key)) : `as in ${image?.id ?? 'the system'}`
}

/** Returns the sorted names in a directory outside the project. An image never changes, so its names are left out. */
export function namesOutside(workspace: Workspace, key: Key): BytePath[] {
  const { layout, state, seesHost } = workspace
  const path = pathOf(layout, key)
  const isAbsent = absenceIn(workspace)
  const onHost = (seesHost && tolerate(UNSEEN, () => readdirSync(native(path), 'latin1'))) || []
  const names = new Set(onHost.filter((name) => !isAbsent(child(path, name))))
  for (const name of [state.base, state.head].flatMap((tree) => [...tree.subtree(key).entries.keys()])) {
    if (!isPending(workspace, child(key, name))) continue
    if (state.head.at(child(key, name))) names.add(name)
    else if (!names.delete(name) && !seesHost) names.add(`no/${name}`)
  }
  return [...names].sort()
}
