import { type Command, Option } from 'commander'
import { foldPaths } from '../../model/fold.ts'
import { printable } from '../../model/text.ts'
import { count, formatBytes } from '../../model/units.ts'
import { type Effect, LATEST, type StepDetail } from '../../protocol/api.ts'
import { type Common, openEvidence, openWorkspace, waitFor, workspaceVerb } from '../context.ts'
import { type Colors, colorsFor, print, printJson, printUntrusted } from '../output.ts'
import { printPatch } from '../patches.ts'
import { stepTitle, tilde, workLines } from '../summary.ts'

const OPS = ['connect', 'resolve', 'delete', 'rename', 'write', 'create', 'attr', 'exec', 'read', 'list'] as const

export function show(program: Command): void {
  workspaceVerb(program, 'show [step]', 'show one step: what it changed, and which program did what')
    .addOption(new Option('--patch', 'print its changes as a patch').conflicts(['output', 'json']))
    .addOption(new Option('--output', 'print its stored output').conflicts('json'))
    .addOption(
      new Option('--cast', "print its terminal's recording, as asciicast").conflicts(['patch', 'output', 'json']),
    )
    .action(
      async (
        reference: string | undefined,
        options: Common & { patch?: boolean; output?: boolean; cast?: boolean },
      ) => {
        if (options.patch) return printPatch(await openWorkspace(options), { step: reference ?? LATEST })
        const workspace = await openEvidence(options)
        if (options.output) return printUntrusted(await waitFor(workspace.output(reference)))
        if (options.cast) return printUntrusted(Buffer.from(await waitFor(workspace.recording(reference))))
        const step = await waitFor(workspace.show(reference))
        if (options.json) printJson(step)
        else print(...detailLines(step, colorsFor(1)))
      },
    )
}

function detailLines(step: StepDetail, colors: Colors): string[] {
  const { actor, startedAt, cwd, output, effects, effectsDropped } = step
  const cut = output?.cut ? `, of which ${formatBytes(output.cut)} was cut` : ''
  const facts = [
    `by ${printable(actor)} at ${startedAt}`,
    cwd && `in ${tilde(cwd)}`,
    output && `${formatBytes(output.bytes)} of output${cut}`,
    step.recording && 'recorded (--cast)',
  ]
  return [
    stepTitle(step, colors, Number.POSITIVE_INFINITY),
    colors.dim(`  ${facts.filter(Boolean).join(', ')}`),
    ...(step.prompt?.split('\n').map((line) => `  > ${printable(line, '\t')}`) ?? []),
    ...workLines({ ...step, denied: effects.filter(({ outcome }) => outcome === 'denied') }, colors, 'full'),
    ...step.answers.map(
      ({ answer, op, path, host = '', directory, by }) =>
        `  ${'answered'.padEnd(10)}${answer} by ${printable(by)}: ${op} ${tilde(directory ?? path ?? host)}`,
    ),
    ...effectLines(effects, colors),
    ...(effectsDropped ? [`${count(effectsDropped, 'further read')} went unrecorded`] : []),
  ]
}

/** Formats a step's effects, grouped by program. Lookups, and reads outside the project, are left to `--json`. */
function effectLines(effects: Effect[], colors: Colors): string[] {
  // A DNS query has left the machine, whatever its answer.
  const telling = effects
    .map((effect): Effect => (effect.op === 'resolve' ? { ...effect, outcome: 'ok' } : effect))
    .filter(
      ({ op, path = '', outcome }) =>
        (outcome === 'ok' || outcome === 'failed') && (!path.startsWith('/') || (op !== 'read' && op !== 'list')),
    )
  const lines = [...new Set(telling.map(({ exe }) => exe))].flatMap((exe) => {
    const own = telling.filter((effect) => effect.exe === exe)
    const rows = (['ok', 'failed'] as const).flatMap((outcome) =>
      OPS.flatMap((op) => {
        const some = own.filter((effect) => effect.op === op && effect.outcome === outcome)
        const paths = [...new Set(some.map(({ path, host = '' }) => tilde(path ?? host)))]
        const label = outcome === 'ok' ? op.padEnd(8) : `failed  to ${op === 'attr' ? 'change' : op} `
        return paths.length > 0 ? `    ${label}${foldPaths(paths, 6).join(', ')}` : []
      }),
    )
    return [`  ${colors.bold(tilde(exe))}`, ...rows]
  })
  const rest = effects.length - telling.length
  if (rest > 0)
    lines.push(
      colors.dim(`  and ${count(rest, 'lookup or read', 'lookups and reads')} of lesser interest; --json has them all`),
    )
  return lines.length > 0 ? ['effects, as the kernel saw them:', ...lines] : []
}
