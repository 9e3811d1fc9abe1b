import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { abridge, count, formatBytes } from '../../model/units.ts'
import type { Warning } from '../../protocol/api.ts'
import type { LeftBehind } from '../../protocol/record.ts'
import {
  type Common,
  dataVerb,
  flagFor,
  inProject,
  pawl,
  projectOf,
  waitFor,
  withWorkspace,
  workspaceVerb,
} from '../context.ts'
import { moveSubjectTo } from '../hints.ts'
import { colorsFor, printJson, say, warn } from '../output.ts'
import { type GitFlags, gitFlags, gitSourceOf } from './create.ts'

const MOST_SHOWN = 50

export function exportVerb(program: Command): void {
  workspaceVerb(
    program,
    'export <to>',
    'write a workspace with its snapshot and history to a file, or to s3://BUCKET/PATH',
  )
    .option('--files', "without a virtual machine's memory and images")
    .option('--prompts', "with agents' prompts, and the output and recordings of their sessions")
    .action(async (to: string, options: Common & { files?: boolean; prompts?: boolean }, verb: Command) => {
      checkPlace(to, verb)
      const exported = await withWorkspace(options, (workspace) =>
        workspace.export(to, { filesOnly: options.files, prompts: options.prompts }),
      )
      const { workspace, step, sent, url = to, memory, leftBehind } = exported
      const what = `${workspace} at step ${step}${memory.length > 0 ? ', with memory,' : ''}`
      if (options.json) printJson(exported)
      else say(`exported ${what} to ${printable(url)}: ${formatBytes(sent)}${exported.url ? ' sent' : ''}`)
      warn(...noticesOf(leftBehind))
    })
}

export function importVerb(program: Command): void {
  gitFlags(
    inProject(
      dataVerb(program, 'import <from>', 'make a workspace of an export, from a file or from s3://BUCKET/PATH'),
    ),
    'let it sync with this Git repository, and push to it',
  )
    .option('--as <name>', 'its name (default: the one that it had)')
    .action(async (from: string, options: Common & GitFlags & { as?: string }, verb: Command) => {
      checkPlace(from, verb)
      const git = gitSourceOf(options)
      const project = git && !options.project ? null : projectOf(options)
      const imported = await waitFor(pawl().workspaces.import(from, { project, git, name: options.as }))
      moveSubjectTo(imported)
      const flag = flagFor(imported)
      if (options.json) printJson(imported)
      else say(`imported ${imported.name} with ${count(imported.step, 'step')}, signed by the key ${imported.from.key}`)
      warn(...noticesOf(imported.leftBehind), ...imported.notices)
      if (!options.json) say(colorsFor(2).dim(`your files are unchanged.  pawl log${flag} · pawl diff${flag}`))
    })
}

function checkPlace(place: string, verb: Command): void {
  if (place === '-') verb.error('for a pipe, name /dev/stdin or /dev/stdout')
  if (place === '' || /^(?!s3:)[a-z\d]+:\/\//i.test(place)) verb.error('it takes a file, or s3://BUCKET/PATH')
}

function noticesOf({ closed, lost, outside, unstored, memory }: LeftBehind): Warning[] {
  return [
    closed.length > 0 && `${abridge(closed, MOST_SHOWN)} (closed by a rule)`,
    lost.length > 0 && `${abridge(lost, MOST_SHOWN)} (the only copy was changed in place)`,
    outside > 0 && `${count(outside, 'change')} outside the project`,
    unstored && `what could not be stored: ${unstored}`,
    memory && `the virtual machine's memory (${memory})`,
  ].flatMap((what) => (what ? { message: `left behind: ${what}` } : []))
}
