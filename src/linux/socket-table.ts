// Reads from /proc which sockets use which ports in the caller's network namespace.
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

/** The names in /proc of the sockets whose own port is `port`. */
export function socketsOnPort(protocol: 'udp' | 'tcp', port: number): string[] {
  const row = new RegExp(`^ *\\d+: \\w+:${port.toString(16).padStart(4, '0')} (?:\\S+ +){7}(\\d+)`, 'gim')
  // Each table takes a while to read, and few clients use the second.
  for (const name of [protocol, `${protocol}6`]) {
    const found = Array.from(table(name).matchAll(row), ([, inode]) => `socket:[${inode}]`)
    if (found.length > 0) return found
  }
  return []
}
