// Reads this process's arguments, environment and directory exactly. Node replaces bytes that are not UTF-8, so in that
// case they are read from /proc.
import { existsSync, readFileSync, readlinkSync } from 'node:fs'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { toText } from '../model/paths.ts'
import { definedOnly } from '../model/programs.ts'

function wasMangled(texts: string[]): boolean {
  return texts.some((text) => text.includes('\ufffd')) && existsSync('/proc/self')
}

function readList(name: string): string[] {
  return readFileSync(`/proc/self/${name}`, 'latin1').split('\0').slice(0, -1).map(toText)
}

export function ownArguments(): string[] {
  const given = process.argv.slice(2)
  return wasMangled(given) ? readList('cmdline').slice(-given.length) : given
}

export function ownEnvironment(): Record<string, string> {
  const env = definedOnly(process.env)
  if (!wasMangled(Object.entries(env).flat())) return env
  return Object.fromEntries(
    readList('environ').map((entry) => [entry.slice(0, entry.indexOf('=')), entry.slice(entry.indexOf('=') + 1)]),
  )
}

export function ownDirectory(): string {
  try {
    const cwd = process.cwd()
    return wasMangled([cwd]) ? toText(readlinkSync('/proc/self/cwd', 'latin1')) : cwd
  } catch (cause) {
    throw new PawlError('project-missing', 'the current directory was deleted', {
      hint: prose`change to one that exists; ${cli`ls --all`} lists the workspaces`,
      cause,
    })
  }
}
