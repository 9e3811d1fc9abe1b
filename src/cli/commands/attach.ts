import type { Command } from 'commander'
import { type Common, inWorkspace, openWorkspace, waitFor } from '../context.ts'
import { view } from '../run/viewer.ts'
import { wholeNumber } from '../values.ts'

export function attach(program: Command): void {
  inWorkspace(
    program.command('attach [step]').description("follow a command's output, by default the latest that runs"),
  )
    .option('--offset <bytes>', 'begin at this byte of its output', wholeNumber('a number of bytes', 0))
    .option('--read-only', 'pass no keys to it')
    .action(async (step: string | undefined, options: Common & { offset?: number; readOnly?: boolean }) => {
      const workspace = await openWorkspace(options)
      process.exitCode = await view(
        await waitFor(workspace.attach(step, { offset: options.offset })),
        !options.readOnly,
      )
    })
}
