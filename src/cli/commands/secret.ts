import { createInterface } from 'node:readline'
import type { Command } from 'commander'
import { beyondLimit, SECRET_BYTES } from '../../model/limits.ts'
import { type Common, dataVerb, pawl } from '../context.ts'
import { printJson, printList, say } from '../output.ts'
import { readText } from '../read-text.ts'
import { repeated } from '../values.ts'

export function secret(program: Command): void {
  const parent = program.command('secret').description('values that workspaces can use, but cannot read')

  dataVerb(parent, 'set', 'store stdin as one, or replace it')
    .argument('<name>')
    .requiredOption('--host <host...>', 'a host that may get it: NAME, *.NAME or NAME:PORT', repeated)
    .action(async (name: string, options: Common & { host: string[] }) => {
      const value = process.stdin.isTTY ? await typedValue(name) : await pipedValue()
      const stored = await pawl().secrets.set(name, value, { hosts: options.host })
      if (options.json) printJson(stored)
      else say(`stored the secret ${name} for ${stored.hosts.join(', ')}`)
    })

  dataVerb(parent, 'ls', 'list their names and hosts')
    .alias('list')
    .action(async (options: Common) => {
      printList(options, 'secrets', await pawl().secrets.list(), ['NAME', 'HOSTS', 'UPDATED'], (each) => [
        each.name,
        each.hosts.join(', '),
        each.updatedAt,
      ])
    })

  dataVerb(parent, 'rm', 'remove one, from running workspaces too')
    .argument('<name>')
    .action(async (name: string, options: Common) => {
      const removed = await pawl().secrets.remove(name)
      if (options.json) printJson(removed)
      else say(`removed the secret ${name}`)
    })
}

/** Reads stdin. A single line loses its line end, which `echo` adds. Several lines, such as a key, stay as they are. */
async function pipedValue(): Promise<string> {
  const tooLarge = beyondLimit(`a secret can have ${SECRET_BYTES} bytes`)
  const text = await readText(process.stdin, 'stdin', SECRET_BYTES + '\r\n'.length, tooLarge)
  return text.replace(/^([^\r\n]*)\r?\n$/, '$1')
}

/** Reads from the terminal without showing what is typed. It ends at Ctrl-D, so a pasted key never reaches the shell. */
async function typedValue(name: string): Promise<string> {
  const reader = createInterface({ input: process.stdin, terminal: true, historySize: 0 })
  reader.on('SIGINT', () => process.kill(process.pid, 'SIGINT'))
  say(`type or paste the value of ${name}, which is not shown, and then press Enter and Ctrl-D`)
  const lines: string[] = []
  for await (const line of reader) lines.push(line)
  const value = lines.join('\n').trim()
  return value.includes('\n') ? `${value}\n` : value
}
