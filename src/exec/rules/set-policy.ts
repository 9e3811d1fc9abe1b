// Replaces the policy that a workspace was made with.

import { isDeepStrictEqual } from 'node:util'
import { cutDeniedConnections } from '../../access/index.ts'
import { noticeOf, PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import type { Policy } from '../../policy/policy.ts'
import type { Notice } from '../../protocol/api.ts'
import { enforce } from '../../runtime/index.ts'
import type { PolicyRights } from '../../sources/index.ts'
import { type Caller, type Captured, Transaction, type Workspace } from '../../workspace/index.ts'
import { provision } from '../provision.ts'
import { stopServices } from '../services.ts'

/**
 * Lays `settings`, which may be YAML, over the policy that the workspace inherits, in place of its earlier ones, and puts the result in
 * force. With `mayRetract`, the caller may also drop restrictions that the earlier settings made.
 */
export async function setPolicy(
  workspace: Workspace,
  caller: Caller,
  settings: object | string,
  rights: PolicyRights & { mayRetract: boolean },
): Promise<{ step: number; notices: Notice[] }> {
  const { step, before, notices } = await workspace.withLock('changes', async (locked) => {
    const { rulebook } = locked.project
    rulebook.reloadIfValid()
    const before = locked.policy
    const text = typeof settings === 'string' ? settings : JSON.stringify(settings, undefined, 1)
    checkChangeable(locked, rulebook.checkReplacement(locked.id, text, rights))
    const step = store(locked, caller, text, settings)
    locked.questions.reconsider()
    if (locked.workingCopy) cutDeniedConnections(locked.workingCopy)
    return { step, before, notices: await enforce(locked) }
  })
  if (workspace.condition !== 'running') return { step, notices }
  // A process gets its variables only when it starts.
  if (hasNewSecrets(before, workspace.policy)) await stopServices(workspace, () => true)
  notices.push(...(await provision(workspace, caller).catch((error) => [noticeOf(error)])))
  return { step, notices }
}

function store(workspace: Captured, caller: Caller, text: string, settings: object | string): number {
  const { rulebook } = workspace.project
  const earlier = rulebook.ownedBy(workspace.id)
  rulebook.replaceOverlay(workspace.id, text)
  try {
    const transaction = new Transaction(workspace)
    const command = ['policy', typeof settings === 'string' ? settings : JSON.stringify(settings)]
    const step = transaction.start('policy', caller, { command, policy: workspace.policy.hash })
    transaction.end(step)
    transaction.commit()
    return step
  } catch (error) {
    // No policy may be in force that the log does not show.
    rulebook.putBack(workspace.id, earlier)
    throw error
  }
}

function checkChangeable({ policy, config, subject }: Workspace, next: Policy): void {
  if (config.forAgent)
    throw new PawlError('refused', `the workspace has the rules of the agent ${config.forAgent.name}, from pawl.yaml`)
  const fixed = (['engine', 'image', 'resources'] as const).find((key) => !isDeepStrictEqual(policy[key], next[key]))
  if (fixed)
    throw new PawlError('invalid-policy', `\`${fixed}\` must stay as it was when the workspace was made`, {
      hint: prose`repeat the earlier setting, or leave it out if there was none; ${cliIn(subject)`resize`} changes resources`,
    })
}

function hasNewSecrets(before: Policy, after: Policy): boolean {
  const all = ({ secrets, storedSecrets = [] }: Policy): object[] => [...secrets, ...storedSecrets]
  return all(after).some((secret) => !all(before).some((old) => isDeepStrictEqual(old, secret)))
}
