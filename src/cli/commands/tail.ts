import type { Command } from 'commander'
import { type Common, inWorkspace, openWorkspace } from '../context.ts'
import { printUntrusted } from '../output.ts'
import { wholeNumber } from '../values.ts'

export function tail(program: Command): void {
  inWorkspace(program.command('tail <service>').description("print the end of a service's output"))
    .option('-n, --lines <count>', 'how many of its last lines (default: 100)', wholeNumber('a number of lines', 0))
    .option('-f, --follow', 'go on with new output until the service is stopped')
    .action(async (name: string, options: Common & { lines?: number; follow?: boolean }) => {
      const { services } = await openWorkspace(options)
      for await (const text of services.tail(name, { lines: options.lines, follow: options.follow }))
        printUntrusted(Buffer.from(text))
    })
}
