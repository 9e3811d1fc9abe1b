import type { Command } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { TaskEnding, TaskInfo } from '../../protocol/handoff.ts'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'
import { print, printJson, printList, say } from '../output.ts'
import { repeated, seconds } from '../values.ts'

type Leasing = Common & { lease?: number; owner?: string; wait?: boolean }

const ENDINGS: Record<TaskEnding, string> = {
  done: 'run its check, and mark it done if that passes',
  release: 'make it pending again',
  fail: 'give it up; the tasks after it wait',
  cancel: 'drop it; the tasks after it go on',
}

export function task(program: Command): void {
  const parent = program.command('task').description('keep the task graph in .agent/progress.json')
  const leasing = (usage: string, description: string): Command =>
    workspaceVerb(parent, usage, description).option(
      '--lease <seconds>',
      'how long it lasts (default: the session, or 1800)',
      seconds,
    )

  workspaceVerb(parent, 'ls', 'list them')
    .alias('list')
    .action(async (options: Common) => {
      const tasks = await withWorkspace(options, (workspace) => workspace.tasks.list())
      printList(options, 'tasks', tasks, ['ID', 'STATUS', 'TITLE', 'NOTE'], (each) =>
        [each.id, each.status, each.title ?? '', remarkOn(each)].map((cell) => printable(cell)),
      )
    })

  workspaceVerb(parent, 'add <id>', 'add one')
    .option('--title <text>', 'what it is')
    .option('--check <shell>', 'what must pass for it to be done: a line, or the name of a check in pawl.yaml')
    .option('--after <id>', 'a task that comes first; give it again for more', repeated)
    .action(
      async (
        id: string,
        { title, check, after, ...options }: Common & { title?: string; check?: string; after?: string[] },
      ) =>
        report(options, await withWorkspace(options, (workspace) => workspace.tasks.add({ id, title, check, after }))),
    )

  leasing('claim [id]', 'take a task, by default the next that is free, and print its id')
    .option('--wait', "wait for as long as another's claim may yet free one")
    .option('--owner <name>', 'the name to show on the claim')
    .action(async (id: string | undefined, options: Leasing) => {
      const { wait, owner, lease: leaseSeconds } = options
      const won = await withWorkspace(options, (workspace) => workspace.tasks.claim({ id, wait, owner, leaseSeconds }))
      if (!won) throw new PawlError('not-found', 'no task is free', { hint: prose`see why with ${cli`task ls`}` })
      if (options.json) printJson(won)
      else print(printable(won.id))
    })

  leasing('renew <id>', 'make your claim last longer').action(async (id: string, options: Leasing) =>
    report(
      options,
      await withWorkspace(options, (workspace) => workspace.tasks.renew(id, { leaseSeconds: options.lease })),
    ),
  )

  for (const [ending, description] of Object.entries(ENDINGS) as [TaskEnding, string][])
    workspaceVerb(parent, `${ending} <id>`, description).action(async (id: string, options: Common) =>
      report(options, await withWorkspace(options, (workspace) => workspace.tasks.end(id, ending))),
    )

  workspaceVerb(parent, 'recover', 'replace a damaged progress.json with its last good version').action(
    async (options: Common) =>
      reportMove(options, await withWorkspace(options, (workspace) => workspace.tasks.recover()), 'it is not damaged'),
  )
}

function remarkOn(task: TaskInfo): string {
  const { ignoredCheck, changedTests } = task
  const remarks = [
    stateOf(task),
    ignoredCheck !== undefined && 'a command changed its check in progress.json, which does not count',
    changedTests && `its check read changed tests: ${abridge(changedTests, 3)}`,
  ]
  return remarks.filter(Boolean).join('; ')
}

function stateOf({ owner, finishedIn, waitsFor, unverified, failing, changed, status, check }: TaskInfo): string {
  if (finishedIn) return `finished in ${finishedIn}, and not merged`
  if (owner) return `claimed by ${owner}`
  if (status === 'stale')
    return failing
      ? 'its check fails'
      : changed?.length
        ? `${abridge(changed, 3)} changed`
        : 'its check has not run here'
  if (unverified) return `unverified: ${check ? 'a command added its check' : 'it has no check'}`
  return status === 'pending' && waitsFor.length > 0 ? `waits for ${abridge(waitsFor)}` : ''
}

function report(options: Common, info: TaskInfo): void {
  const remark = remarkOn(info)
  if (options.json) printJson(info)
  else say(printable(`${info.id}: ${info.status}${remark && ` (${remark})`}`))
}
