// A workspace from a Git URL has the pawl.yaml of its last sync, so that a push changes no workspace by itself.
import { noticeOf, PawlError } from '../../model/errors.ts'
import { abridge } from '../../model/units.ts'
import type { Policy } from '../../policy/policy.ts'
import type { Notice } from '../../protocol/api.ts'
import { type Project, readStoredPolicy } from '../../sources/index.ts'
import type { Store } from '../../store/index.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Workspace } from '../../workspace/index.ts'

/** The policy that a new workspace of the project gets. It throws if a fetched pawl.yaml is invalid. */
export function policyForNew(store: Store, { source, rulebook, host, policy }: Project): Policy {
  return source.remote ? rulebook.readFetched(readStoredPolicy(store, host.subtree(PROJECT))).policy : policy
}

/** Puts the pawl.yaml of the workspace's base into force. If that is invalid, the last good one stays. */
export function adoptFetchedPolicy({ id, store, state, project: { source, rulebook } }: Workspace): Notice[] {
  if (!source.remote) return []
  try {
    const text = readStoredPolicy(store, state.base.subtree(PROJECT))
    const { ignored } = rulebook.readFetched(text)
    if (!rulebook.setFetched(id, text) || ignored.length === 0) return []
    const message = `a repository cannot allow more than the server does, so these parts of pawl.yaml are ignored: ${abridge(ignored, 10)}`
    return [{ code: 'policy-ignored', message }]
  } catch (error) {
    if (!(error instanceof PawlError && error.code === 'invalid-policy')) throw error
    return [noticeOf(error, 'the workspace keeps its earlier policy: ')]
  }
}
