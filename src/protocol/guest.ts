// What the daemon says to a supervisor in a virtual machine, besides what it says to any.
import type { BytePath } from '../model/paths.ts'
import type { MountPlan, SupervisorCalls } from './supervisor.ts'

/** Places in the guest's own root, which no command sees. */
export const GUEST = {
  runtime: '/run/own',
  work: '/run/work',
  snapshot: '/run/snapshot',
  image: '/run/image',
  lent: '/run/lent',
  groups: '/run/groups',
}

/** The serial numbers of the disks that a template has only stand-ins for. */
export const DISKS = ['image', 'snapshot', 'work'] as const
export const PORTS = { stream: 'supervisor', pulse: 'pulse' }
export const GUEST_NAME = 'pawl'

/** A restored guest's clock is behind, and its copies would all draw the same random numbers. */
export interface Attunement {
  /** Milliseconds since 1970. */
  now: number
  /** In hex. */
  seed: string
}

/** Until `begin`, which the next connection finds done. */
export interface BootCalls {
  hello(parameters: object): { version: number }
  begin(parameters: Attunement & { plan: MountPlan; isBlank: boolean }): void
}

export interface GuestCalls extends SupervisorCalls {
  /** With `thaw`, its processes go on afterwards. */
  attune(parameters: Attunement & { thaw: boolean }): void
  /** The host's version of a closed file, for a read that was approved. */
  lend(parameters: { path: BytePath; mode: number; bytes: Buffer }): void
}
