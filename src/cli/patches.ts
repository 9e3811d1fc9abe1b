// Shows a patch. A program gets it exactly, and a terminal gets it without ignored files or control characters.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { isatty } from 'node:tty'
import { type DiffOptions, diffQuery } from '../client/changes.ts'
import type { Workspace } from '../client/workspace.ts'
import { PawlError } from '../model/errors.ts'
import { printable } from '../model/text.ts'
import { count } from '../model/units.ts'
import type { ChangeStat, FilePair } from '../protocol/api.ts'
import { connection, waitFor } from './context.ts'
import { gitName, statLines } from './diffstat.ts'
import { colorsFor, say, write } from './output.ts'

export async function printPatch(workspace: Workspace, options: DiffOptions): Promise<void> {
  if (!isatty(1)) return write(1, await waitFor(workspace.diff(options)))
  const { bytes, headers } = await waitFor(
    connection().bytes(`POST /workspaces/${workspace.id}/diff`, { ...diffQuery(options), brief: true }),
  )
  const colors = colorsFor(1)
  const paint = (line: string): string => {
    if (line.startsWith('# held back: ')) return colors.yellow(line)
    if (/^(diff --git|--- |\+\+\+ )/.test(line)) return colors.bold(line)
    return line[0] === '+'
      ? colors.green(line)
      : line[0] === '-'
        ? colors.red(line)
        : line[0] === '@'
          ? colors.cyan(line)
          : line
  }
  write(1, printable(bytes.toString(), '\n\t').split('\n').map(paint).join('\n'))
  sayOmitted(Number(headers['pawl-omitted']))
}

/** Prints the files of the patch that `printPatch` would print: their names, or also their line counts. */
export async function printStat(workspace: Workspace, options: DiffOptions, what: 'names' | 'stat'): Promise<void> {
  const query = { ...diffQuery(options), format: 'stat', brief: isatty(1) } as const
  const { bytes, headers } = await waitFor(connection().bytes(`POST /workspaces/${workspace.id}/diff`, query))
  const stats = JSON.parse(bytes.toString()) as ChangeStat[]
  const columns = Number(process.env.COLUMNS) || (isatty(1) && process.stdout.columns) || 80
  const lines = what === 'stat' ? statLines(stats, columns, colorsFor(1)) : stats.map(gitName)
  write(1, lines.map((line) => `${line}\n`).join(''))
  sayOmitted(Number(headers['pawl-omitted']))
}

function sayOmitted(omitted: number): void {
  if (omitted > 0) say(colorsFor(2).dim(`${count(omitted, 'ignored file')} not shown; name a path after -- to see it`))
}

/** Opens copies of both versions in the user's `git difftool`. */
export async function openDiffTool(workspace: Workspace, options: DiffOptions): Promise<void> {
  const query = { ...diffQuery(options), format: 'files', brief: true } as const
  const pairs = (await waitFor(connection().json(`POST /workspaces/${workspace.id}/diff`, query))) as FilePair[]
  for (const { path, heldBack } of pairs) if (heldBack) say(printable(`held back: ${path}: ${heldBack}`))
  const { spawnSync } = await import('node:child_process')
  const directory = mkdtempSync(join(tmpdir(), 'pawl-diff-'))
  try {
    for (const side of ['before', 'after'] as const) {
      mkdirSync(join(directory, side))
      for (const { path, [side]: data } of pairs) {
        if (data === undefined) continue
        const file = join(directory, side, join('/', path))
        mkdirSync(dirname(file), { recursive: true })
        writeFileSync(file, Buffer.from(data, 'base64'))
      }
    }
    const { status, error } = spawnSync(
      'git',
      ['difftool', '--no-prompt', '--no-index', join(directory, 'before'), join(directory, 'after')],
      { stdio: 'inherit' },
    )
    // Status 1 only means that there were differences.
    if (error || (status ?? 2) > 1)
      throw new PawlError('refused', 'git difftool failed', {
        hint: 'choose a tool with `git config --global diff.tool NAME`',
      })
  } finally {
    rmSync(directory, { recursive: true, force: true })
  }
}
