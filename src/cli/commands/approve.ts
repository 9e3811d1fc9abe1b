import type { Command } from 'commander'
import { cliIn, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import { type Common, openWorkspace, subjectFor, waitFor, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function approve(program: Command): void {
  workspaceVerb(program, 'approve [checkpoint]', 'give your word on one exact state; a later change voids it')
    .option('--reject', 'reject it: apply and commit refuse while the files stay as they are')
    .option('-m, --message <text>', 'a comment for the record')
    .action(async (checkpoint: string | undefined, options: Common & { reject?: boolean; message?: string }) => {
      const workspace = await openWorkspace(options)
      const approval = await waitFor(
        workspace.approve({ checkpoint, reject: options.reject, comment: options.message }),
      )
      const { verdict, step, status } = approval
      if (options.json) printJson(approval)
      else say(`${verdict} checkpoint ${step}`)
      if (status === 'holds') return
      const subject = subjectFor(workspace)
      warn(
        worded({
          message: 'the files have changed since then, so it does not hold for them as they are',
          hint: prose`see how with ${cliIn(subject)`diff ${step}`}, or go back with ${cliIn(subject)`restore ${step}`}`,
        }),
      )
    })
}
