// ssh refuses to include a file that belongs to neither the user nor root, and in a user namespace root's files seem to
// be nobody's. So a workspace gets its own copy of each such file.
import { constants, statSync } from 'node:fs'
import { posix } from 'node:path'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, toText } from '../../model/paths.ts'
import type { Gate } from '../../model/rules.ts'
import { expand, parsePattern } from '../../policy/pattern.ts'
import type { HostListings } from './listings.ts'

const { S_IROTH, S_IWGRP, S_IWOTH } = constants
const INCLUDE = /^[ \t]*include[ \t=]+(.*)$/gim
const ARGUMENT = /"([^"]*)"|'([^']*)'|(#.*)|\S+/g
const MOST_FILES = 200

/** Returns stand-ins for root's files among ssh's settings. */
export function sshIncludes(hostListings: HostListings, home: BytePath): Gate[] {
  if (process.getuid?.() === 0) return []
  const seen = new Set<BytePath>()
  const gates: Gate[] = []
  // A relative path starts at /etc/ssh in the system's settings, and at ~/.ssh in the user's.
  const visit = (file: BytePath, start: BytePath, isChecked = true): void => {
    const path = hostListings.realPath(file)
    if (!path || seen.size >= MOST_FILES) return
    const text = hostListings.fromFile(path, 'ssh', (whole) => whole)
    if (text === undefined) return
    if (isChecked && isRoots(path) && !gates.some((gate) => gate.path === path))
      gates.push({ path, rule: 'read-only', standIn: text })
    if (seen.has(path)) return
    seen.add(path)
    for (const name of includedBy(text))
      for (const match of matchesOf(hostListings, name.startsWith('~/') ? home + name.slice(1) : name, start))
        visit(match, start)
  }
  visit('/etc/ssh/ssh_config', '/etc/ssh', false)
  visit(child(home, '.ssh/config'), child(home, '.ssh'))
  return gates
}

function includedBy(text: BytePath): BytePath[] {
  return [...text.matchAll(INCLUDE)].flatMap(([, line = '']) =>
    [...line.matchAll(ARGUMENT)].flatMap(([word, double, single, comment]) =>
      comment ? [] : (double ?? single ?? word),
    ),
  )
}

function matchesOf(hostListings: HostListings, glob: BytePath, start: BytePath): BytePath[] {
  // To ssh, `**` is only `*`.
  const text = toText(posix.resolve(start, glob)).replace(/\*+/g, '*')
  const { prefix, rest } = parsePattern(text, { home: '/', project: '/' })
  const real = hostListings.realPath(prefix)
  return real ? expand(hostListings.listing(real), rest).map((path) => child(real, path)) : []
}

/** Whether a file is root's, public, and safe in ssh's eyes. One that ssh refuses on the host stays refused. */
function isRoots(path: BytePath): boolean {
  const stats = tolerate([...VANISHED, 'EACCES'], () => statSync(native(path)))
  return stats?.uid === 0 && (stats.mode & (S_IROTH | S_IWGRP | S_IWOTH)) === S_IROTH
}
