import type { Command } from 'commander'
import { askForHunks } from '../choose-hunks.ts'
import {
  type Common,
  type ConditionOptions,
  flagFor,
  openWorkspace,
  pathsOf,
  subjectFor,
  waitFor,
  withConditions,
  workspaceVerb,
} from '../context.ts'
import { colorsFor, print, printJson, say } from '../output.ts'
import { sayHeldBack, sayStep, workLines } from '../summary.ts'

interface Options extends Common, ConditionOptions {
  patch?: boolean
  dryRun?: boolean
  force?: boolean
}

export function apply(program: Command): void {
  withConditions(workspaceVerb(program, 'apply [paths...]', 'write pending changes to your real files'))
    .option('-p, --patch', 'choose hunks, as `git add --patch` does')
    .option('-n, --dry-run', 'only show what would be written')
    .option('-f, --force', 'let the workspace win conflicts')
    .action(async (given: string[], options: Options) => {
      const { dryRun, force, require, approved } = options
      const workspace = await openWorkspace(options)
      const paths = pathsOf(options, workspace, given)
      // A rejection or a missing permission should not come after all the answers.
      if (options.patch) await waitFor(workspace.apply({ paths, hunks: [], dryRun: true, approved }))
      const hunks = options.patch ? await askForHunks('apply', workspace, paths, options) : undefined
      const applied = await waitFor(workspace.apply({ paths, hunks, dryRun, force, require, approved }))
      const flag = flagFor(workspace)
      if (options.json) printJson(applied)
      else if (applied.step) sayStep(applied.step)
      else if (applied.changes.length + applied.git.length === 0) say('nothing to apply')
      else print('would apply:', ...workLines(applied, colorsFor(1), 'full'))
      sayHeldBack(applied, subjectFor(workspace))
      const where = applied.changes.length === 0 && applied.git.length > 0 ? 'repository' : 'files'
      if (applied.step && !options.json)
        say(colorsFor(2).dim(`applied to your ${where}.  pawl undo${flag} takes it back`))
    })
}
