import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { removeTree } from '../../linux/directories.ts'
import { makeSparse } from '../../linux/sparse.ts'
import { PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { Channel } from '../../protocol/channel.ts'
import type { BootCalls } from '../../protocol/guest.ts'
import { graft } from '../../tree/draft.ts'
import { editsBetween } from '../../tree/edits.ts'
import { keyOf, type Layout, OUTSIDE, SNAPSHOT_ZONES } from '../../tree/layout.ts'
import { directory, Tree } from '../../tree/tree.ts'
import type { DiskRecord } from '../disk-record.ts'
import {
  type Dial,
  type Engine,
  type EngineContext,
  FILES_ONLY,
  IN_MEMORY,
  WHOLE_MACHINE,
  type WorkingFilesPlan,
} from '../engine.ts'
import type { MountLayout, Root } from '../mount-layout.ts'
import { removeTenantGroups } from '../native/tenant-groups.ts'
import { VmFiles } from './files.ts'
import { clockAndSeed, Guest } from './guest.ts'
import { rootOf } from './images/catalog.ts'
import { recoverImage } from './images/images.ts'
import { accountFiles } from './images/user.ts'
import { Tags } from './numbering.ts'
import { DISK_BYTES, sizeFor } from './qemu/hardware.ts'
import { Qemu } from './qemu/qemu.ts'
import { guestPlan } from './snapshot-disk.ts'
import { templateFor } from './template.ts'
import { Vm } from './vm.ts'

/** Up to this many edits are quicker to send to a guest than it is to build a separate disk for it. */
const FEW_EDITS = 200

export const vmEngine: Engine = {
  name: 'vm',
  preserves: { fork: IN_MEMORY, pause: WHOLE_MACHINE, stop: FILES_ONLY, resize: FILES_ONLY },
  // An emulated supervisor can be busy for long, and the watchdog ends a guest that hangs.
  patienceMs: 60_000,
  usesHostSystem: false,
  hasPlainFiles: false,
  mountsSnapshot: false,
  updatesOnStart: true,
  hibernates: true,
  fixedSize: {
    sizeFor,
    async prepare({ image }, resources) {
      if (image) await templateFor(await recoverImage(image), resources)
    },
  },
  startNumbering: ({ log }) => ({ inherited: [], after: log.lastStep, shift: 0 }),
  describe: ({ layout }, { recordReads }) => guestMounts(layout, recordReads),
  async build({ store, image }, plan) {
    const patches = plan.isProjectless && image ? await accountFiles(store, rootOf(image.id)) : Tree.empty
    const lowerTree = graft(lowerTreeFor(plan), patches, [OUTSIDE])
    return {
      layer: undefined,
      floor: store.saveTree(lowerTree),
      shows: store.saveTree(graft(lowerTree, plan.base, [OUTSIDE])),
    }
  },
  isWhole(context, { condition }) {
    const { needs, rest, running } = new VmFiles(context)
    if (!needs) return false
    return condition === 'stored'
      ? rest?.state === 'stopped'
      : rest?.state === 'hibernated' || Qemu.pidIn(running) !== undefined
  },
  explainLoss(context) {
    const why = new VmFiles(context).whyLeftBehind
    const message = `the virtual machine moved to another host with its files, but without its processes: its memory ${why}`
    return why ? new PawlError('unsupported', message) : undefined
  },
  drop: (context) => removeTree(toBytes(new VmFiles(context).home)),
  start,
  isRunning: async (context) => Qemu.pidIn(new VmFiles(context).running) !== undefined,
  async find(context, disk) {
    const { needs, rest, running } = new VmFiles(context)
    // If the machine is saved, any QEMU here was left by a crashed daemon, just before its end or before it had run.
    if (rest) await Qemu.killIn(running)
    const qemu = await Qemu.find(running)
    if (!needs || !(qemu || rest?.state === 'hibernated')) return undefined
    const vm = new Vm(context, disk, needs)
    if (qemu) await vm.adopt(qemu).catch((error: Error) => vm.fail(error.message))
    if (vm.stream.errored) throw vm.stream.errored
    return dial(context, disk, vm)
  },
  abort: (context) => Qemu.killIn(new VmFiles(context).running),
  async release(context) {
    new VmFiles(context).clearRunning()
    if (context.tenantResources) removeTenantGroups(context.tenantResources.key)
  },
}

export function guestMounts(layout: Layout, recordReads: boolean): MountLayout {
  const over = (target: string, live: boolean): Root => ({ key: keyOf(layout, target), target, live, optional: false })
  const roots = [
    ...['/', ...layout.skipped].map((path) => over(path, true)),
    ...layout.zones.map(({ path }) => over(path, false)),
  ]
  roots.sort((a, b) => a.target.length - b.target.length)
  return { roots, rebound: [], masked: [], hidden: [], recordReads }
}

async function start(context: EngineContext, disk: DiskRecord): Promise<Dial> {
  if (!context.image) throw new PawlError('internal', 'a virtual machine needs an image')
  const files = new VmFiles(context)
  const template = await templateFor(context.image, context.resources)
  const work = join(files.saved, 'work')
  await files.takeTemplate(template.needs, template.directory)
  const isBlank = !existsSync(work)
  if (isBlank) makeSparse(work, DISK_BYTES)
  const vm = new Vm(context, disk, template.needs)
  try {
    await vm.wake()
    const boot = new Channel<BootCalls, object>(vm.stream, 'the guest', {})
    const plan = guestPlan(disk.world, context.store.tree(disk.floor))
    await boot.call('begin', { ...clockAndSeed(), plan, isBlank })
    vm.reconnect()
  } catch (error) {
    await vm.end()
    throw error
  }
  return dial(context, disk, vm)
}

function dial({ log }: EngineContext, { numbering = { inherited: [], after: 0, shift: 0 } }: DiskRecord, vm: Vm): Dial {
  return (handlers) => new Guest(vm, new Tags(numbering, log), handlers)
}

/**
 * Chooses the tree for a guest's project disk: the snapshot, which other guests share, if the head is close to it, and
 * otherwise the head. The result never holds the content of a file that a rule closes.
 */
function lowerTreeFor({ layer, head, closed }: WorkingFilesPlan): Tree {
  const own = graft(Tree.empty, head, SNAPSHOT_ZONES)
  const shared = layer ? graft(layer.tree, head, closed) : own
  let edits = 0
  for (const { op } of editsBetween('', directory(shared), directory(own), { layer: false, times: true })) {
    // A file that the head lacks may have been renamed to a closed path, so its content must stay off the disk.
    if (++edits > FEW_EDITS || op === 'unlink') return own
  }
  return shared
}
