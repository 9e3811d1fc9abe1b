// Decides whether a process that waits at a gate may access a file, and whether it gets the workspace's or the host's
// copy.

import {
  decidePrivate,
  gateAt,
  gatesOf,
  isKeyProbe,
  isPlaceholder,
  isPrivate,
  learnFile,
  ruleFor,
  SESSION_RULE_SOURCE,
  sendApprovedFile,
} from '../../access/index.ts'
import { prose } from '../../model/hints.ts'
import { type BytePath, below, isWithin, nameOf, parentOf, readable } from '../../model/paths.ts'
import { isClosed, isRestricted, type Verdict } from '../../model/rules.ts'
import { Focus } from '../../model/scan-result.ts'
import type { FileAccess, Grant } from '../../protocol/supervisor.ts'
import { lookAt, readFiles } from '../../sources/index.ts'
import { Draft } from '../../tree/draft.ts'
import { isOutside, keyOf } from '../../tree/layout.ts'
import { same } from '../../tree/tree.ts'
import { type Locked, type Questions, Transaction, type WorkingCopy, type Workspace } from '../../workspace/index.ts'
import { commitAndCheckOut, whileHeld } from '../view/view.ts'

export async function decideFile(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  questions: Questions,
  access: FileAccess,
  signal: AbortSignal,
): Promise<Grant> {
  const own = await decidePrivate(workspace, access)
  if (own !== undefined) return own
  const { op, path, to, tag, exe } = access
  const paths = to === undefined ? [path] : [path, to]
  const writes = op !== 'read' && op !== 'list'
  const verdict = (): Verdict => {
    const rules = paths.map((each) => ruleFor(workspace, each)?.rule).filter(isRestricted)
    if (rules.some((rule) => rule === 'deny' || rule === 'hide' || (writes && rule === 'read-only'))) return 'deny'
    return rules.some((rule) => writes || rule === 'ask') ? 'ask' : 'allow'
  }
  const hasAgent = workingCopy.steps.origins.get(tag)?.env.SSH_AUTH_SOCK && workspace.policy.sshAgent.rule !== 'deny'
  if (hasAgent && isKeyProbe(workspace, access)) return null

  const gate = gateAt(gatesOf(workspace), path)
  const rule = ruleFor(workspace, path)
  const directory = op !== 'list' && isWithin(parentOf(path), gate?.path ?? path) ? parentOf(path) : undefined
  const accessRequest = { step: tag, op, paths, directory, exe: readable(exe) }
  const burst = `${op} ${rule?.pattern.id}`
  // A file that the rules allow can still arrive here: until it exists it has no gate of its own, as with a first
  // `known_hosts`.
  if (verdict() === 'deny') return null
  // An agent's private file opens to others only by a rule of the user's.
  if ((!rule || rule.source.startsWith(SESSION_RULE_SOURCE)) && isPrivate(workspace, path)) return null
  if (verdict() === 'ask' && !(await questions.ask(workspace, { accessRequest, burst, verdict, signal }))) return null

  const { hostAccess } = workspace.project.source
  if (hostAccess && op !== 'list' && isClosed(ruleFor(workspace, path)?.rule)) learnFile(workspace.redactor, path)
  const key = keyOf(workspace.layout, path)
  if (op === 'write' && isPlaceholder(workspace.state.head.at(key)))
    await workspace.withLock('none', (locked) => bringIn(locked, path))
  if (writes || !hostAccess) return { from: 'workspace' }
  const send = workingCopy.instance.sendFile?.bind(workingCopy.instance)
  if (send) {
    if (op !== 'read' || !isPlaceholder(workspace.state.head.at(key))) return { from: 'workspace' }
    const [refusal, run] = [await sendApprovedFile(send, path), workingCopy.steps.runOf(tag)]
    if (refusal) run?.noteTrouble('unreadable-files', prose`the guest did not get ${readable(path)}: ${refusal}`)
    return refusal ? null : { from: 'host' }
  }
  // The workspace may have written the file since the last capture.
  if (isOutside(key)) await workspace.lockAndCapture()
  const { base, head } = workspace.state
  return {
    from: isPlaceholder(head.at(key)) || (isOutside(key) && same(base.at(key), head.at(key))) ? 'host' : 'workspace',
  }
}

/**
 * Replaces a placeholder with the host's real content, which an approved write needs. The file stays behind its gate.
 */
function bringIn(workspace: Locked, path: BytePath): Promise<unknown> {
  return whileHeld(workspace, async () => {
    const key = keyOf(workspace.layout, path)
    const { base, head } = workspace.state
    if (!isPlaceholder(head.at(key))) return
    const scanResult = await lookAt(parentOf(path), new Focus().add(nameOf(path), false), {})
    const metadata = scanResult?.type === 'dir' ? scanResult.children[0]?.[1] : undefined
    if (metadata?.type !== 'file') return
    const read = await readFiles(workspace.store, '/', [{ key, metadata, known: undefined }], () => below(path, '/'))
    const transaction = new Transaction(workspace)
    transaction.state = {
      base: new Draft(base).set(key, read.get(key)).finish(),
      head: new Draft(head).set(key, read.get(key)).finish(),
    }
    await commitAndCheckOut(workspace, transaction)
  })
}
