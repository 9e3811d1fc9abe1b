// Finds another place for a `PAWL_HOME` that is on an unfit filesystem, if possible one that needs no root.
import { accessSync, constants, existsSync, lstatSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import type { Mount } from '../../linux/mounts/table.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { innermost, isWithin } from '../../model/paths.ts'

const LOCAL_DISK = /^(ext[34]|xfs|btrfs)$/
/** Where machines that have their home directories on a network often keep local space for users. */
const USUAL_PLACES = ['/local', '/scratch', '/data', '/var/lib']
/** What is in these is cleaned or unplugged. */
const TRANSIENT = ['/tmp', '/var/tmp', '/run', '/dev', '/media', '/boot']
const OUT_OF_REACH = [...VANISHED, 'EACCES', 'EPERM', 'EROFS', 'ESTALE', 'ENOTCONN', 'EIO']
const WITH_ROOT = '`sudo install -d -m 700 -o $USER /var/lib/pawl-$USER && export PAWL_HOME=/var/lib/pawl-$USER`'

/** Returns the remedy for a `PAWL_HOME` at `unfit`, which is a real path. */
export function otherHome(unfit: string, mounts: Mount[]): string {
  const isUsable = (directory: string): boolean => {
    // Only a local disk is looked at, because a network mount may hang.
    const isLocal = LOCAL_DISK.test(innermost(mounts, ({ path }) => path, directory)?.type ?? '')
    return isLocal && !isWithin(directory, unfit) && canHoldHome(directory)
  }
  const move = 'put the data on a local disk, and keep the `export` in your shell profile'
  // A home directory on a network is often behind a symlink.
  const usersHome = tolerate(OUT_OF_REACH, () => realpathSync(homedir()))
  if (usersHome && !isWithin(unfit, usersHome) && isUsable(usersHome))
    return `${move}: \`export PAWL_HOME=$HOME/.local/share/pawl\``

  const lasting = [...mounts.map(({ path }) => path).reverse(), ...USUAL_PLACES]
    .filter((place) => place !== '/' && !TRANSIENT.some((each) => isWithin(place, each)))
    .flatMap((place) => [join(place, process.env.USER ?? ''), place])
    // The path must need no quotes, and must not be a project that is mounted by itself.
    .find((place) => /^[\w./-]+$/.test(place) && isUsable(place) && !existsSync(join(place, '.git')))
  if (lasting) return `${move}: ${commandFor(lasting)}. That outlasts a reboot, unless your site clears ${lasting}`
  if (!isUsable('/var/tmp')) return `${move}: ${WITH_ROOT}`
  const risk =
    'That outlasts a reboot, but systemd may delete its files after 30 days without use, and unapplied work with them'
  return `${move}: ${commandFor('/var/tmp')}. ${risk}. A place that lasts needs root once: ${WITH_ROOT}`
}

/** `install` fails if another user has taken the name. */
function commandFor(directory: string): string {
  return `\`install -d -m 700 ${directory}/pawl-$USER && export PAWL_HOME=${directory}/pawl-$USER\``
}

function canHoldHome(directory: string): boolean {
  const check = (): boolean => {
    accessSync(directory, constants.W_OK | constants.X_OK)
    return lstatSync(directory).isDirectory()
  }
  return tolerate(OUT_OF_REACH, check) ?? false
}
