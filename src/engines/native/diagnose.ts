// Turns facts about the machine into a diagnosis and a remedy.
import { cli, prose } from '../../model/hints.ts'
import { count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Finding } from '../../protocol/api.ts'
import { type Blocker, type Confinement, confinementBlocker, persistently } from './confinement.ts'

export interface Facts extends Confinement {
  home: string
  homeFilesystem: string
  homeHasAttributes: boolean
  /** The remedy if `home` turns out to be unfit. */
  homeRemedy: string
  watches: number
}

/** Overlayfs in user namespaces came in 5.11, and `mount_setattr` in 5.12. */
const OLDEST_KERNEL = [5, 12] as const
const UNFIT_FOR_UPPER = /^(overlay|nfs|cifs|smb|9p|fuse|virtiofs|vfat|exfat|ntfs|ecryptfs|drvfs|vboxsf|ramfs)/
const ENOUGH_WATCHES = 65_536

function kernelBlocker({ kernel }: Facts): Blocker | undefined {
  const [major = 0, minor = 0] = kernel.split('.').map((part) => Number.parseInt(part, 10))
  if (major > OLDEST_KERNEL[0] || (major === OLDEST_KERNEL[0] && minor >= OLDEST_KERNEL[1])) return undefined
  return {
    detail: `Linux ${kernel} is too old; pawl needs ${OLDEST_KERNEL.join('.')} or later`,
    remedy:
      'upgrade the kernel (Ubuntu 20.04: `sudo apt install linux-generic-hwe-20.04`; WSL: `wsl --update`), and reboot',
  }
}

function homeBlocker(
  { home, homeFilesystem, homeHasAttributes, homeRemedy, container }: Facts,
  refused = UNFIT_FOR_UPPER.test(homeFilesystem),
): Blocker | undefined {
  if (!refused && homeHasAttributes) return undefined
  const cause = homeHasAttributes ? '' : ' and has no `user.*` extended attributes'
  return {
    detail: `overlayfs cannot keep its files in ${home}, which is on ${homeFilesystem}${cause}`,
    remedy:
      container && homeFilesystem === 'overlay'
        ? 'give the container a volume for it: `docker run -v pawl:/pawl -e PAWL_HOME=/pawl …`'
        : homeRemedy,
  }
}

function toolBlocker(failure: string): Blocker | undefined {
  if (!/spawn unshare ENOENT|is not installed|unrecognized option/.test(failure)) return undefined
  return {
    detail: `util-linux 2.35 or later is needed (${failure})`,
    remedy: 'install it: `sudo apt install util-linux mount`',
  }
}

/** Explains why a supervisor did not start. `pawl run` and `pawl doctor` both use it. */
export function explainFailure(facts: Facts, failure: string): Blocker {
  const unexplained = {
    detail: failure,
    remedy: prose`check the machine with ${cli`doctor`}; \`sudo dmesg | tail\` may say more`,
  }
  if (/mount overlay.*ENODEV/.test(failure))
    return { detail: 'overlayfs is not loaded', remedy: 'sudo modprobe overlay' }
  const overlayRefused = /mount overlay.*EINVAL/.test(failure)
  return (
    kernelBlocker(facts) ??
    toolBlocker(failure) ??
    confinementBlocker(facts, failure) ??
    homeBlocker(facts) ??
    homeBlocker(facts, overlayRefused) ??
    unexplained
  )
}

/** The checks that need no trial run. `directories` is how many the current project has, if that is known. */
export function inspect(facts: Facts, directories = 0): Finding[] {
  const finding = (check: string, fine: string, found: Blocker | undefined, status: Finding['status']): Finding =>
    found ? worded({ check, status, ...found }) : { check, status: 'ok', detail: fine }
  const needed = Math.max(ENOUGH_WATCHES, 2 * directories)
  const fewWatches = {
    detail: `only ${count(facts.watches, 'inotify watch', 'inotify watches')}; a project with more directories is rescanned for every verb`,
    remedy: persistently('fs.inotify.max_user_watches', Math.max(524_288, needed)),
  }
  return [
    finding('kernel', `Linux ${facts.kernel}`, kernelBlocker(facts), 'failed'),
    finding('data directory', `${facts.home} (${facts.homeFilesystem})`, homeBlocker(facts), 'failed'),
    finding(
      'inotify',
      count(facts.watches, 'watch', 'watches'),
      facts.watches < needed ? fewWatches : undefined,
      'warning',
    ),
  ]
}
