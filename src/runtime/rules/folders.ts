// A folder of the home directory is one question. The answer `once` shows it until the step that asked has ended.

import { raiseGatesQuietly, ruleFor, subjectOf } from '../../access/index.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import type { Verdict } from '../../model/rules.ts'
import type { FileAccess, Foreseen, Grant } from '../../protocol/supervisor.ts'
import type { StoredRule } from '../../sources/index.ts'
import type { Locked, Machine, Questions, Workspace } from '../../workspace/index.ts'

/** For each step, the folders that were refused to it. It is not asked about those again. */
const refused = new WeakMap<Machine, Map<number, Set<BytePath>>>()

/** The folder that asks for an access, unless a rule or another default decides it. */
export function folderOf(workspace: Workspace, { path, to }: FileAccess | Foreseen): BytePath | undefined {
  const rule = to === undefined ? ruleFor(workspace, path) : undefined
  return rule?.tier === 'fallback' && rule.rule === 'ask' ? rule.pattern.prefix : undefined
}

/** With a grant, the folder's gate is gone, so the call simply goes ahead. */
export async function decideFolder(
  workspace: Workspace,
  machine: Machine,
  questions: Questions,
  { op, tag, exe, folder }: (FileAccess | Foreseen) & { folder: BytePath },
  signal: AbortSignal,
): Promise<Grant> {
  const bySteps = refused.get(machine) ?? new Map<number, Set<BytePath>>()
  refused.set(machine, bySteps)
  // A look comes before any access, and is worth a question only to someone who is there.
  if (bySteps.get(tag)?.has(folder) || (op === 'look' && !questions.isAttended(workspace))) return null
  const verdict = (): Verdict => {
    const { rule = 'allow' } = ruleFor(workspace, folder) ?? {}
    return rule === 'ask' ? 'ask' : rule === 'deny' || rule === 'hide' ? 'deny' : 'allow'
  }
  const accessRequest = { step: tag, op: 'read' as const, paths: [folder], exe: readable(exe) }
  if (!(await questions.ask(workspace, { accessRequest, burst: folder, verdict, signal }))) {
    for (const step of bySteps.keys())
      if (!machine.origins.has(step) && !machine.callers.has(step)) bySteps.delete(step)
    if (!signal.aborted && questions.isAttended(workspace))
      bySteps.set(tag, (bySteps.get(tag) ?? new Set()).add(folder))
    return null
  }
  await workspace.withLock(async () => {
    if (verdict() === 'ask') lend(workspace, folder, tag)
    await raiseGatesQuietly(workspace, machine)
  })
  return { from: 'workspace' }
}

/** Closes the folders again whose steps have ended. */
export async function takeBackFolders(workspace: Locked): Promise<void> {
  const { id, machine, project, settings } = workspace
  const hasEnded = ({ workspace: owner, lent }: StoredRule): boolean =>
    owner === id && typeof lent === 'number' && !settings.open.includes(lent)
  const { rulebook } = project
  if (!rulebook.rules.some(hasEnded)) return
  rulebook.update({ rules: rulebook.rules.filter((rule) => !hasEnded(rule)) })
  if (machine?.channel.isOpen) await raiseGatesQuietly(workspace, machine)
}

function lend({ id, project: { rulebook } }: Workspace, folder: BytePath, step: number): void {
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
