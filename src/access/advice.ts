// Explains in a step's summary how the rules affected it: the denials that matter, and other likely causes of failure.
import { StepReader, toEffect } from '../evidence/index.ts'
import { cli, prose } from '../model/hints.ts'
import { nameOf } from '../model/paths.ts'
import { worded } from '../model/wording.ts'
import { DEFAULT } from '../policy/paths.ts'
import type { Denial, Notice, Step } from '../protocol/api.ts'
import type { EffectRow } from '../protocol/effects.ts'
import type { Workspace } from '../workspace/index.ts'
import { absenceNotices } from './absent.ts'
import { SSH_AGENT } from './connections.ts'
import { resolvedFor, ruleFor } from './gates.ts'
import { withRemedies } from './remedies.ts'
import { subjectOf } from './subjects.ts'

const SSH_PROGRAM = /^ssh(-keygen|-add)?$/

/** Whether an access is ssh trying a private key's file, which it does before it turns to the SSH agent. */
export function isKeyProbe(workspace: Workspace, { op, path, exe }: Pick<EffectRow, 'op' | 'path' | 'exe'>): boolean {
  return op === 'read' && SSH_PROGRAM.test(nameOf(exe)) && ruleFor(workspace, path)?.source === DEFAULT
}

/**
 * Returns a step's denials with their remedies. Key files are left out if ssh went on to use the SSH agent, because
 * opening a key would then be bad advice.
 */
export function denialsOf(workspace: Workspace, step: Step, denied: readonly EffectRow[]): Denial[] {
  const probes = denied.filter((row) => isKeyProbe(workspace, row))
  const usedAgent = probes.length > 0 && effectsOf(workspace, step).some(({ path }) => path === SSH_AGENT)
  return withRemedies(workspace, denied.filter((row) => !usedAgent || !probes.includes(row)).map(toEffect), step.cwd)
}

/** Returns notices about what a failed step may have lacked without being denied: absent files, or credentials. */
export function failureNotices(workspace: Workspace, step: Step): Notice[] {
  if (step.exitCode === 0 || !workspace.seesHost) return []
  const effects = effectsOf(workspace, step)
  return [...absenceNotices(workspace, step.command ?? [], effects), ...redactionNotices(workspace, effects)]
}

/** Names the redacted files that a connecting process read. They cause no denial: the server just answers 401. */
function redactionNotices(workspace: Workspace, effects: EffectRow[]): Notice[] {
  const { redacted } = resolvedFor(workspace)
  const online = new Set(effects.flatMap(({ op, outcome, pid }) => (op === 'connect' && outcome === 'ok' ? pid : [])))
  return redacted
    .filter((file) => effects.some(({ path, pid }) => path === file && online.has(pid)))
    .map((file) => subjectOf(workspace.project.rulebook.places, file))
    .map((file) =>
      worded({
        code: 'credentials-withheld',
        message: `${file} was read without its credentials`,
        hint: prose`if a server wanted them, give it a placeholder under \`secrets:\` in pawl.yaml, or ${file.startsWith('~/') ? cli`rule allow ~/${file.slice(2)}` : cli`rule allow ${file}`}`,
      }),
    )
}

function effectsOf(workspace: Workspace, { step }: Step): EffectRow[] {
  return new StepReader(workspace).effectRows(workspace.log.ofStep(step))
}
