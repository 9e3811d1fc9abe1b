// Handles access to folders of the home directory, with one question for a whole folder. The answer `once` shows the
// folder until the step that asked has ended.

import { raiseGatesQuietly, ruleFor, subjectOf } from '../../access/index.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import type { Verdict } from '../../model/rules.ts'
import type { FileAccess, FolderLookup, Grant } from '../../protocol/supervisor.ts'
import type { StoredRule } from '../../sources/index.ts'
import type { Locked, Questions, WorkingCopy, Workspace } from '../../workspace/index.ts'

/** For each step, the folders that were refused to it, so that the user is not asked about them again. */
const refused = new WeakMap<WorkingCopy, Map<number, Set<BytePath>>>()

/** Returns the home folder to ask about for this access, or undefined if a rule or another default decides it. */
export function folderOf(workspace: Workspace, { path, to }: FileAccess | FolderLookup): BytePath | undefined {
  const rule = to === undefined ? ruleFor(workspace, path) : undefined
  return rule?.tier === 'fallback' && rule.rule === 'ask' ? rule.pattern.prefix : undefined
}

/**
 * Asks whether a step may read a folder. If it may, the folder's gate is removed, so the waiting call simply goes
 * ahead.
 */
export async function decideFolder(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  questions: Questions,
  { op, tag, exe, folder }: (FileAccess | FolderLookup) & { folder: BytePath },
  signal: AbortSignal,
): Promise<Grant> {
  const bySteps = refused.get(workingCopy) ?? new Map<number, Set<BytePath>>()
  refused.set(workingCopy, bySteps)
  // `look` only foretells an access, and its call goes on whatever the answer, so ask only if somebody is there.
  if (bySteps.get(tag)?.has(folder) || (op === 'look' && !questions.isAttended(workspace))) return null
  const verdict = (): Verdict => {
    const { rule = 'allow' } = ruleFor(workspace, folder) ?? {}
    return rule === 'ask' ? 'ask' : rule === 'deny' || rule === 'hide' ? 'deny' : 'allow'
  }
  const accessRequest = { step: tag, op: 'read' as const, paths: [folder], exe: readable(exe) }
  if (!(await questions.ask(workspace, { accessRequest, burst: folder, verdict, signal }))) {
    for (const step of bySteps.keys())
      if (!workingCopy.steps.origins.has(step) && !workingCopy.steps.callers.has(step)) bySteps.delete(step)
    if (!signal.aborted && questions.isAttended(workspace))
      bySteps.set(tag, (bySteps.get(tag) ?? new Set()).add(folder))
    return null
  }
  await workspace.withLock('none', async () => {
    if (verdict() === 'ask') allowDuringStep(workspace, folder, tag)
    await raiseGatesQuietly(workspace, workingCopy)
  })
  return { from: 'workspace' }
}

/** Closes the folders that were opened for one step, once that step has ended. */
export async function takeBackFolders(workspace: Locked): Promise<void> {
  const { id, workingCopy, project, workingState } = workspace
  const hasEnded = ({ workspace: owner, lent }: StoredRule): boolean =>
    owner === id && typeof lent === 'number' && !workingState.open.includes(lent)
  const { rulebook } = project
  if (!rulebook.rules.some(hasEnded)) return
  rulebook.update({ rules: rulebook.rules.filter((rule) => !hasEnded(rule)) })
  if (workingCopy?.channel.isOpen) await raiseGatesQuietly(workspace, workingCopy)
}

function allowDuringStep({ id, project: { rulebook } }: Workspace, folder: BytePath, step: number): void {
  const subject = subjectOf(rulebook.places, folder)
  const rule: StoredRule = {
    kind: 'path',
    subject,
    rule: 'allow',
    source: `an answer, for step ${step}`,
    workspace: id,
    lent: step,
  }
  rulebook.update({ rules: [rule, ...rulebook.rules] })
}
