// The additional calls and constants that the daemon shares with a supervisor inside a virtual machine.
import type { BytePath } from '../model/paths.ts'
import type { MountPlan, SupervisorCalls } from './supervisor.ts'

/** Paths in the guest's own root filesystem, which commands cannot see. */
export const GUEST = {
  runtime: '/run/own',
  work: '/run/work',
  snapshot: '/run/snapshot',
  image: '/run/image',
  lent: '/run/lent',
  groups: '/run/groups',
}

/**
 * The serial numbers of a guest's disks. A template, the saved machine that guests start from, has only stand-ins for
 * them.
 */
export const DISKS = ['image', 'snapshot', 'work'] as const
export const PORTS = { stream: 'supervisor', pulse: 'pulse' }
export const GUEST_NAME = 'pawl'

/**
 * The current time and a fresh random seed. A restored guest's clock is behind, and its copies would otherwise all draw
 * the same random numbers.
 */
export interface ClockAndSeed {
  /** Milliseconds since 1970. */
  now: number
  /** In hex. */
  seed: string
}

/** The calls that a guest answers until `begin` has set it up. The next connection gets `GuestCalls`. */
export interface BootCalls {
  hello(parameters: object): { version: number }
  begin(parameters: ClockAndSeed & { plan: MountPlan; isBlank: boolean }): void
}

export interface GuestCalls extends SupervisorCalls {
  /** Sets the guest's clock and reseeds its random numbers. With `thaw`, its processes resume afterwards. */
  attune(parameters: ClockAndSeed & { thaw: boolean }): void
  /** Gives the guest the host's version of a closed file, for a read that was approved. */
  lend(parameters: { path: BytePath; mode: number; bytes: Buffer }): void
}
