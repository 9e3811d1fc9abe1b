// Saving a virtual machine: for a fork to start from, and into the store for a checkpoint.

import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { recoverLeases } from '../../access/index.ts'
import { fetchMachine, guestMounts, hasImage, storeMachine, type VmFiles, whyUnmet } from '../../engines/index.ts'
import type { Remembered } from '../../evidence/index.ts'
import { removeTree } from '../../linux/directories.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { toText } from '../../model/paths.ts'
import { sourceOf, worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { type Layout, sameLayout } from '../../tree/layout.ts'
import { type Caller, type Locked, Transaction, type Workspace } from '../../workspace/index.ts'
import { snapshotInfoOf, type VmSnapshotInfo } from './snapshot-info.ts'

/** A saved virtual machine, as files that last until the workspace's lock is released. */
export interface Saved {
  snapshotInfo: VmSnapshotInfo
  directory: string
  /** Where the machine's disk images are, if they need not come from the cache. */
  images?: VmFiles
  pausedMs?: number
}

/**
 * Saves a guest's memory and disks to files. Returns undefined unless the workspace is a virtual machine that is
 * running or hibernated. Call after a full `captureChanges`.
 */
export async function saveNow(workspace: Locked, caller: Caller): Promise<Saved | undefined> {
  const {
    workingCopy,
    workingState: { disk },
  } = workspace
  const memory = workingCopy?.instance.memory
  if (!workingCopy || !memory || !disk) return undefined
  if (!workingCopy.instance.isHibernated) await recoverLeases(workspace, workingCopy)
  const snapshotInfo = await snapshotInfoOf(workspace, { workingCopy, memory, disk }, caller)
  const pausedMs = await memory.save(!workingCopy.paused)
  return { snapshotInfo, directory: memory.files.saved, images: memory.files, pausedMs }
}

/**
 * Puts a saved machine into the store. Returns an uncommitted transaction with a new step whose checkpoint holds it.
 */
export async function saveVm(
  workspace: Workspace,
  caller: Caller,
  { snapshotInfo, directory }: Saved,
  command?: string[],
): Promise<{ transaction: Transaction; step: number }> {
  const { store } = workspace
  const pages = store.saveTree(await storeMachine(store, directory))
  const { qemu, machine, accelerator, cpu, protocol } = snapshotInfo.needs
  const transaction = new Transaction(workspace)
  const step = transaction.start('checkpoint', caller, { command })
  transaction.add(step, {
    type: 'remembered',
    needs: { qemu, machine, accelerator, cpu, protocol },
    pages,
    floor: snapshotInfo.disk.floor,
    heritage: store.writeRecord(JSON.stringify(snapshotInfo)),
  })
  transaction.end(step)
  return { transaction, step }
}

/**
 * Saves a guest's running processes in a checkpoint, before a verb that would end them as a side effect. Call after a
 * full `captureChanges`.
 */
export async function keepProcesses(workspace: Locked, caller: Caller, verb: 'restore' | 'resize'): Promise<Notice[]> {
  const present = workspace.workingCopy?.idle === false ? await saveNow(workspace, caller) : undefined
  if (!present?.snapshotInfo.heirs.length) return []
  const { transaction, step } = await saveVm(workspace, caller, present, ['before', verb])
  transaction.commit()
  return [keptIn(workspace, step)]
}

/** Returns a notice if the undone step restored a guest's memory, because an undo takes back only the files. */
export function memoryBeyondUndo(workspace: Workspace, undone: number): Notice[] {
  const { log } = workspace
  const { kind, target, seq = 0 } = log.started(undone) ?? {}
  if (kind !== 'restore' || target === undefined || !log.firstOf(target, 'remembered')) return []
  const kept = log.ofType('remembered').findLast((event) => event.seq < seq)?.step ?? 0
  const [own, next] = [
    log.started(kept),
    log.ofType('started', log.started(kept)?.seq).find((each) => each.kind === kind),
  ]
  const hint =
    own?.command?.at(-1) === kind && next?.step === undone ? sourceOf(keptIn(workspace, kept), 'hint') : undefined
  return [
    worded({
      code: 'processes-kept',
      message: 'only files were taken back, and the processes go on as they are',
      hint,
    }),
  ]
}

function keptIn({ subject }: Workspace, step: number): Notice {
  const hint = prose`go back to the earlier processes with ${cliIn(subject)`restore ${step}`}`
  return worded({
    code: 'processes-kept',
    message: `the processes that ran until now are kept in checkpoint ${step}`,
    hint,
  })
}

/**
 * Unpacks a checkpoint's saved machine and runs `use` on it. It refuses with `hint` if the machine cannot be resumed
 * here.
 */
export async function recalling<T>(
  { store, layout }: Workspace,
  memory: Remembered & { step: number },
  hint: Hint,
  use: (saved: Saved) => Promise<T>,
): Promise<T> {
  const snapshotInfo = movedTo(layout, JSON.parse(store.readRecord(memory.heritage).toString()) as VmSnapshotInfo)
  const { needs } = snapshotInfo
  const gone = [needs.image, needs.system].find(({ id }) => !hasImage(id))
  const why =
    whyUnmet(needs) ??
    (gone && `needs the image ${gone.name} (${gone.id}), which has left the cache`) ??
    (sameLayout({ ...snapshotInfo.layout, gitDir: layout.gitDir }, layout)
      ? undefined
      : 'is from before `skip:` changed, or before a project with `skip:` or a linked repository moved')
  if (why)
    throw new PawlError(
      'unsupported',
      prose`cannot resume checkpoint ${memory.step}: its memory ${why}.${NOTHING_CHANGED}`,
      { hint },
    )
  const directory = store.path('tmp', randomUUID())
  mkdirSync(toText(directory))
  try {
    await fetchMachine(store, store.tree(memory.pages), needs.memory, toText(directory))
    return await use({ snapshotInfo, directory: toText(directory) })
  } finally {
    await removeTree(directory)
  }
}

/**
 * Adapts a saved machine's record to a project that has moved. That works only for a project with one zone and no
 * skipped directories.
 */
function movedTo(layout: Layout, snapshotInfo: VmSnapshotInfo): VmSnapshotInfo {
  const { layout: then, disk } = snapshotInfo
  const isSimple = ({ zones, skipped }: Layout): boolean => zones.length === 1 && skipped.length === 0
  if (then.project === layout.project || !isSimple(then) || !isSimple(layout)) return snapshotInfo
  const world = guestMounts(layout, disk.world.recordReads)
  return { ...snapshotInfo, layout, disk: { ...disk, world, movedFrom: disk.movedFrom ?? then.project } }
}
