// A user whom only SSSD, systemd-homed or LDAP knows has no line in /etc/passwd, and a workspace cannot reach those
// services. Without a name, `whoami`, ssh and Git fail. So the workspace gets copies of the files that list the user.
import { spawnSync } from 'node:child_process'
import type { BytePath } from '../../model/paths.ts'

/** The sources in nsswitch.conf that ask a server, each with its action, such as `[NOTFOUND=return]`. */
const SERVICES = /[ \t]+(sss|ldap|winbind|nis|nisplus)(?!\S)([ \t]+\[.*?\])?/g
const PATIENCE_MS = 5000

const entries = new Map<string, BytePath | undefined>()

/** /etc/passwd and /etc/group with the user's own line added, where it is missing. */
export function userFiles(read: (file: BytePath) => BytePath | undefined): [BytePath, BytePath][] {
  const ids = { passwd: process.getuid?.(), group: process.getgid?.() }
  return Object.entries(ids).flatMap(([database, id]): [BytePath, BytePath][] => {
    const file = `/etc/${database}`
    const text = read(file)
    if (text === undefined || new RegExp(`^[^:\n]*:[^:\n]*:${id}:`, 'm').test(text)) return []
    const entry = lookUp(database, String(id))
    // It goes first, so that it also wins over a local account of the same name.
    return entry ? [[file, `${entry}\n${text}`]] : []
  })
}

/** Takes the services out of nsswitch.conf. Each look-up would otherwise try their sockets, and be denied. */
export function withoutServices(nsswitch: BytePath): BytePath {
  return nsswitch.replace(/^(\w+:)([^#\n]*)/gm, (line, database: string, sources: string) => {
    const kept = ` ${sources}`.replace(SERVICES, '').trim()
    if (kept === sources.trim()) return line
    return `${database} ${/\b(files|compat)\b/.test(kept) ? kept : `files ${kept}`} `
  })
}

/** Asks the host's name service, once. The entry loses its password hash, and a group loses its list of members. */
function lookUp(database: string, id: string): BytePath | undefined {
  if (!entries.has(database)) {
    const options = { encoding: 'latin1', timeout: PATIENCE_MS, cwd: '/' } as const
    const { status, stdout } = spawnSync('getent', [database, id], options)
    const [name, , ...rest] = status === 0 ? (stdout.split('\n')[0] ?? '').split(':') : []
    entries.set(database, name && [name, 'x', ...(database === 'group' ? [id, ''] : rest)].join(':'))
  }
  return entries.get(database)
}
