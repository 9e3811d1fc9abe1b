// Explains a failure that comes from how this process is confined: by sysctls, AppArmor, a container or another sandbox.
import { cli, type Hint, prose } from '../../model/hints.ts'
import { abridge } from '../../model/units.ts'

/** The kinds of namespace that a workspace needs, by their names in the sysctls `user.max_*_namespaces`. */
export const NAMESPACES = { user: 'user', net: 'network', mnt: 'mount', pid: 'pid', uts: 'UTS', ipc: 'IPC' }
export type NamespaceKind = keyof typeof NAMESPACES

export interface Confinement {
  kernel: string
  privileged: boolean
  container: boolean
  /** Whether this process is in a user namespace already. The limits of the ones around it cannot be read. */
  nested: boolean
  hasSeccompFilter: boolean
  /** Whether `unshare --user` works. */
  makesUserNamespace: boolean
  namespaceLimits: Partial<Record<NamespaceKind, number | undefined>>
  /** Whether `kernel.unprivileged_userns_clone`, which Debian's and some hardened kernels have, is 0. */
  onlyRootMayUnshare: boolean
  /** The mounts that cover parts of /proc. */
  maskedInProc: string[]
  apparmorRestricts: boolean
  /** The command that lifts that restriction for pawl. */
  apparmorRemedy: string
  /** Whether that command has been run and has had its effect. */
  launcherWorks: boolean
}

export interface Blocker {
  detail: string
  remedy: Hint
}

/** The limit that a new user namespace starts with. */
const UNLIMITED = 2 ** 31 - 1
const USUAL_LIMIT = 15_000
const CONTAINER_REMEDY =
  'start it with `docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined ' +
  '--security-opt systempaths=unconfined -v pawl:/pawl -e PAWL_HOME=/pawl …`; ' +
  'Podman has `unmask=ALL` in place of `systempaths=unconfined`'
/** The daemon stays in the sandbox that it was started in, whoever calls it later. */
const OUTSIDE = prose`end the daemon with ${cli`daemon stop`}, and run pawl outside the sandbox`

export function confinementBlocker(facts: Confinement, failure: string): Blocker | undefined {
  if (/seccomp.*EBUSY/.test(failure)) return listenerBlocker(facts)
  const exhausted = exhaustedNamespace(facts, failure)
  if (exhausted) return limitBlocker(facts, exhausted)
  const isRefused = /not permitted|permission denied|not implemented|EPERM|EACCES|ENOSYS|refused/i.test(failure)
  return isRefused ? refusalBlocker(facts, failure) : undefined
}

/** The kind of namespace of which the kernel allowed no more. It reports that as ENOSPC, as it does a full disk. */
export function exhaustedNamespace(facts: Confinement, failure: string): NamespaceKind | undefined {
  if (!/no space left/i.test(failure)) return undefined
  if (failure.startsWith('unshare:')) return facts.privileged || facts.makesUserNamespace ? 'net' : 'user'
  return (Object.keys(NAMESPACES) as NamespaceKind[]).find((kind) =>
    failure.includes(` ${NAMESPACES[kind]} namespace:`),
  )
}

/** The command that sets a sysctl now and at each boot. The last file by name wins, and hardening guides use `99-`. */
export function persistently(name: string, value: number): string {
  return `echo ${name}=${value} | sudo tee -a /etc/sysctl.d/zz-pawl.conf && sudo sysctl -w ${name}=${value}`
}

function listenerBlocker({ kernel }: Confinement): Blocker {
  if (!/microsoft|WSL/i.test(kernel))
    return {
      detail: 'another sandbox already traces this process with seccomp, and Linux allows only one',
      remedy: OUTSIDE,
    }
  return {
    detail: "WSL's mirrored networking already traces this process with seccomp, and Linux allows only one tracer",
    remedy:
      'on Windows, set `networkingMode=nat` under `[wsl2]` in `%UserProfile%\\.wslconfig`, and run `wsl --shutdown`',
  }
}

function limitBlocker({ namespaceLimits, nested }: Confinement, kind: NamespaceKind): Blocker {
  const [name, sysctl, limit = UNLIMITED] = [NAMESPACES[kind], `user.max_${kind}_namespaces`, namespaceLimits[kind]]
  const orTooDeep = kind === 'pid' || (kind === 'user' && nested) ? ', or they are nested 32 deep already' : ''
  if (limit === UNLIMITED) {
    return {
      detail: `an outer sandbox or its host allows no more ${name} namespaces (${sysctl})${orTooDeep}`,
      remedy: prose`${OUTSIDE}; or raise that limit where it is set`,
    }
  }
  const wanted = Math.min(UNLIMITED, Math.max(USUAL_LIMIT, 2 * limit))
  return {
    detail:
      limit === 0
        ? `${name} namespaces are switched off`
        : `the ${name} namespaces that ${sysctl}=${limit} allows are used up${orTooDeep}`,
    remedy: nested
      ? prose`run \`sysctl ${sysctl}=${wanted}\` as root of the sandbox that pawl runs in; or ${OUTSIDE}`
      : persistently(sysctl, wanted),
  }
}

function refusalBlocker(facts: Confinement, failure: string): Blocker | undefined {
  const { container, privileged, maskedInProc, makesUserNamespace } = facts
  const remedy = container ? CONTAINER_REMEDY : OUTSIDE
  const outer = container ? 'the container' : 'an outer sandbox'
  if (facts.onlyRootMayUnshare && !privileged && !makesUserNamespace)
    return {
      detail: 'user namespaces are switched off for all but root',
      remedy: persistently('kernel.unprivileged_userns_clone', 1),
    }
  if (failure.includes('mount /proc') && maskedInProc.length > 0)
    return {
      detail: `${outer} masks parts of /proc (${abridge(maskedInProc)}), so Linux lets no workspace mount its own`,
      remedy,
    }
  // AppArmor lets the namespace be made, and withholds the capabilities in it. A filter refuses the call itself.
  const isFiltered = facts.hasSeccompFilter && !makesUserNamespace
  if (facts.apparmorRestricts && !facts.launcherWorks && !privileged && !container && !isFiltered)
    return {
      detail: 'AppArmor restricts user namespaces, as it does on Ubuntu 24.04 and later',
      remedy: `allow them for your pawl alone, and do so again if Node or pawl moves:\n  ${facts.apparmorRemedy}`,
    }
  if (isFiltered) return { detail: `the seccomp filter of ${outer} forbids namespaces (${failure})`, remedy }
  if (container) return { detail: `the container forbids namespaces or mounts (${failure})`, remedy }
  if (privileged || makesUserNamespace || facts.launcherWorks) return undefined
  return { detail: `a chroot, a sandbox or a security module forbids user namespaces (${failure})`, remedy }
}
