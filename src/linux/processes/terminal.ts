import { constants, openSync } from 'node:fs'
import type { BytePath } from '../../model/paths.ts'
import { check, ioctl } from '../libc.ts'

const TCGETS = 0x5401
const TCSETS = 0x5402
const TIOCGPGRP = 0x540f
const TIOCSWINSZ = 0x5414
const TIOCGPTN = 0x80045430
const TIOCSPTLCK = 0x40045431
const [INPUT, OUTPUT, LOCAL] = [0, 4, 12]

export interface PseudoTerminal {
  master: number
  /** The path of the terminal's other end, as seen by a process whose root directory is `root`. */
  slave: BytePath
}

export function openTerminal(root: BytePath): PseudoTerminal {
  const master = openSync(`${root}/dev/pts/ptmx`, constants.O_RDWR | constants.O_NOCTTY | constants.O_NONBLOCK)
  const number = Buffer.alloc(4)
  check(ioctl(master, TIOCSPTLCK, number), 'unlock terminal')
  check(ioctl(master, TIOCGPTN, number), 'name terminal')
  return { master, slave: `/dev/pts/${number.readUInt32LE()}` }
}

/**
 * Puts a terminal in UTF-8 mode. With `relayed`, it also turns off echo and newline translation, because another
 * terminal already does both.
 */
export function configureTerminal(master: number, { relayed }: { relayed: boolean }): void {
  const [IUTF8, OPOST, ECHO] = [0x4000, 0x1, 0x8]
  const modes = Buffer.alloc(64)
  check(ioctl(master, TCGETS, modes), 'read terminal modes')
  modes.writeUInt32LE(modes.readUInt32LE(INPUT) | IUTF8, INPUT)
  if (relayed) {
    modes.writeUInt32LE(modes.readUInt32LE(OUTPUT) & ~OPOST, OUTPUT)
    modes.writeUInt32LE(modes.readUInt32LE(LOCAL) & ~ECHO, LOCAL)
  }
  check(ioctl(master, TCSETS, modes), 'set terminal modes')
}

/** Whether the terminal's program reads each key as it is typed, as an editor or a shell's prompt does. */
export function takesKeys(master: number): boolean {
  const ICANON = 0x2
  const modes = Buffer.alloc(64)
  return ioctl(master, TCGETS, modes) === 0 && !(modes.readUInt32LE(LOCAL) & ICANON)
}

export function resizeTerminal(master: number, rows: number, columns: number): void {
  ioctl(master, TIOCSWINSZ, new Uint8Array(Uint16Array.of(rows, columns, 0, 0).buffer))
}

export function foregroundGroup(master: number): number | undefined {
  const group = Buffer.alloc(4)
  return ioctl(master, TIOCGPGRP, group) === 0 && group.readInt32LE() > 1 ? group.readInt32LE() : undefined
}
