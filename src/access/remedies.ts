// Suggests the rule that would allow a denied access.

import { accessSync, constants } from 'node:fs'
import { bytesOf } from '../evidence/index.ts'
import { bare, cliIn, type Prose, type Subject, withSdkArguments } from '../model/hints.ts'
import { type BytePath, isWithin, native, parentOf, readable, toBytes } from '../model/paths.ts'
import { isRestricted } from '../model/rules.ts'
import { worded } from '../model/wording.ts'
import { escapePattern } from '../policy/pattern.ts'
import type { Denial, Effect } from '../protocol/api.ts'
import { fromShown } from '../tree/layout.ts'
import type { Workspace } from '../workspace/index.ts'
import { SSH_AGENT } from './connections.ts'
import { PUSH } from './environment/project-logins.ts'
import { gateAt, gatesOf, isUngateable, resolvedFor } from './gates.ts'

/** Adds to each denied effect the rule that would allow it. As a command, it works when typed in `cwd`. */
export function withRemedies(workspace: Workspace, effects: Effect[], cwd: string | undefined): Denial[] {
  // A workspace's own rule would win over one for the project, so if it has any, the remedy names the workspace.
  const hasOwnRules = workspace.project.rulebook.rules.some((rule) => rule.workspace === workspace.id && !rule.lent)
  const subject = { project: workspace.subject.project, workspace: hasOwnRules ? workspace.name : undefined }
  const known = new Map<string, Prose | undefined>()
  return effects.map((effect) => {
    if (effect.outcome !== 'denied') return effect
    const id = `${effect.op} ${effect.path} ${effect.to} ${effect.host}`
    if (!known.has(id)) known.set(id, ruleToSet(workspace, effect, toBytes(cwd ?? '/'), subject))
    const command = known.get(id)
    return command ? worded({ ...effect, remedy: bare(command) }) : effect
  })
}

function ruleToSet(
  workspace: Workspace,
  { op, path, pathBase64, to, host }: Effect,
  cwd: BytePath,
  subject: Subject,
): Prose | undefined {
  const command = cliIn(subject)
  if (host === PUSH) return command`rule allow --push`
  if (host === 'gpg-agent') return command`rule allow --gpg-agent`
  if (host) return host === SSH_AGENT ? command`rule allow --ssh-agent` : command`rule allow --host ${host}`
  const { project, home } = workspace.project.rulebook.places
  const paths = [bytesOf(path ?? '', pathBase64), ...(to ? [toBytes(to)] : [])].map((shown) =>
    fromShown(workspace.layout, shown),
  )
  const gates = gatesOf(workspace)
  const ruleFrom = (from: BytePath, verb: 'allow' | 'share', each: BytePath): Prose => {
    const [start, prefix] =
      isWithin(from, project) && isWithin(each, from) && from !== '/'
        ? [from, '']
        : isWithin(each, home) && home !== '/'
          ? [home, '~/']
          : ['', '']
    const pattern = escapePattern(readable(start ? each.slice(start.length + 1) || '.' : each)).replace(/^-/, './-')
    if (verb === 'share') return prefix ? command`rule share ~/${pattern}` : command`rule share ${pattern}`
    return prefix ? command`rule allow ~/${pattern}` : command`rule allow ${pattern}`
  }
  // The SDK's paths start from the project, wherever the command ran.
  const rule = (verb: 'allow' | 'share', each: BytePath): Prose =>
    withSdkArguments(ruleFrom(cwd, verb, each), ruleFrom(project, verb, each))
  if (op === 'connect') return rule('share', paths[0] ?? '')
  for (const each of paths) {
    const gate = gateAt(gates, each)
    if (!gate || !isRestricted(gate.rule)) continue
    if (gate.standIn !== undefined && !resolvedFor(workspace).redacted.includes(gate.path)) return undefined
    if (gate.isFolder) return rule('allow', gate.path)
    // Making or removing a name needs its parent directory to be open, unless the gate asks about that name.
    const isOwn =
      gate.path === each ||
      ['read', 'list', 'write', 'exec'].includes(op) ||
      gate.rule === 'ask-write' ||
      (gate.rule === 'ask' && op === 'create')
    return rule('allow', isOwn ? each : parentOf(each))
  }
  const pinning =
    op === 'rename' ? gates.find((gate) => isRestricted(gate.rule) && isWithin(gate.path, paths[0] ?? '')) : undefined
  if (pinning) return rule('allow', pinning.path)
  if (!workspace.seesHost) return undefined
  const directory = parentOf(paths.at(-1) ?? '/')
  const isOverlaid = workspace.workingState.disk?.world.roots.some(({ target }) => isWithin(directory, target))
  return !['read', 'list', 'exec'].includes(op) && !isOverlaid && !isUngateable(directory) && isWritable(directory)
    ? rule('allow', directory)
    : undefined
}

function isWritable(path: BytePath): boolean {
  try {
    return accessSync(native(path), constants.W_OK) ?? true
  } catch {
    return false
  }
}
