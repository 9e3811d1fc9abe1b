// Which of the host's directories a workspace sees through an overlay.

import { lstatSync, readFileSync, realpathSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { type Mount, readMounts } from '../../linux/mounts/table.ts'
import { canAdministerSystem } from '../../linux/processes/capabilities.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, isWithin, native, parentOf, toBytes } from '../../model/paths.ts'
import { keyOf, type Layout } from '../../tree/layout.ts'
import type { MountLayout, MountOptions, Root } from '../mount-layout.ts'

const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'ENOTCONN', 'ESTALE', 'EIO']
const OVERLAYABLE = /^(ext[234]|xfs|btrfs|f2fs|zfs|bcachefs|tmpfs|nfs4?|virtiofs|9p|ecryptfs)$/
/** Directories of which the workspace has its own version. */
const REPLACED = ['/proc', '/dev']
const RUN = '/run'

/**
 * Whether pawl runs as real root, which can overlay all of `/`. Anyone else, even root in a container, needs a user
 * namespace.
 */
export function isPrivileged(): boolean {
  return (
    process.getuid?.() === 0 &&
    canAdministerSystem() &&
    readFileSync('/proc/self/uid_map', 'latin1').includes('4294967295')
  )
}

export function realDirectory(path: BytePath): BytePath | undefined {
  const real = tolerate(UNSEEN, () => realpathSync.native(native(path), 'latin1'))
  return real !== undefined && isDirectory(real) ? real : undefined
}

/** The directories outside the project that an unprivileged workspace can write. */
export function writableDirectories(): BytePath[] {
  const found = [homedir(), '/tmp', '/var/tmp', tmpdir()].flatMap((path) => realDirectory(toBytes(path)) ?? [])
  return [...new Set(found)].filter((path) => path !== '/' && !REPLACED.some((own) => isWithin(path, own)))
}

export function lacksOverlay(path: BytePath): boolean {
  return (
    !writableDirectories().some((directory) => isWithin(path, directory)) && (isWithin(path, RUN) || !isPrivileged())
  )
}

export function describeMounts(layout: Layout, pawlHome: BytePath, mountOptions: MountOptions): MountLayout {
  const { writable, recordReads, hidden, home } = mountOptions
  const mounts = readMounts()
  const zones = layout.zones.map(({ key, path }): Root => ({ key, target: path, live: false, optional: false }))
  const covered = [...REPLACED, pawlHome, ...layout.zones.map((zone) => zone.path)]
  const skipped = layout.skipped.filter((path) => !isWithin(path, pawlHome) && isDirectory(path))
  const isHidden = (path: BytePath): boolean =>
    covered.some((cover) => isWithin(path, cover)) && !skipped.some((skip) => isWithin(path, skip))
  const privileged = isPrivileged()
  const hasInner = (directory: BytePath): boolean =>
    mounts.some((mount) => mount.path !== directory && isWithin(mount.path, directory))
  const builtHome = home && (!home.isOpen || (hasInner(home.path) && !privileged)) ? home.path : undefined
  // The supervisor mounts what is shown there.
  const isInBuiltHome = (path: BytePath): boolean =>
    builtHome !== undefined && isWithin(path, builtHome) && !skipped.some((skip) => isWithin(path, skip))
  const allowed = writable
    .flatMap((path) => realDirectory(path) ?? realDirectory(parentOf(path)) ?? [])
    .filter((path) => path !== '/' && path !== RUN)
  const wanted = [...new Set([...(privileged ? ['/'] : []), ...writableDirectories(), ...allowed, ...skipped])]
  // Whether the overlay at `outer` makes `path` writable too. It does not reach into /run, of which the workspace has
  // its own. And nothing can be copied up through another user's directory.
  const reaches = (outer: BytePath, path: BytePath): boolean =>
    outer !== path &&
    isWithin(path, outer) &&
    (isWithin(outer, RUN) || !isWithin(path, RUN)) &&
    (privileged || isOwnWay(outer, path))
  const tops = wanted.filter(
    (path) => skipped.includes(path) || (!isHidden(path) && !wanted.some((other) => reaches(other, path))),
  )

  const live = new Map<BytePath, boolean>()
  const rebound: BytePath[] = []
  const outside = tops.filter((top) => !isInBuiltHome(top))
  // In a user namespace, a directory with mounts below it cannot be a lower layer.
  const submounted = privileged ? [] : outside.filter(hasInner)
  for (const top of outside) live.set(top, allowed.includes(top) && !submounted.includes(top))
  for (const mount of privileged ? mounts : []) {
    if (
      mount.path === '/' ||
      isHidden(mount.path) ||
      isInBuiltHome(mount.path) ||
      live.has(mount.path) ||
      mount.path.startsWith('/sys/') ||
      isWithin(mount.path, RUN)
    )
      continue
    if (canOverlay(mount) && isDirectory(mount.path)) live.set(mount.path, true)
    else if (tolerate(UNSEEN, () => lstatSync(native(mount.path)))) rebound.push(mount.path)
  }
  if (builtHome) live.set(builtHome, false)

  const roots = [...live].map(
    ([target, optional]): Root => ({ key: keyOf(layout, target), target, live: true, optional }),
  )
  return {
    roots: [...roots, ...zones].sort((a, b) => a.target.length - b.target.length),
    submounted,
    rebound,
    masked: [pawlHome],
    builtHome,
    recordReads,
    hidden,
  }
}

/** Whether this user owns `path` and every directory between it and `outer`. */
function isOwnWay(outer: BytePath, path: BytePath): boolean {
  return (
    path === outer ||
    (tolerate(UNSEEN, () => lstatSync(native(path)).uid) === process.getuid?.() && isOwnWay(outer, parentOf(path)))
  )
}

function canOverlay(mount: Mount): boolean {
  return !mount.readOnly && OVERLAYABLE.test(mount.type)
}

function isDirectory(path: BytePath): boolean {
  return tolerate(UNSEEN, () => lstatSync(native(path)).isDirectory()) ?? false
}
