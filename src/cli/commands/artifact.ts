import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { formatBytes } from '../../model/units.ts'
import {
  type Common,
  connection,
  openWorkspace,
  pathsOf,
  pawl,
  reportMove,
  scopeOf,
  waitFor,
  workspaceVerb,
} from '../context.ts'
import { printJson, printList, printUntrusted, say } from '../output.ts'
import { wholeNumber } from '../values.ts'

export function artifact(program: Command): void {
  const parent = program.command('artifact').description('files that the project keeps when a workspace is gone')

  workspaceVerb(parent, 'put <path>', 'copy a file out of the workspace')
    .option('--name <name>', "its name (default: the file's); one in use gets a new version")
    .action(async (given: string, options: Common & { name?: string }) => {
      const workspace = await openWorkspace(options)
      const [path = ''] = pathsOf(options, workspace, [given])
      const kept = await waitFor(workspace.artifacts.put(path, { name: options.name }))
      if (options.json) printJson(kept)
      else
        say(`kept ${printable(kept.name)}, version ${kept.version}: ${formatBytes(kept.size)} from step ${kept.step}`)
    })

  workspaceVerb(parent, 'get <name>', 'write one to stdout, or into the workspace')
    .option('--to <path>', 'write it there in the workspace, as a step')
    .option('--version <n>', 'an earlier version', wholeNumber('a number from `pawl artifact ls --all`'))
    .action(async (name: string, options: Common & { to?: string; version?: number }, verb: Command) => {
      const { version } = options
      if (options.to !== undefined) {
        const workspace = await openWorkspace(options)
        const [to = ''] = pathsOf(options, workspace, [options.to])
        const step = await waitFor(workspace.artifacts.get(name, { to, version }))
        return reportMove(options, { step, notices: [] }, '')
      }
      if (options.json) verb.error('--json goes with --to; without that, the bytes are printed as they are')
      const bytes = await waitFor(pawl().artifacts.open(name, { ...scopeOf(options), version }))
      try {
        for await (const chunk of bytes) printUntrusted(chunk)
      } catch (error) {
        throw bytes.errored === error ? connection().lost(error as Error) : error
      }
    })

  workspaceVerb(parent, 'ls', 'list them')
    .alias('list')
    .option('-a, --all', 'every version')
    .action(async (options: Common & { all?: boolean }) => {
      const artifacts = await waitFor(pawl().artifacts.list({ ...scopeOf(options), all: options.all }))
      printList(options, 'artifacts', artifacts, ['NAME', 'VERSION', 'SIZE', 'WORKSPACE', 'STEP', 'KEPT'], (each) =>
        [each.name, each.version, formatBytes(each.size), each.workspace, each.step, each.at].map((cell) =>
          printable(String(cell)),
        ),
      )
    })

  workspaceVerb(parent, 'rm <name>', 'delete one, with every version').action(async (name: string, options: Common) => {
    await waitFor(pawl().artifacts.remove(name, scopeOf(options)))
    if (options.json) printJson({ removed: name })
    else say(`deleted the artifact ${printable(name)}`)
  })
}
