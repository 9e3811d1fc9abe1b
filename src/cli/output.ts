// The CLI's output. Data goes to stdout, and everything else to stderr. Writes bypass Node's streams, so that the modes
// of the file descriptors are not changed.

import { writeSync } from 'node:fs'
import { isatty } from 'node:tty'
import pico from 'picocolors'
import { errnoOf } from '../model/errors.ts'
import { printable, withColoursOnly } from '../model/text.ts'
import { inTerminal, isProseFields } from '../model/wording.ts'
import type { Warning } from '../protocol/api.ts'
import { subject } from './hints.ts'

export type Colors = ReturnType<typeof pico.createColors>

const BROKEN_PIPE = 141

export function colorsFor(fd: 1 | 2): Colors {
  return pico.createColors(!process.env.NO_COLOR && process.env.TERM !== 'dumb' && isatty(fd))
}

/**
 * Node's stream for `fd`, if that is a Windows console. Bytes written straight to one are read in its code page, and
 * not as UTF-8, and their control sequences may be shown as text.
 */
export function windowsConsole(fd: number): NodeJS.WriteStream | undefined {
  return process.platform === 'win32' && isatty(fd) ? process[fd === 1 ? 'stdout' : 'stderr'] : undefined
}

export function write(fd: 1 | 2, data: string | Buffer): void {
  const bytes = Buffer.from(data)
  if (windowsConsole(fd)?.write(bytes) !== undefined) return
  for (let at = 0; at < bytes.length; ) {
    try {
      at += writeSync(fd, bytes, at)
    } catch (error) {
      // Another program may have made a shared descriptor non-blocking.
      if (errnoOf(error) === 'EAGAIN') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2)
      else if (fd === 2) return
      else if (errnoOf(error) === 'EPIPE' || errnoOf(error) === 'EOF') process.exit(BROKEN_PIPE)
      else throw error
    }
  }
}

/**
 * Prints bytes that a workspace's program wrote. A pipe or a file gets them exactly. A terminal gets them without any
 * control sequences except colours.
 */
export function printUntrusted(bytes: Buffer): void {
  write(1, isatty(1) ? withColoursOnly(bytes.toString()) : bytes)
}

export function print(...lines: string[]): void {
  if (lines.length > 0) write(1, `${lines.join('\n')}\n`)
}

export function printJson(value: unknown): void {
  // The daemon sends the prose of its hints so that `warn` can add options. It is no part of the output.
  const withoutProse = (name: string, each: unknown): unknown =>
    name === 'prose' && isProseFields(each) ? undefined : each
  print(JSON.stringify(value, withoutProse, isatty(1) ? 2 : undefined))
}

/** Prints lines for a person, on stderr. */
export function say(...lines: string[]): void {
  if (lines.length > 0) write(2, `${lines.join('\n')}\n`)
}

/** Prints notices on stderr. Commands that they quote get the options for this invocation's project and workspace. */
export function warn(...notices: Warning[]): void {
  say(...notices.flatMap(noticeLines))
}

export function noticeLines(notice: Warning): string[] {
  const colors = colorsFor(2)
  const { message, hint } = inTerminal(notice, subject())
  return [`${colors.yellow('pawl:')} ${paragraph(message)}`, ...(hint ? [colors.dim(`hint: ${paragraph(hint)}`)] : [])]
}

/**
 * Escapes the control characters in a message. Only a line break that is followed by an indent is kept: pawl writes
 * those itself, and any other came from a name.
 */
export function paragraph(text: string): string {
  return text
    .split('\n  ')
    .map((line) => printable(line))
    .join('\n  ')
}

/** Formats rows with their columns lined up. The last column is not padded. */
export function table(rows: string[][]): string[] {
  const widths =
    rows[0]?.map((_, column) => rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0)) ?? []
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  )
}

/** Prints a list as JSON or as a table. `what` names the items, for the message that there are none. */
export function printList<T>(
  { json }: { json?: boolean },
  what: string,
  items: T[],
  headings: string[],
  rowOf: (item: T) => string[],
): void {
  if (json) printJson(items)
  else if (items.length === 0) say(`no ${what}`)
  else print(...table([headings, ...items.map(rowOf)]))
}
