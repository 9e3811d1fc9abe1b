import { check, declare } from '../libc.ts'

const prctl = declare('int prctl(int option, long a, long b, long c, long d)')
const capget = declare('int capget(void *header, void *data)')
const capset = declare('int capset(void *header, const void *data)')

const PR_CAPBSET_READ = 23
const PR_CAPBSET_DROP = 24
const PR_SET_NO_NEW_PRIVS = 38
/** chown, dac_override, fowner, fsetid, kill, setgid, setuid and setfcap: what a package manager needs. */
const FILE_CAPABILITIES = 0x800000fb
const CAP_SYS_ADMIN = 21

// Effective, permitted and inheritable, for the low 32 capabilities and then the high ones.
type Sets = [number, number, number, number, number, number]

function header(): Buffer {
  const VERSION_3 = 0x20080522
  const bytes = Buffer.alloc(8)
  bytes.writeUInt32LE(VERSION_3)
  return bytes
}

function read(): Sets {
  const sets = new Uint32Array(6)
  check(capget(header(), new Uint8Array(sets.buffer)), 'capget')
  return [...sets] as Sets
}

function write(sets: Sets): void {
  check(capset(header(), new Uint8Array(Uint32Array.from(sets).buffer)), 'capset')
}

export function canAdministerSystem(): boolean {
  return (read()[0] & (1 << CAP_SYS_ADMIN)) !== 0
}

/**
 * Drops the capabilities of programs that this thread starts from now on. Under root they keep only
 * `FILE_CAPABILITIES`. The thread's own stay in its permitted set, for `withCapabilities`.
 */
export function confineChildren(): void {
  const kept = process.getuid?.() === 0 ? FILE_CAPABILITIES : 0
  for (let capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++) {
    const keep = capability < 32 && (kept >>> capability) & 1
    if (!keep) check(prctl(PR_CAPBSET_DROP, capability, 0, 0, 0), 'drop a capability')
  }
  // An empty inheritable set empties the ambient set too.
  const [, low, , , high] = read()
  write([kept & low, low, 0, 0, high, 0])
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 'forbid new privileges')
}

export function withCapabilities<T>(action: () => T): T {
  const before = read()
  const [, low, , , high] = before
  write([low, low, 0, high, high, 0])
  try {
    return action()
  } finally {
    write(before)
  }
}
