// The files of /etc that are replaced in a workspace, so that every name lookup goes to its own name server, and
// the user's account is known there.
import { hostname } from 'node:os'
import type { BytePath } from '../../model/paths.ts'
import type { Gate } from '../../model/rules.ts'
import { NAME_SERVER } from '../../protocol/home.ts'
import { userFiles, withoutServices } from './user-files.ts'

/** The host applies its own search list. Without `search .`, the C library would add the machine's domain first. */
export const RESOLV_CONF = `nameserver ${NAME_SERVER}\nsearch .\n`

export function networkFiles(read: (file: BytePath) => BytePath | undefined): Gate[] {
  // One address for `localhost`, so that one connection is one question.
  const loopback = read('/etc/hosts')?.match(/^[ \t]*127\..*\n/gm) ?? []
  const nsswitch = read('/etc/nsswitch.conf')?.replace(/^hosts:.*$/m, 'hosts: files dns')
  const files: [BytePath, BytePath | undefined][] = [
    ['/etc/resolv.conf', RESOLV_CONF],
    ['/etc/hosts', ['127.0.0.1 localhost\n', ...loopback, `127.0.0.1 ${hostname()}\n`].join('')],
    ['/etc/nsswitch.conf', nsswitch && withoutServices(nsswitch)],
    ...userFiles(read),
  ]
  return files.flatMap(([path, standIn]): Gate[] =>
    standIn === undefined ? [] : [{ path, rule: 'read-only', standIn }],
  )
}
