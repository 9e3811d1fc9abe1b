// The verbs `pause`, `resume`, `stop` and `resize`. Each reports which parts of the workspace it preserved.
import { type Command, InvalidArgumentError } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import { count, formatBytes, parseNumber, parseSize } from '../../model/units.ts'
import type { Transition } from '../../protocol/live.ts'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'
import { preservedWords } from '../summary.ts'

export function pause(program: Command): void {
  workspaceVerb(
    program,
    'pause',
    "freeze the workspace's processes until it is next used; a virtual machine hibernates",
  ).action((options: Common) => change(options, (workspace) => workspace.pause()))
}

export function resume(program: Command): void {
  workspaceVerb(program, 'resume', 'let its processes go on, or start it with its services').action((options: Common) =>
    change(options, (workspace) => workspace.resume()),
  )
}

export function stop(program: Command): void {
  workspaceVerb(program, 'stop', "end all of the workspace's processes; its files are kept")
    .option('-f, --force', 'if it hangs, or its last writes cannot be stored, drop them')
    .action((options: Common & { force?: boolean }) =>
      change(options, (workspace) => workspace.stop({ force: options.force })),
    )
}

export function resize(program: Command): void {
  workspaceVerb(program, 'resize', 'limit its CPU and memory; `none` goes back to what pawl.yaml says')
    .option('--cpus <n>', 'such as 2 or 0.5', amount(parseNumber, 'a number of cores'))
    .option('--memory <size>', 'such as 2GiB', amount(parseSize, 'a size such as 512MiB or 2GiB'))
    .action((options: Common & { cpus?: number | 'none'; memory?: number | 'none' }) => {
      const [cpus, memory] = [options.cpus, options.memory].map((value) => (value === 'none' ? null : value))
      return change(options, (workspace) => workspace.resize({ cpus, memory }))
    })
}

async function change(options: Common, verb: (workspace: Workspace) => Promise<Transition>): Promise<void> {
  const done = await withWorkspace(options, verb)
  const { workspace, state, preserved, resources } = done
  const limits =
    resources &&
    ` with ${resources.cpus ? count(resources.cpus, 'core') : 'all cores'} and ${resources.memory ? `${formatBytes(resources.memory)} of` : 'all'} memory`
  if (options.json) printJson(done)
  else say(`${workspace} is ${state}${resources?.enforced ? limits : ''}: ${preservedWords(preserved)}`)
  warn(...done.notices)
}

function amount(parse: (text: string) => number | undefined, what: string): (text: string) => number | 'none' {
  return (text) => {
    const value = text === 'none' ? text : parse(text)
    if (value) return value
    throw new InvalidArgumentError(`It takes ${what}, or \`none\`.`)
  }
}
