// Reads from /proc which TCP ports have a listener in the caller's network namespace.
import { readFileSync } from 'node:fs'
import { tolerate } from '../model/errors.ts'

function table(name: string): string {
  return tolerate(['ENOENT', 'EACCES'], () => readFileSync(`/proc/self/net/${name}`, 'latin1')) ?? ''
}

export function hasTcpListener(port: number): boolean {
  const listening = new RegExp(`^ *\\d+: \\w+:${port.toString(16).padStart(4, '0')} \\w+:0000 0A `, 'im')
  return listening.test(table('tcp')) || listening.test(table('tcp6'))
}

/** Maps each listening socket's name in /proc, such as `socket:[123]`, to its port. */
export function tcpListeners(): Map<string, number> {
  const rows = (table('tcp') + table('tcp6')).matchAll(/^ *\d+: \w+:(\w+) \w+:0000 0A (?:\S+ +){5}(\d+)/gm)
  return new Map(Array.from(rows, ([, port = '', inode]) => [`socket:[${inode}]`, Number.parseInt(port, 16)]))
}
