// A virtual machine's files in its workspace's directory.
import { linkSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { bootId } from '../../linux/mounts/table.ts'
import { copySparse, reserveIfInMemory } from '../../linux/sparse.ts'
import { tolerate } from '../../model/errors.ts'
import { toText } from '../../model/paths.ts'
import type { EngineContext } from '../engine.ts'
import { flushAll } from './cache.ts'
import type { Looks } from './guest-channel.ts'
import { rootOf } from './images/catalog.ts'
import type { Needs } from './needs.ts'
import { SAVED_FILES } from './qemu/saving.ts'

const CANNOT_LINK = ['EXDEV', 'EPERM', 'EMLINK', 'ENOTSUP']

/** What the saved files hold, while no QEMU has gone on from them. */
export interface Rest {
  /** A whole machine, or only its disk. */
  state: 'hibernated' | 'stopped'
  looks?: Looks | undefined
  /** The boot of the host, if they were not flushed. */
  boot?: string | undefined
}

export class VmFiles {
  readonly home: string
  /** `SAVED_FILES`. */
  readonly saved: string
  /** Where QEMU runs. */
  readonly running: string

  constructor({ directory }: Pick<EngineContext, 'directory'>) {
    this.home = join(toText(directory), 'vm')
    this.saved = join(this.home, 'saved')
    this.running = join(this.home, 'running')
  }

  /** `system`, `image` or `snapshot`. */
  disk(name: string): string {
    return join(this.home, name)
  }

  get needs(): Needs | undefined {
    return this.read('needs.json')
  }

  get rest(): Rest | undefined {
    const rest = this.read<Rest>('rest.json')
    return (rest?.boot ?? bootId()) === bootId() ? rest : undefined
  }

  /** Copies, so that its first forks can share these very files with it. A disk that it has stays. */
  async takeTemplate(needs: Needs, template: string): Promise<void> {
    this.furnish(needs, undefined)
    for (const name of ['ram', 'devices']) await copySparse(join(template, name), this.vacant(name))
  }

  /** Links the `SAVED_FILES` in `directory`, and the images that `origin` has, or else those in the cache. */
  takeMachine(needs: Needs, directory: string, origin: VmFiles | undefined): void {
    this.furnish(needs, origin)
    for (const name of SAVED_FILES) linkSync(join(directory, name), this.vacant(name))
  }

  /** Call only while no QEMU runs. */
  prepareToRun(): void {
    this.clearRunning()
    reserveIfInMemory(join(this.saved, 'ram'))
    mkdirSync(this.running)
    for (const name of ['ram', 'work']) linkSync(join(this.saved, name), join(this.running, name))
    for (const name of ['system', 'image', 'snapshot']) symlinkSync(`../${name}`, join(this.running, name))
  }

  clearRunning(): void {
    rmSync(this.running, { recursive: true, force: true })
  }

  /** Unless it names a `boot`, the files are flushed first and it after them. */
  async putToRest(rest: Rest): Promise<void> {
    const draft = join(this.home, 'rest.draft')
    const kept = rest.state === 'hibernated' ? SAVED_FILES : ['work']
    writeFileSync(draft, JSON.stringify(rest))
    if (!rest.boot)
      await flushAll(...kept.map((name) => join(this.saved, name)), this.saved, join(this.home, 'needs.json'), draft)
    renameSync(draft, join(this.home, 'rest.json'))
    if (!rest.boot) await flushAll(this.home)
  }

  /** Call before the guest runs. It must not be resumed from the same moment twice, even after a crash of the host. */
  async endRest(): Promise<void> {
    const wasFlushed = this.rest !== undefined && !this.rest.boot
    rmSync(join(this.home, 'rest.json'), { force: true })
    if (wasFlushed) await flushAll(this.home)
  }

  private furnish(needs: Needs, origin: VmFiles | undefined): void {
    mkdirSync(this.saved, { recursive: true, mode: 0o700 })
    for (const name of ['system', 'image'] as const) {
      const [source, link] = [origin?.disk(name) ?? rootOf(needs[name].id), this.disk(name)]
      rmSync(link, { force: true })
      // With a hard link it does not depend on the cache.
      if (!tolerate(CANNOT_LINK, () => linkSync(source, link) ?? true)) symlinkSync(source, link)
    }
    writeFileSync(join(this.home, 'needs.json'), JSON.stringify(needs))
  }

  /** Others may have links to the file that was there. */
  private vacant(name: string): string {
    rmSync(join(this.saved, name), { force: true })
    return join(this.saved, name)
  }

  private read<T>(name: string): T | undefined {
    const text = tolerate(['ENOENT'], () => readFileSync(join(this.home, name), 'utf8'))
    try {
      return text === undefined ? undefined : (JSON.parse(text) as T)
    } catch {
      // It was not flushed, and neither was what it describes.
      return undefined
    }
  }
}
