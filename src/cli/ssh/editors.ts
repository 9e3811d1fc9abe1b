// The editors that can open a folder over SSH, and how each is started.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'

const likeVsCode = (folder: string): string[] => ['--folder-uri', `vscode-remote://ssh-remote+${folder}`]

/** `programs` are the names of an editor's command. `args` is given the host, followed by the path as in a URL. */
const EDITORS = {
  code: { programs: ['code', 'code-insiders'], args: likeVsCode },
  cursor: { programs: ['cursor'], args: likeVsCode },
  zed: { programs: ['zed', 'zeditor'], args: (folder: string) => [`ssh://${folder}`] },
}
const OTHER_NAMES: Record<string, string> = { vscode: 'code' }

export interface Editor {
  name: string
  program: string
  args(folder: string): string[]
}

/** Finds the editor of that name. Without a name, it prefers the one in $VISUAL or $EDITOR to the others. */
export function findEditor(given: string | undefined): Editor {
  const all = Object.entries(EDITORS).flatMap(([kind, { programs, args }]) =>
    programs.map((name) => ({ kind, name, args, program: onPath(name) })),
  )
  const wanted = given && (OTHER_NAMES[given.toLowerCase()] ?? given.toLowerCase())
  const candidates = all.filter(({ kind, name }) => wanted === undefined || wanted === kind || wanted === name)
  const otherwise = prose`any editor that uses OpenSSH can open the host that ${cli`ssh-config --install`} names`
  if (candidates.length === 0)
    throw new PawlError('invalid', `pawl can open code, cursor and zed, and not ${JSON.stringify(given)}`, {
      hint: otherwise,
    })
  const installed = candidates.flatMap(({ program, ...editor }) => (program ? { ...editor, program } : []))
  const usual = (process.env.VISUAL || process.env.EDITOR || '').split(/[\s/\\]/)
  const editor = installed.find(({ name }) => usual.includes(name)) ?? installed[0]
  if (editor) return editor
  throw new PawlError('not-found', `found no ${wanted ?? 'code, cursor or zed'} command on PATH`, {
    hint: prose`install the editor's shell command; ${otherwise}`,
  })
}

/** Runs the editor's command, which hands the folder to a window and exits. */
export async function openFolder({ name, program, args }: Editor, host: string, directory: string): Promise<void> {
  const words = args(host + directory.split('/').map(encodeURIComponent).join('/'))
  // Windows runs a batch file only through its shell. The words have no quote, because they are encoded.
  const child = program.endsWith('.cmd')
    ? spawn([program, ...words].map((word) => `"${word}"`).join(' '), { shell: true, stdio: ['ignore', 2, 2] })
    : spawn(program, words, { stdio: ['ignore', 2, 2] })
  const [status, signal] = await once(child, 'exit')
  if (status !== 0) throw new PawlError('unavailable', `${name} ended with ${status ?? signal}`)
}

function onPath(name: string): string | undefined {
  const names = process.platform === 'win32' ? [`${name}.exe`, `${name}.cmd`] : [name]
  return (process.env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .flatMap((directory) => names.map((each) => join(directory, each)))
    .find((path) => existsSync(path))
}
