import type { Command } from 'commander'
import { type Common, connection, dataVerb } from '../context.ts'
import { printList } from '../output.ts'
import { wholeNumber } from '../values.ts'

type Options = Common & { tenant?: string; after?: number; limit?: number }

const HEADINGS = ['ID', 'TIME', 'TENANT', 'ACTOR', 'ACTION', 'SUBJECT', 'OUTCOME']

export function audit(program: Command): void {
  dataVerb(program, 'audit', 'list who changed what, and who was refused')
    .option('--tenant <name>', "only this tenant's entries")
    .option('--after <id>', 'the entries that follow this one, and not the latest', wholeNumber("an entry's id", 0))
    .option('--limit <n>', 'at most this many (default: 100)', wholeNumber('a number from 1 to 10000', 1, 10_000))
    .action(async (options: Options) => {
      const { tenant: only, after, limit } = options
      const entries = await connection().json('GET /audit', { tenant: only, after, limit })
      printList(options, 'entries', entries, HEADINGS, ({ id, at, tenant, actor, workspace, ...entry }) => [
        String(id),
        at,
        tenant ?? '-',
        actor ?? entry.address ?? '-',
        entry.action,
        Object.entries({ workspace, ...entry.subject })
          .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`))
          .join(' '),
        `${entry.outcome ?? 'unfinished'}${entry.count ? ` (${entry.count} times)` : ''}`,
      ])
    })
}
