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
import {
  type Blueprint,
  type Dial,
  type DiskRecord,
  type Engine,
  FILES_ONLY,
  IN_MEMORY,
  type Site,
  WHOLE_MACHINE,
} from '../engine.ts'
import type { Root, World } from '../world.ts'
import { VmFiles } from './files.ts'
import { attunement, Guest } from './guest.ts'
import { Tags } from './numbering.ts'
import { DISK_BYTES } from './qemu/hardware.ts'
import { Qemu } from './qemu/qemu.ts'
import { guestPlan } from './snapshot-disk.ts'
import { templateFor } from './template.ts'
import { Vm } from './vm.ts'

/** Up to this many differences are quicker to send to a guest than a disk of its own is to make. */
const FEW_EDITS = 200

export const vmEngine: Engine = {
  name: 'vm',
  preserves: { fork: IN_MEMORY, pause: WHOLE_MACHINE, stop: FILES_ONLY, resize: FILES_ONLY },
  // An emulated supervisor can be busy for long, and the watchdog ends a guest that hangs.
  patienceMs: 60_000,
  describe: ({ layout }, { recordReads }) => guestWorld(layout, recordReads),
  async build({ store }, blueprint) {
    const floor = floorFor(blueprint)
    return {
      layer: undefined,
      floor: store.saveTree(floor),
      shows: store.saveTree(graft(floor, blueprint.base, [OUTSIDE])),
    }
  },
  isWhole(site, { condition }) {
    const { needs, rest, running } = new VmFiles(site)
    if (!needs) return false
    return condition === 'stored'
      ? rest?.state === 'stopped'
      : rest?.state === 'hibernated' || Qemu.pidIn(running) !== undefined
  },
  drop: (site) => removeTree(toBytes(new VmFiles(site).home)),
  start,
  isRunning: async (site) => Qemu.pidIn(new VmFiles(site).running) !== undefined,
  async find(site, disk) {
    const { needs, rest, running } = new VmFiles(site)
    // A daemon that crashed may have left one that was about to end, or had not yet begun.
    if (rest) await Qemu.killIn(running)
    const qemu = await Qemu.find(running)
    if (!needs || !(qemu || rest?.state === 'hibernated')) return undefined
    const vm = new Vm(site, disk, needs)
    if (qemu) await vm.adopt(qemu).catch((error: Error) => vm.fail(error.message))
    if (vm.stream.errored) throw vm.stream.errored
    return dial(site, disk, vm)
  },
  abort: (site) => Qemu.killIn(new VmFiles(site).running),
  release: async (site) => new VmFiles(site).clearRunning(),
}

export function guestWorld(layout: Layout, recordReads: boolean): World {
  const over = (target: string, live: boolean): Root => ({ key: keyOf(layout, target), target, live, optional: false })
  const roots = [
    ...['/', ...layout.skipped].map((path) => over(path, true)),
    ...layout.zones.map(({ path }) => over(path, false)),
  ]
  roots.sort((a, b) => a.target.length - b.target.length)
  return { roots, rebound: [], masked: [], hidden: [], recordReads }
}

async function start(site: Site, disk: DiskRecord): Promise<Dial> {
  if (!site.image) throw new PawlError('internal', 'a virtual machine needs an image')
  const files = new VmFiles(site)
  const template = await templateFor(site.image, site.resources)
  const work = join(files.saved, 'work')
  await files.takeTemplate(template.needs, template.directory)
  const isBlank = !existsSync(work)
  if (isBlank) makeSparse(work, DISK_BYTES)
  const vm = new Vm(site, disk, template.needs)
  try {
    await vm.wake()
    const boot = new Channel<BootCalls, object>(vm.stream, 'the guest', {})
    await boot.call('begin', { ...attunement(), plan: guestPlan(disk.world), isBlank })
    vm.reconnect()
  } catch (error) {
    await vm.end()
    throw error
  }
  return dial(site, disk, vm)
}

function dial({ log }: Site, { numbering = { inherited: [], after: 0, shift: 0 } }: DiskRecord, vm: Vm): Dial {
  return (handlers) => new Guest(vm, new Tags(numbering, log), handlers)
}

/** The project's snapshot, which other guests share, if the head is near it. Never with a file that a rule closes. */
function floorFor({ layer, head, closed }: Blueprint): Tree {
  const own = graft(Tree.empty, head, SNAPSHOT_ZONES)
  const shared = layer ? graft(layer.tree, head, closed) : own
  let edits = 0
  for (const { op } of editsBetween('', directory(shared), directory(own), { layer: false, times: true })) {
    // A file that has gone may be a closed one now, under another name.
    if (++edits > FEW_EDITS || op === 'unlink') return own
  }
  return shared
}
