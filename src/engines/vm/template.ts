// A template is a saved guest that has booted and waits for a workspace. New workspaces start from a copy of one.
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { makeSparse } from '../../linux/sparse.ts'
import { PawlError, tolerate, toPawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { Channel } from '../../protocol/channel.ts'
import { type BootCalls, PORTS } from '../../protocol/guest.ts'
import { HostLink } from '../../protocol/link.ts'
import type { Resources } from '../../protocol/live.ts'
import { withProgress } from '../../store/index.ts'
import { bestAccelerator, noteKvmFailure } from './accelerator.ts'
import { addingTo, cachePath, flushAll, namesInCache } from './cache.ts'
import { ErofsReader } from './erofs/reader.ts'
import { type Image, rootOf } from './images/catalog.ts'
import { BOOT } from './images/debian.ts'
import { systemFor } from './images/images.ts'
import { guestRuntime, makeInitrd } from './initrd.ts'
import { type Needs, needsOf } from './needs.ts'
import { bootArguments, machineArguments, sizeFor } from './qemu/hardware.ts'
import { Qemu } from './qemu/qemu.ts'
import { saveMemory } from './qemu/saving.ts'
import { lastWordsOf } from './qemu/watchdog.ts'

const BOOT_PATIENCE_MS = { kvm: 15_000, tcg: 300_000 }
const TEMPLATES_KEPT = 6

export interface Template {
  /** The directory with the `ram` and `devices` files. */
  directory: string
  needs: Needs
}

export async function templateFor(image: Image, resources: Resources): Promise<Template> {
  const system = await systemFor(image)
  const wanted = (): Template => {
    const needs = needsOf({ accelerator: bestAccelerator(), ...sizeFor(resources) }, system, image)
    const identity = JSON.stringify([{ ...needs, image: undefined }, guestRuntime().digest])
    return {
      needs,
      directory: cachePath('templates', createHash('sha256').update(identity).digest('hex').slice(0, 16)),
    }
  }
  for (;;) {
    const template = wanted()
    if (tolerate(['ENOENT'], () => utimesSync(template.directory, new Date(), new Date()) ?? true)) return template
    await addingTo('templates', async (draft) => {
      // Another process may have made it meanwhile, or found that KVM fails.
      const latest = wanted()
      if (!existsSync(latest.directory))
        await withProgress('booting a guest', undefined, () => tryToMake(latest, draft))
    })
  }
}

async function tryToMake({ directory, needs }: Template, draft: string): Promise<void> {
  const saved = join(draft, 'saved')
  prepare(needs, draft, saved)
  const qemu = await boot(needs, draft).catch((error) => {
    const isKvmsFault = needs.accelerator === 'kvm' && toPawlError(error).code === 'unavailable'
    if (!isKvmsFault || process.env.PAWL_ACCELERATOR) throw error
    noteKvmFailure()
  })
  if (!qemu) return
  try {
    await qemu.run('stop')
    await saveMemory(qemu, saved)
  } finally {
    await qemu.kill()
  }
  await flushAll(join(saved, 'ram'), join(saved, 'devices'))
  dropOldTemplates()
  renameSync(saved, directory)
}

function prepare({ system, memory }: Needs, draft: string, saved: string): void {
  const reader = new ErofsReader(rootOf(system.id))
  const read = (path: string): Buffer => {
    const found = reader.at(path)
    if (found) return reader.read(found)
    throw new PawlError('damaged', `the image ${system.name} lacks ${path}`, {
      hint: prose`make it again with ${cli`image build`}`,
    })
  }
  try {
    writeFileSync(join(draft, 'kernel'), read(`${BOOT.directory}/kernel`))
    writeFileSync(join(draft, 'initrd'), makeInitrd(read))
  } finally {
    reader.close()
  }
  symlinkSync(rootOf(system.id), join(draft, 'system'))
  mkdirSync(saved)
  for (const directory of [draft, saved]) makeSparse(join(directory, 'ram'), memory)
}

async function boot(needs: Needs, draft: string): Promise<Qemu> {
  const qemu = await Qemu.launch(draft, [...machineArguments(needs, true), ...bootArguments(needs.accelerator)])
  const over = new AbortController()
  const abandon = (): void => void qemu.kill()
  // Kill QEMU if the daemon exits, because no later daemon would adopt it.
  process.once('exit', abandon)
  try {
    const link = new HostLink()
    link.attach(await qemu.port(PORTS.stream))
    const patience = BOOT_PATIENCE_MS[needs.accelerator]
    const trouble = await Promise.race([
      new Channel<BootCalls, object>(link.stream, 'the guest', {}).call('hello', {}).then(() => undefined),
      qemu.next('SHUTDOWN').then(async (event) => (event ? `it ${await lastWordsOf(qemu)}` : qemu.lastWords())),
      setTimeout(patience, `it gave no sign in ${patience / 1000} seconds`, { signal: over.signal }),
    ])
    if (trouble)
      throw new PawlError('unavailable', `a guest did not boot: ${trouble}`, { hint: prose`see ${cli`doctor`}` })
    return qemu
  } catch (error) {
    await qemu.kill()
    throw error
  } finally {
    over.abort()
    process.off('exit', abandon)
  }
}

function dropOldTemplates(): void {
  const all = namesInCache('templates').map((name) => cachePath('templates', name))
  for (const old of all.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs).slice(TEMPLATES_KEPT - 1))
    rmSync(old, { recursive: true })
}
