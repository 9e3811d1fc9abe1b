import { readFileSync } from 'node:fs'

/** An id that changes at every boot. Data that was never flushed to disk can be trusted only within the boot that wrote it. */
export function bootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim()
}
