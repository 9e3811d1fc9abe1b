// `--require`: a check must have passed on the very files that an apply or a commit delivers.
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { nameOf, parentOf } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { listChanges } from '../../tree/changes.ts'
import { graft } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { changedRefs, readRefs } from '../../tree/git/refs.ts'
import { stackAround } from '../../tree/git/reftable/stack.ts'
import { OUTSIDE } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import { type Workspace, withLinkedEdits } from '../../workspace/index.ts'
import { isQuoted, QUOTED } from '../notes/provenance.ts'
import { changedOutside, differingInputs, type Inputs } from './inputs.ts'
import { storedInputs } from './results.ts'

export type Verb = 'apply' | 'commit'

export interface Delivery {
  /** The base, plus the changes that are delivered. */
  offered: Tree
  /** The tree that the changes are merged onto, and the result of that merge. */
  onto: Tree
  result: Tree
}

/** Returns the checks with these names. Refuses unless each has run in this workspace and passed. */
export function requiredChecks({ subject }: Workspace, verb: Verb, known: CheckInfo[], names: string[]): CheckInfo[] {
  return names.map((name) => {
    const check = known.find((each) => each.name === name)
    if (!check) {
      const others = known.length > 0 ? `there are ${abridge(known.map((each) => each.name))}; ` : ''
      const hint = prose`${others}run it with ${cliIn(subject)`check NAME -- COMMAND`}`
      throw checkRefusal(verb, `there is no check named ${JSON.stringify(name)}`, hint)
    }
    if (check.step !== undefined && check.status !== 'failed') return check
    const why = check.step === undefined ? 'has not run here' : `failed in step ${check.step}`
    throw checkRefusal(verb, `the check ${name} ${why}`, prose`run it with ${cliIn(subject)`check ${name}`}`)
  })
}

/** Refuses unless each check's inputs are still the same in the files that will be delivered. */
export function insistOnChecks(workspace: Workspace, verb: Verb, checks: CheckInfo[], delivery: Delivery): void {
  const { log, store, layout, subject, state } = workspace
  const names = (keys: Key[]): string => abridge(keys.map((key) => shown(layout, key)))
  for (const { name, step, changed } of checks) {
    const result = log.checks().get(name)
    if (!result) continue
    const inputs = storedInputs(store, result)
    const again = cliIn(subject)`check ${name}`
    const variables = changed.filter((each) => each.startsWith('$'))
    const unlike = unlikeDelivery(workspace, inputs, delivery)
    const left = verb === 'apply' ? leftOutside(workspace, inputs, delivery.offered) : []
    const outside = changedOutside(workspace, inputs)
    // A commit's trailers give each check's status in the workspace, so for a commit it must be fresh there too.
    const stale = verb === 'commit' ? changed : variables
    if (stale.length + unlike.length + left.length + outside.length === 0) continue

    const onHost = differingInputs(workspace, inputs, (_, of) => of(delivery.onto) !== of(state.base))
    const moved = unlike.filter((key) => onHost.includes(key))
    if (moved.length > 0) {
      const why = `the check ${name} is stale: ${names(moved)} changed on the host since step ${step}`
      throw checkRefusal(verb, why, prose`run ${cliIn(subject)`sync`}, and then ${again}`)
    }
    if (changed.length > 0) {
      const why = `the check ${name} is stale: ${abridge(changed)} changed since step ${step}`
      const restart = result.external
        ? 'restart any server of the workspace that has read an earlier version, and '
        : ''
      throw checkRefusal(verb, why, prose`${restart}run it with ${again}`)
    }
    throw checkRefusal(
      verb,
      `the check ${name} passed with changes to ${names([...unlike, ...left])}, which this ${verb} leaves out`,
      prose`${verb === 'apply' ? prose`name those too in ${cliIn(subject)`apply PATH…`}, or ` : ''}drop them with ${cliIn(subject)`discard PATH`} and run ${again}`,
    )
  }
}

export function checkRefusal(verb: Verb, why: string, hint: Hint): PawlError {
  return new PawlError('check-failed', prose`cannot ${verb}: ${why}.${NOTHING_CHANGED}`, { hint })
}

function unlikeDelivery(workspace: Workspace, inputs: Inputs, { offered, onto, result }: Delivery): Key[] {
  const { base, head } = workspace.state
  const seen = withLinkedEdits(
    workspace,
    result,
    inputs.paths.map(([key]) => key),
  )
  return differingInputs(workspace, inputs, (then, of, key) => {
    // A test runner may read the notes in passing, and a note that awaits review must not block the delivery.
    if (isAboutNotes(key)) return false
    if (!isInGit(key)) return of(seen) !== then
    // Objects go to the host by Git itself, and the index is written anew, so neither is in `result` as it was read.
    if (/(^|\/)objects(\/|$)/.test(key)) return false
    // Tables are written anew too, and hold all refs, so the check counts as having read them all.
    const stack = stackAround(key, [head])
    if (stack) {
      const differ = (a: Tree, b: Tree): boolean =>
        changedRefs(
          readRefs(workspace.store, a.subtree(parentOf(stack))),
          readRefs(workspace.store, b.subtree(parentOf(stack))),
        ).length > 0
      return of(head) !== then || differ(head, offered) || (differ(onto, head) && differ(onto, base))
    }
    return of(nameOf(key) === 'index' ? head : offered) !== then || (of(onto) !== then && of(onto) !== of(base))
  })
}

/** Whether a key is a note that a briefing may quote, or a directory of such notes. */
function isAboutNotes(key: Key): boolean {
  const path = inAgentDirectory(key)
  return path !== undefined && (isQuoted(path) || QUOTED.some((note) => parentOf(note) === path))
}

/**
 * Returns the changes outside the project that the check saw but that are not delivered. Scratch does not count,
 * because tools make it again where it is missing.
 */
function leftOutside(workspace: Workspace, { paths, listed }: Inputs, offered: Tree): Key[] {
  if (!workspace.seesHost) return []
  const used = new Set(paths.map(([key]) => key))
  const owns = new Map(listed.map(([key, , own]) => [key, own]))
  return listChanges(offered, workspace.scratch.leaveOut(offered, graft(offered, workspace.state.head, [OUTSIDE])))
    .filter(({ key, kind, after }) => {
      const wasListed = kind !== 'modified' && owns.get(parentOf(key))?.includes(nameOf(key)) === false
      return after?.type !== 'dir' && (used.has(key) || wasListed)
    })
    .map(({ key }) => key)
}
