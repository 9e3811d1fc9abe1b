// Saves a machine into three files: `ram`, `work` and `devices`.
//
// QEMU never writes the `ram` and `work` that it started from. So a copy of those, plus what the guest has changed
// since, is the machine as it is now. If no other machine uses the original, the changes are written straight into it.
// QEMU does not see those writes, because it has its own version of each changed page and block. A failure halfway
// therefore harms no running machine.

import { closeSync, linkSync, openSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { readFully, writeFully } from '../../../linux/editor.ts'
import { copyPrivatePages, findMapping } from '../../../linux/processes/private-pages.ts'
import { copySparse } from '../../../linux/sparse.ts'
import { tolerate } from '../../../model/errors.ts'
import { GiB, MiB } from '../../../model/units.ts'
import { CHUNK_BYTES, chunksOf } from '../../../tree/content.ts'
import { failure, type Qemu } from './qemu.ts'

export const SAVED_FILES = ['ram', 'work', 'devices'] as const
export const LOADING = ['-S', '-incoming', 'defer']
const INCOMING = 'incoming'
const CHANGED_BLOCKS = 'changed'
const TARGET = 'saved'
/** A microvm has its memory beyond `end` moved up by `gap`, to make room for devices. */
const LOW_MEMORY = { end: 3 * GiB, gap: 1 * GiB }

/** Loads saved devices into a QEMU that was started with `LOADING`. The guest is left stopped. */
export async function loadMachine(qemu: Qemu, saved: string): Promise<void> {
  await qemu.run('migrate-incoming', { uri: `unix:${INCOMING}.sock` })
  ;(await qemu.port(INCOMING)).end(readFileSync(join(saved, 'devices')))
  while ((await qemu.run<{ status: string }>('query-status')).status === 'inmigrate') await setTimeout(1)
  await qemu.run('block-dirty-bitmap-add', { node: 'work', name: CHANGED_BLOCKS })
}

/**
 * Saves a running machine. `standStill` wraps the short part during which the guest must not run. Its `save` callback
 * stops the guest, and leaves it stopped.
 */
export async function saveMachine(
  qemu: Qemu,
  saved: string,
  standStill: (save: () => Promise<void>) => Promise<void>,
): Promise<void> {
  returnToOriginal(qemu, saved)
  await makeOwn(qemu, saved, 'ram')
  await copyingDisk(qemu, saved, (begin) =>
    standStill(async () => {
      await qemu.run('stop')
      await begin()
      await saveMemory(qemu, saved)
    }),
  )
}

/** Saves only the disk. The guest must have frozen its filesystem. */
export function saveDisk(qemu: Qemu, saved: string): Promise<void> {
  return copyingDisk(qemu, saved, (begin) => begin())
}

/** Saves the memory and the devices. Call it while the guest is stopped. */
export async function saveMemory(qemu: Qemu, saved: string): Promise<void> {
  // Unlink the old file, because other machines may have hard links to it.
  rmSync(join(saved, 'devices'), { force: true })
  await qemu.run('xen-save-devices-state', { filename: join(saved, 'devices'), live: false })
  const { size } = statSync(join(saved, 'ram'))
  const target = openSync(join(saved, 'ram'), 'r+')
  try {
    const copy = (): boolean => {
      const address = findMapping(qemu.pid, 'ram')
      if (address !== undefined) copyPrivatePages(qemu.pid, address, size, target)
      return address !== undefined
    }
    if (!tolerate(['EACCES', 'EPERM', 'ENOSYS'], copy)) await copyAllPages(qemu, size, target)
  } finally {
    closeSync(target)
  }
}

/**
 * Has QEMU write out all its memory, and copies the parts that changed. This is for hosts where only a parent may read
 * a process's memory, and an earlier daemon started QEMU.
 */
async function copyAllPages(qemu: Qemu, size: number, target: number): Promise<void> {
  const PIECE = 64 * MiB
  const file = join(qemu.directory, 'pages')
  const [window, old] = [Buffer.allocUnsafe(PIECE), Buffer.allocUnsafe(CHUNK_BYTES)]
  for (let start = 0; start < size; start += PIECE) {
    const val = start < LOW_MEMORY.end ? start : start + LOW_MEMORY.gap
    await qemu.run('pmemsave', { val, size: Math.min(PIECE, size - start), filename: file })
    const source = openSync(file, 'r')
    try {
      for (const chunk of chunksOf(readFully(source, window, 0))) {
        const offset = start + chunk.byteOffset - window.byteOffset
        if (!chunk.equals(readFully(target, old, offset))) writeFully(target, chunk, offset)
      }
    } finally {
      closeSync(source)
      rmSync(file)
    }
  }
}

/** Saves the disk's changed blocks as they are when `during` calls `begin`, whatever the guest writes afterwards. */
async function copyingDisk(
  qemu: Qemu,
  saved: string,
  during: (begin: () => Promise<void>) => Promise<void>,
): Promise<void> {
  await makeOwn(qemu, saved, 'work')
  const file = { driver: 'file', filename: join(saved, 'work'), locking: 'off', cache: { 'no-flush': true } }
  await qemu.run('blockdev-add', { 'node-name': TARGET, driver: 'raw', file })
  let completed: Promise<{ error?: string } | undefined> | undefined
  const begin = async (): Promise<void> => {
    const event = qemu.next<{ error?: string }>('BLOCK_JOB_COMPLETED')
    await qemu.run('blockdev-backup', { device: 'work', target: TARGET, sync: 'incremental', bitmap: CHANGED_BLOCKS })
    completed = event
  }
  try {
    await during(begin)
  } finally {
    await completed
    await forgetTarget(qemu)
  }
  const outcome = await completed
  if (!outcome || outcome.error) throw failure(`the guest's disk was not saved: ${outcome?.error ?? qemu.lastWords()}`)
}

/** Waits for any backup job, and removes its target from QEMU. A daemon that crashed may have left both behind. */
export async function forgetTarget(qemu: Qemu): Promise<void> {
  const completed = qemu.next('BLOCK_JOB_COMPLETED')
  if ((await qemu.run<unknown[]>('query-block-jobs')).length > 0) await completed
  qemu.events.removeAllListeners('BLOCK_JOB_COMPLETED')
  // This fails if there is no target, as is usual. One that stays makes the next backup fail, which is reported.
  await qemu.run('blockdev-del', { 'node-name': TARGET }).catch(() => undefined)
}

/**
 * Makes the memory file that QEMU started from the saved one again, once no fork uses it. The next forks then share
 * that file with their parent.
 */
function returnToOriginal({ directory }: Qemu, saved: string): void {
  const [original, link] = [join(directory, 'ram'), join(saved, 'link')]
  if (statSync(original).nlink > 1) return
  linkSync(original, link)
  renameSync(link, join(saved, 'ram'))
}

/**
 * Replaces a saved file with a copy if another machine uses it, which its link count shows. QEMU's own directory holds
 * one link for as long as it runs.
 */
async function makeOwn({ directory }: Qemu, saved: string, name: 'ram' | 'work'): Promise<void> {
  const [file, copy] = [join(saved, name), join(saved, 'copy')]
  const { nlink, ino } = statSync(file, { bigint: true })
  if (nlink === (ino === statSync(join(directory, name), { bigint: true }).ino ? 2n : 1n)) return
  try {
    await copySparse(file, copy)
    renameSync(copy, file)
  } finally {
    rmSync(copy, { force: true })
  }
}
