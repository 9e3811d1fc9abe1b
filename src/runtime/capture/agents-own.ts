// Gives a step to what an agent's own processes write in the project outside its tool calls, as a hook's formatter or a
// rewind does. As part of the session's step, it could be undone only with the whole session.

import { differVisibly } from '../../evidence/index.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { graft } from '../../tree/draft.ts'
import { isOutside, OUTSIDE } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Transaction, Workspace } from '../../workspace/index.ts'

/** If `tag` is a session that has had a prompt, logs the project's part of the change to `head`, and returns its step. */
export function recordAgentsOwn(
  workspace: Workspace,
  transaction: Transaction,
  { tag, head, shared }: { tag: Tag; head: Tree; shared: Key[] | undefined },
): number | undefined {
  const record = Object.values(workspace.agentState.sessions ?? {}).find(({ step }) => step === tag)
  if (!record?.turns) return undefined
  const before = transaction.state.head
  const inProject = graft(head, before, [OUTSIDE])
  if (!differVisibly(workspace, before, inProject)) return undefined
  const { actor = 'unknown', session, unattended } = workspace.log.started(tag) ?? {}
  const caller = record.isIdle ? { actor, trigger: 'idle' } : { actor: 'agent', trigger: 'hook' }
  const step = transaction.start('activity', { ...caller, session, unattended }, { parent: tag })
  transaction.change(step, { head: inProject }, { shared: shared?.filter((key) => !isOutside(key)) })
  transaction.end(step)
  return step
}
