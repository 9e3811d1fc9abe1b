import { type Command, InvalidArgumentError } from 'commander'
import { printable, tidyText } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { Comment } from '../../protocol/record.ts'
import { type Common, openWorkspace, pathsOf, waitFor, withWorkspace, workspaceVerb } from '../context.ts'
import { colorsFor, print, printJson, say } from '../output.ts'
import { wholeNumber } from '../values.ts'

type Place = Pick<Comment, 'path' | 'line'>

const STATUS_VERBS = [
  { verb: 'resolve', description: 'close comments, so that agents are no longer given them', done: 'resolved' },
  { verb: 'reopen', description: 'open resolved comments again, and give them to the agent anew', done: 'reopened' },
] as const

export function comment(program: Command): void {
  const parent = program.command('comment').description('comment on lines, for the agent to act on')

  workspaceVerb(parent, 'add', 'comment on a line; the agent gets it with its next tool result, prompt or briefing')
    .argument('<path:line>', 'the line, such as src/app.ts:12', place)
    .argument('<text>', 'what you have to say')
    .option('--old', 'the line is one that the changes remove, numbered as it was before them')
    .action(async ({ path: given, line }: Place, text: string, options: Common & { old?: boolean }) => {
      const workspace = await openWorkspace(options)
      const [path = given] = pathsOf(options, workspace, [given])
      const side = options.old ? 'old' : 'new'
      const added = await waitFor(workspace.comments.add({ path, line, side, text }))
      if (options.json) printJson(added)
      else print(...linesOf(added))
    })

  workspaceVerb(parent, 'ls', 'list the open ones')
    .alias('list')
    .option('--all', 'with the resolved ones')
    .action(async (options: Common & { all?: boolean }) => {
      const found = await withWorkspace(options, ({ comments }) => comments.list({ all: options.all }))
      if (options.json) printJson(found)
      else if (found.length === 0) say(options.all ? 'no comments' : 'no open comments')
      else print(found.map((each) => linesOf(each).join('\n')).join('\n\n'))
    })

  for (const { verb, description, done } of STATUS_VERBS)
    workspaceVerb(parent, verb, description)
      .argument('<number...>', 'as `comment ls` shows it', numbers)
      .action(async (ids: number[], options: Common) => {
        const changed = await withWorkspace(options, ({ comments }) => comments[verb](...ids))
        if (options.json) printJson(changed)
        else say(`${done} comment${changed.length === 1 ? '' : 's'} ${changed.map(({ id }) => id).join(', ')}`)
      })
}

function place(text: string): Place {
  const [, path, line] = /^(.+):([1-9]\d{0,14})$/s.exec(text) ?? []
  if (path) return { path, line: Number(line) }
  throw new InvalidArgumentError('It takes a path and a line from 1 on, as in src/app.ts:12.')
}

function numbers(text: string, earlier: number[] = []): number[] {
  return [...earlier, wholeNumber("a comment's number")(text)]
}

function linesOf(comment: Comment): string[] {
  const { bold, dim } = colorsFor(1)
  const { id, path, line, side, quote, outdated, text, by } = comment
  const remarks = [side === 'old' && 'a removed line', outdated && 'outdated', `by ${by}`, standingOf(comment)]
  return [
    `${bold(`comment ${id}`)}  ${printable(path)}:${line}  ${dim(printable(remarks.filter(Boolean).join(', ')))}`,
    ...(quote.trim() ? [dim(`  | ${printable(quote.trim(), '\t')}`)] : []),
    printable(tidyText(text), '\n\t').replace(/^(?=.)/gm, '  '),
  ]
}

function standingOf({ resolvedBy, imported, sentTo }: Comment): string {
  if (resolvedBy) return `resolved by ${resolvedBy}`
  if (imported) return 'imported, so not sent to agents'
  return sentTo.length > 0 ? `sent to ${abridge(sentTo.toReversed(), 2)}` : 'not sent to an agent yet'
}
