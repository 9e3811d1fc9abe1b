import { buffer } from 'node:stream/consumers'
import type { Command } from 'commander'
import { decodeText } from '../../model/encoding.ts'
import { printable } from '../../model/text.ts'
import { type Common, pawl, scopedVerb, scopeOf, waitFor } from '../context.ts'
import { print, printJson, say, table } from '../output.ts'

export function sql(program: Command): void {
  scopedVerb(
    program,
    'sql <query>',
    'run a SELECT over steps, effects, changes, checks, approvals and workspaces; - is stdin',
  ).action(async (given: string, options: Common) => {
    const query = given === '-' ? decodeText(await buffer(process.stdin), 'stdin').replace(/^\ufeff/, '') : given
    const { columns, rows } = await waitFor(pawl().sql(query, scopeOf(options)))
    // Two columns may have the same name, but an object's keys cannot, so number the duplicates.
    const keys = columns.map((name, at) => (columns.indexOf(name) < at ? `${name}:${at + 1}` : name))
    if (options.json) printJson(rows.map((row) => Object.fromEntries(keys.map((key, at) => [key, row[at]]))))
    else if (rows.length === 0) say('no rows')
    else print(table([columns, ...rows].map((row) => row.map((cell) => printable(String(cell ?? ''))))).join('\n'))
  })
}
