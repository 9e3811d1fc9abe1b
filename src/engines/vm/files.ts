// A virtual machine's files in its workspace's directory.
import { linkSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { bootId } from '../../linux/boot-id.ts'
import { copySparse, reserveIfInMemory } from '../../linux/sparse.ts'
import { tolerate } from '../../model/errors.ts'
import { toText } from '../../model/paths.ts'
import type { EngineContext } from '../engine.ts'
import { flushAll } from './cache.ts'
import type { CachedReplies } from './guest-channel.ts'
import { hasImage, rootOf } from './images/catalog.ts'
import { type Needs, whyUnmet } from './needs.ts'
import { SAVED_FILES } from './qemu/saving.ts'

const CANNOT_LINK = ['EXDEV', 'EPERM', 'EMLINK', 'ENOTSUP']

/** What the saved files hold. The record is removed as soon as a QEMU resumes from them. */
export interface SavedState {
  /** `hibernated`: the whole machine was saved. `stopped`: only its disk was. */
  state: 'hibernated' | 'stopped'
  looks?: CachedReplies | undefined
  /** The host's boot id, if the files were not flushed. They are then valid only until a reboot. */
  boot?: string | undefined
}

export class VmFiles {
  readonly home: string
  /** The directory with the `SAVED_FILES`. */
  readonly saved: string
  /** Where QEMU runs. */
  readonly running: string

  constructor({ directory }: Pick<EngineContext, 'directory'>) {
    this.home = join(toText(directory), 'vm')
    this.saved = join(this.home, 'saved')
    this.running = join(this.home, 'running')
  }

  /** The path of a read-only disk: `system`, `image` or `snapshot`. */
  disk(name: string): string {
    return join(this.home, name)
  }

  get needs(): Needs | undefined {
    return this.read('needs.json')
  }

  get rest(): SavedState | undefined {
    const rest = this.read<SavedState>('rest.json')
    return (rest?.boot ?? bootId()) === bootId() ? rest : undefined
  }

  /** Why the machine's memory was given up when its files came from another host, as words that follow "its memory …". */
  get whyLeftBehind(): string | undefined {
    return this.read('left-behind.json')
  }

  /**
   * Takes over a hibernated machine whose saved files and records were copied from another host. If this host cannot
   * resume it, they are deleted, and the workspace starts again from the files in its store.
   */
  async takeOver(): Promise<void> {
    const { needs } = this
    const rest = this.read<SavedState>('rest.json')
    if (!needs || !rest) return
    const missing = [needs.image, needs.system].find(({ id }) => !hasImage(id))
    const why = whyUnmet(needs) ?? (missing && `needs the image ${missing.name} (${missing.id}), which is not here`)
    if (why) {
      rmSync(this.home, { recursive: true })
      mkdirSync(this.home)
      writeFileSync(join(this.home, 'left-behind.json'), JSON.stringify(why))
      return
    }
    this.linkImages(needs, undefined)
    if (rest.boot && rest.boot !== bootId()) await this.writeSavedState({ ...rest, boot: bootId() })
  }

  /**
   * Takes a template's memory and devices, and keeps any existing work disk. The files are copied and not linked, so
   * that this machine can save into them and share them with its first forks.
   */
  async takeTemplate(needs: Needs, template: string): Promise<void> {
    this.furnish(needs, undefined)
    for (const name of ['ram', 'devices']) await copySparse(join(template, name), this.vacant(name))
  }

  /** Takes a saved machine: links the `SAVED_FILES` in `directory`, and the images of `origin` or else of the cache. */
  takeMachine(needs: Needs, directory: string, origin: VmFiles | undefined): void {
    this.furnish(needs, origin)
    for (const name of SAVED_FILES) linkSync(join(directory, name), this.vacant(name))
  }

  /** Sets up the directory that QEMU runs in. Call it only while no QEMU runs. */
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

  /** Records what the saved files hold. Unless `rest` names a `boot`, flushes the files first and the record after. */
  async writeSavedState(rest: SavedState): Promise<void> {
    const draft = join(this.home, 'rest.draft')
    const kept = rest.state === 'hibernated' ? SAVED_FILES : ['work']
    writeFileSync(draft, JSON.stringify(rest))
    if (!rest.boot)
      await flushAll(...kept.map((name) => join(this.saved, name)), this.saved, join(this.home, 'needs.json'), draft)
    renameSync(draft, join(this.home, 'rest.json'))
    if (!rest.boot) await flushAll(this.home)
  }

  /**
   * Removes the `SavedState` record. Call it before the guest runs, which must not resume from the same moment twice, even
   * after a crash of the host.
   */
  async endRest(): Promise<void> {
    const wasFlushed = this.rest !== undefined && !this.rest.boot
    rmSync(join(this.home, 'rest.json'), { force: true })
    if (wasFlushed) await flushAll(this.home)
  }

  private furnish(needs: Needs, origin: VmFiles | undefined): void {
    mkdirSync(this.saved, { recursive: true, mode: 0o700 })
    this.linkImages(needs, origin)
    writeFileSync(join(this.home, 'needs.json'), JSON.stringify(needs))
  }

  private linkImages(needs: Needs, origin: VmFiles | undefined): void {
    for (const name of ['system', 'image'] as const) {
      const [source, link] = [origin?.disk(name) ?? rootOf(needs[name].id), this.disk(name)]
      rmSync(link, { force: true })
      // A hard link keeps the image even if it leaves the cache.
      if (!tolerate(CANNOT_LINK, () => linkSync(source, link) ?? true)) symlinkSync(source, link)
    }
  }

  /** Unlinks a saved file and returns its path. It must not be overwritten, as other machines may have links to it. */
  private vacant(name: string): string {
    rmSync(join(this.saved, name), { force: true })
    return join(this.saved, name)
  }

  private read<T>(name: string): T | undefined {
    const text = tolerate(['ENOENT'], () => readFileSync(join(this.home, name), 'utf8'))
    try {
      return text === undefined ? undefined : (JSON.parse(text) as T)
    } catch {
      // A crash tore the record because it was not flushed, so the files that it describes were not either.
      return undefined
    }
  }
}
