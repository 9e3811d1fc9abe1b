// A guest's disks. A template boots with dummy disks and unbinds their driver. The driver is bound again once a
// workspace's real disks are attached.
import { execFileSync } from 'node:child_process'
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs'
import { basename } from 'node:path'
import { setMetadataAt } from '../../linux/editor.ts'
import { mountDisk } from '../../linux/mounts/mounts.ts'
import { native } from '../../model/paths.ts'
import { DISKS, GUEST } from '../../protocol/guest.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'

const DRIVER = '/sys/bus/virtio/drivers/virtio_blk'
/**
 * Options of mkfs.ext4. No journal is needed, because the disk is rebuilt from the store after a crash. The other
 * options keep a blank disk small.
 */
const FORMAT = ['-q', '-m0', '-O', '^has_journal,^resize_inode,sparse_super2', '-E', 'nodiscard,lazy_itable_init']

const released: string[] = []

function disksBySerial(): Map<string, string> {
  return new Map(readdirSync('/sys/block').map((name) => [readFileSync(`/sys/block/${name}/serial`, 'latin1'), name]))
}

export function releaseDisks(): void {
  const disks = disksBySerial()
  released.push(...DISKS.map((serial) => basename(readlinkSync(`/sys/block/${disks.get(serial)}/device`))))
  for (const device of released) writeFileSync(`${DRIVER}/unbind`, device)
}

export function mountDisks({ overlays, stage }: MountPlan, isBlank: boolean): void {
  for (const device of released) writeFileSync(`${DRIVER}/bind`, device)
  const disks = disksBySerial()
  for (const serial of DISKS) {
    const device = `/dev/${disks.get(serial)}`
    if (serial === 'work' && isBlank) execFileSync('/usr/sbin/mkfs.ext4', [...FORMAT, device])
    mkdirSync(GUEST[serial])
    mountDisk(serial === 'work' ? 'ext4' : 'erofs', device, GUEST[serial])
  }
  for (const directory of [stage, GUEST.lent]) mkdirSync(directory)
  for (const { upper, work, lower } of overlays) {
    // A work directory that was mounted `volatile` does not mount again.
    rmSync(work, { recursive: true, force: true })
    mkdirSync(work)
    if (!mkdirSync(upper, { recursive: true })) continue
    // An overlay's top directory takes its mode from the upper one.
    const { mode, uid, gid } = lstatSync(native(lower[0] ?? ''))
    setMetadataAt(upper, { mode: mode & 0o7777, owner: `${uid}:${gid}` })
  }
}
