// Carries out a person's answer to a question, and asks about secret files before a project's first command.

import { resolvedFor, ruleFor, subjectOf } from '../../access/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isWithin, nameOf, parentOf, readable, toBytes } from '../../model/paths.ts'
import { type Answer, isClosed, isRestricted, isSigner, SIGNERS } from '../../model/rules.ts'
import type { RuleEdit } from '../../policy/editing.ts'
import { DEFAULT } from '../../policy/paths.ts'
import type { Answered, Notice } from '../../protocol/api.ts'
import {
  type AccessRequest,
  type Caller,
  describe,
  type Registry,
  record,
  type Workspace,
} from '../../workspace/index.ts'
import { addRule, enforceEverywhere } from './verbs.ts'

const answering = new Set<number>()

export async function answerQuestion(
  registry: Registry,
  caller: Caller,
  id: number,
  answer: Answer,
  forDirectory = false,
): Promise<{ answered: Answered; notices: Notice[] }> {
  const { workspace: number, accessRequest } = registry.questions.find(id)
  const workspace = registry.get(number)
  const isLasting = answer === 'always' || answer === 'never'
  if (forDirectory && (!isLasting || !accessRequest.directory))
    throw new PawlError(
      'invalid',
      isLasting
        ? `question ${id} is not about a file in a closed directory`
        : 'only `always` and `never` can hold for a directory',
    )
  if (answering.has(id)) throw new PawlError('conflict', `question ${id} is being answered already`)
  answering.add(id)
  try {
    const { op, path, paths, host, directory } = describe(id, workspace, accessRequest, 'waiting')
    const answered: Answered = {
      id,
      op,
      path,
      paths,
      host,
      answer,
      directory: forDirectory ? directory : undefined,
      by: caller.actor,
      at: new Date().toISOString(),
    }
    // The answer is logged before it has any effect.
    await workspace.withLock('none', () => record(workspace, accessRequest.step, { type: 'answered', ...answered }))
    const isUpFront = accessRequest.step === 0
    if (isUpFront) workspace.project.rulebook.update({ secretsSettled: true })
    const isRule = isLasting || (isUpFront && answer === 'deny')
    if (isRule) remember(workspace, caller, accessRequest, answer === 'always' ? 'allow' : 'deny', forDirectory)
    const notices = isRule
      ? await enforceEverywhere(registry, workspace.project, caller.isScoped ? workspace : undefined)
      : []
    registry.questions.resolve(id, answer)
    await registry.questions.relay?.publish()
    return { answered, notices }
  } finally {
    answering.delete(id)
  }
}

/** Stores a lasting answer as rules for the hosts or paths that the question was about. */
function remember(
  workspace: Workspace,
  caller: Caller,
  { op, host, paths, directory }: AccessRequest,
  rule: string,
  forDirectory: boolean,
): void {
  const { project } = workspace
  const { places, rules } = project.rulebook
  const add = (kind: RuleEdit['kind'], subject: string, wanted = rule): void => {
    // A workspace's own rule would win over one for the project, so if it has any, the new rule is its own too.
    const isOwn =
      caller.isScoped ||
      !project.source.sharedKey ||
      rules.some((other) => other.workspace === workspace.id && other.kind === kind && !other.lent)
    addRule({ project, workspace: isOwn ? workspace : undefined }, caller, { kind, subject, rule: wanted })
  }
  if (op === 'sign' && isSigner(host)) add(SIGNERS[host].rule, SIGNERS[host].rule)
  else if (op === 'push') add('push', 'push')
  else if (host) add('host', host)
  for (const path of [...(forDirectory && directory ? [directory] : []), ...paths]) {
    const present = ruleFor(workspace, path)?.rule
    // Refusing a write must not take away the reading that was allowed.
    const wanted = rule === 'deny' && !isClosed(present) ? 'read-only' : rule
    if (isRestricted(present) && present !== wanted) add('path', subjectOf(places, path), wanted)
  }
}

/**
 * Asks once about the project's closed secret files before anything runs, because a dev server crashes on a `.env` that
 * it cannot read.
 */
export async function askAboutSecretFiles(
  registry: Registry,
  workspace: Workspace,
  command: string,
  signal: AbortSignal,
): Promise<void> {
  const { project } = workspace
  if (project.rulebook.secretsSettled || !project.snapshot) return
  project.expire()
  project.reload()
  project.rulebook.checkTrusted()
  await project.refresh()
  const asks = (path: string): boolean =>
    [ruleFor(workspace, path)].some((rule) => rule?.source === DEFAULT && isClosed(rule.rule))
  // If the project is the home directory, only its `.env` files count, and not the user's other credentials.
  const isOwn = (path: string): boolean =>
    project.layout.zones.length > 0
      ? isWithin(path, project.root)
      : parentOf(path) === project.root && nameOf(path).startsWith('.env')
  const paths = resolvedFor(workspace)
    .found.filter((path) => isOwn(path) && asks(path))
    .sort()
  if (paths.length === 0) return
  const accessRequest = { step: 0, op: 'read' as const, paths, exe: readable(toBytes(command)) }
  await registry.questions.ask(workspace, {
    accessRequest,
    burst: '',
    verdict: () => (paths.some(asks) ? 'ask' : 'allow'),
    signal,
  })
}
