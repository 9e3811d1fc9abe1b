// Calls that act on the whole kernel, which pawl makes only inside a VM.
import { closeSync, openSync } from 'node:fs'
import { check, declare, ioctl } from './libc.ts'

const clockSettime = declare('int clock_settime(int clock, const void *time)')

export function setClock(milliseconds: number): void {
  const CLOCK_REALTIME = 0
  const time = BigInt64Array.of(BigInt(Math.floor(milliseconds / 1000)), BigInt((milliseconds % 1000) * 1e6))
  check(clockSettime(CLOCK_REALTIME, new Uint8Array(time.buffer)), 'set the clock')
}

/** Reseeds the kernel's random number generator, so that all its later output depends on `seed`. */
export function reseed(seed: Buffer): void {
  const [RNDADDENTROPY, RNDRESEEDCRNG] = [0x40085203, 0x5207]
  const bitsAndBytes = new Uint8Array(Int32Array.of(8 * seed.length, seed.length).buffer)
  withOpen('/dev/urandom', (fd) => {
    check(ioctl(fd, RNDADDENTROPY, Buffer.concat([bitsAndBytes, seed])), 'add entropy')
    check(ioctl(fd, RNDRESEEDCRNG, null), 'reseed')
  })
}

/** Flushes a filesystem, leaving it as clean as an unmount would, and blocks all further changes to it. */
export function freezeFilesystem(directory: string): void {
  const FIFREEZE = 0xc0045877
  withOpen(directory, (fd) => check(ioctl(fd, FIFREEZE, null), 'freeze a filesystem'))
}

function withOpen(path: string, action: (fd: number) => void): void {
  const fd = openSync(path, 'r')
  try {
    action(fd)
  } finally {
    closeSync(fd)
  }
}
