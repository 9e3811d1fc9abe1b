// Remembers which names a workspace was given each address for, so that a connection can be judged by name. It lives in
// the supervisor, and so lasts as long as any process that may have cached an address: through a pause, a fork of a
// virtual machine and a restart of the daemon.
import { canonicalHost } from '../../policy/hosts.ts'
import { MOST_NAMES } from '../../protocol/supervisor.ts'

/** The stand-in addresses. They lie in 198.18.0.0/15, which is reserved for tests of network devices. */
const STAND_INS = { first: 0xc6120100, count: 0x1fe00 }
export const ADDRESS_MASK = '255.254.0.0'
const MOST_ADDRESSES = 200_000
const PRUNE_FROM = 256

export class AddressBook {
  private readonly standIns = new Map<string, string>()
  /** The names of each address, with the one that was looked up last at the end. */
  private readonly names = new Map<string, Set<string>>()
  /** The names that each process has looked up, by its pid. */
  private readonly lookups = new Map<number, Set<string>>()
  private readonly isAlive: (pid: number) => boolean
  private pruneAt = PRUNE_FROM

  constructor(isAlive: (pid: number) => boolean) {
    this.isAlive = isAlive
  }

  /** The address that stands for a name whose true ones the workspace does not get. Undefined if none is left. */
  standInFor(name: string): string | undefined {
    if (!this.standIns.has(name) && this.standIns.size < STAND_INS.count) {
      const number = STAND_INS.first + this.standIns.size
      const address = [24, 16, 8, 0].map((shift) => (number >>> shift) & 0xff).join('.')
      this.standIns.set(name, address)
      this.names.set(address, new Set([name]))
    }
    return this.standIns.get(name)
  }

  /** Records that a process is given a name's true addresses. Returns false if there is no room, so it must not be. */
  add(pid: number, name: string, addresses: string[]): boolean {
    const keys = addresses.map(canonicalHost)
    if (this.names.size >= MOST_ADDRESSES && !keys.every((key) => this.names.has(key))) return false
    for (const key of keys) {
      const names = this.names.get(key) ?? new Set()
      names.delete(name)
      this.names.set(key, names.add(name))
    }
    this.lookups.set(pid, (this.lookups.get(pid) ?? new Set<string>()).add(name))
    if (this.lookups.size >= this.pruneAt) {
      for (const each of this.lookups.keys()) if (!this.isAlive(each)) this.lookups.delete(each)
      this.pruneAt = PRUNE_FROM + 2 * this.lookups.size
    }
    return true
  }

  has(address: string, name: string): boolean {
    return this.names.get(canonicalHost(address))?.has(name) === true
  }

  /**
   * The names that a process may mean by an address, latest first. They are those that it looked up itself, or else
   * those that any process did. `isSecondHand` says that the process may have had no name in mind.
   */
  namesAt(address: string, pid: number): { names: string[]; isSecondHand: boolean } {
    const all = [...(this.names.get(canonicalHost(address)) ?? [])].reverse()
    const own = all.filter((name) => this.lookups.get(pid)?.has(name) || this.standIns.get(name) === address)
    return { names: (own.length > 0 ? own : all).slice(0, MOST_NAMES), isSecondHand: own.length === 0 }
  }
}
