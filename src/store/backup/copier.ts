// The long parts of a backup, which run on a thread. No garbage collection may run meanwhile, so all that the catalog's
// snapshot refers to stays in place. Nothing here changes what the last backup needs: packs only gain objects, and
// layers and other files appear by a rename.
import * as fs from 'node:fs'
import { join } from 'node:path'
import { Beneath } from '../../linux/beneath.ts'
import { flush } from '../../linux/directories.ts'
import { Editor, writeFully } from '../../linux/editor.ts'
import { syncFilesystem } from '../../linux/files.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, toBytes } from '../../model/paths.ts'
import { sha256 } from '../../tree/content.ts'
import type { Planned } from '../../tree/edits.ts'
import { Catalog } from '../catalog.ts'
import { isIntact } from '../damage/lower-files.ts'
import { creation, withContents } from '../materialize.ts'
import { damaged, HEADER, type Place, packEnds } from '../packs.ts'
import { CANNOT_LINK } from '../snapshot/copy.ts'
import { completeLayers } from '../snapshot/layers.ts'
import type { Store } from '../store.ts'

export interface LayerRow {
  id: number
  project: number
  tree: string
}

/** What a snapshot of the catalog refers to. `end` is where a pack's last object ends. */
export interface Inventory {
  packs: { pack: number; end: number }[]
  layers: LayerRow[]
}

type PlannedFile = Extract<Planned, { op: 'file' }>

/** The methods that copy return the bytes that they wrote. */
export class BackupCopier {
  static readonly job = 'backup'
  private readonly store: Store
  private readonly advance: () => void
  private objects: Catalog | undefined

  constructor(store: Store, advance: () => void) {
    this.store = store
    this.advance = advance
  }

  /** Writes the catalog as it is at this moment to `file`. Call `finish` afterwards. */
  snapshot(file: string): Inventory {
    fs.writeFileSync(file, '', { mode: 0o600 })
    this.store.catalog.copyTo(file)
    this.objects = new Catalog(file, true)
    return { packs: packEnds(this.objects), layers: completeLayers(this.objects) }
  }

  /** Copies the snapshot's objects that lie beyond `from` in a pack, each to the same offset, and checks their hashes. */
  copyPack(pack: number, from: number, file: string): number {
    const sql = 'SELECT id, pack, offset, length FROM objects WHERE pack = ? AND offset + length > ? ORDER BY offset'
    const fd = fs.openSync(file, fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600)
    let copied = 0
    try {
      writeFully(fd, HEADER, 0)
      for (const { id, ...place } of this.objects?.all<Place & { id: string }>(sql, pack, from) ?? []) {
        const bytes = this.store.packs.readPack(place)
        if (sha256(bytes) !== id)
          throw damaged(`object ${id} in ${this.store.packs.fileOf(pack)} does not match its hash`)
        writeFully(fd, bytes, place.offset)
        copied += bytes.length
        this.advance()
      }
    } finally {
      fs.closeSync(fd)
    }
    return copied
  }

  /** Writes a layer into the empty directory `to`. The files that the copy of an `earlier` layer has too are linked. */
  copyLayer({ id, tree }: LayerRow, to: BytePath, earlier: BytePath | undefined): number {
    const target = new Beneath(to)
    const editor = new Editor(target, { live: false })
    let copied = 0
    const write = (planned: Planned): void => {
      for (const [edit, bytes] of withContents(this.store, [planned])) {
        editor.apply(edit, bytes)
        copied += bytes?.length ?? 0
      }
    }
    try {
      for (const [zone, entry] of this.store.tree(tree).entries)
        for (const planned of creation(zone, entry)) {
          this.advance()
          if (planned.op === 'file' && earlier && linkIfSame(earlier, target, planned)) continue
          try {
            write(planned)
          } catch (error) {
            if (!(error instanceof PawlError && error.code === 'expired')) throw error
            // The user has edited this file through a hard link, and workspaces see it as it is now.
            editor.close()
            const source = native(child(this.store.path('layers', id), planned.path))
            tolerate(VANISHED, () => fs.copyFileSync(source, native(target.at(planned.path))))
          }
        }
    } finally {
      editor.close()
      target.close()
    }
    return copied
  }

  /** Copies a file or directory of PAWL_HOME into `directory`, apart from the files whose size and time are the same. */
  copyFiles(name: string, directory: string): number {
    const [from, to, draft] = [join(this.store.home, name), join(directory, name), join(directory, 'tmp/file')]
    const stats = fs.lstatSync(from, { throwIfNoEntry: false })
    if (stats?.isDirectory()) {
      fs.mkdirSync(to, { recursive: true, mode: 0o700 })
      // An artifact's description comes after its bytes, so that it never describes what is not there.
      const isLast = (each: string): number => Number(each.endsWith('.json'))
      const names = (tolerate(VANISHED, () => fs.readdirSync(from)) ?? []).sort((a, b) => isLast(a) - isLast(b))
      return names.reduce((sum, each) => sum + this.copyFiles(join(name, each), directory), 0)
    }
    // The operator may have made a key a symlink. Further down, a link is never followed.
    const file = stats?.isSymbolicLink() && !name.includes('/') ? fs.statSync(from, { throwIfNoEntry: false }) : stats
    const old = fs.lstatSync(to, { throwIfNoEntry: false })
    if (!file?.isFile() || (old?.size === file.size && Math.abs(old.mtimeMs - file.mtimeMs) < 1)) return 0
    if (!tolerate(VANISHED, () => fs.copyFileSync(from, draft, fs.constants.COPYFILE_FICLONE) ?? true)) return 0
    fs.utimesSync(draft, file.atimeMs / 1000, file.mtimeMs / 1000)
    flush(toBytes(draft))
    fs.renameSync(draft, to)
    this.advance()
    return file.size
  }

  /** Deletes the copies of a file or directory of PAWL_HOME that are no longer there. */
  dropDeleted(name: string, directory: string): void {
    const copy = join(directory, name)
    if (!fs.existsSync(join(this.store.home, name))) fs.rmSync(copy, { recursive: true, force: true })
    else if (fs.lstatSync(copy).isDirectory())
      for (const each of fs.readdirSync(copy)) this.dropDeleted(join(name, each), directory)
  }

  /** Flushes all that was written to the filesystem of `directory`. */
  flushAll(directory: string): void {
    flush(toBytes(directory), syncFilesystem)
  }

  finish(): void {
    this.objects?.close()
  }
}

function linkIfSame(root: BytePath, target: Beneath, { path, entry }: PlannedFile): boolean {
  const link = (earlier: Beneath): boolean => {
    const old = fs.lstatSync(native(earlier.at(path)), { bigint: true })
    if (String(old.mtimeNs) !== entry.mtime || Number(old.mode & 0o7777n) !== entry.mode) return false
    if (!isIntact({ root, path, key: path, entry })) return false
    fs.linkSync(native(earlier.at(path)), native(target.at(path)))
    return true
  }
  return tolerate([...CANNOT_LINK, ...VANISHED], () => Beneath.with(root, link)) ?? false
}

/** Marks the layers in a backup's catalog as flushed, which their copies are, whatever the originals were. */
export function noteLayersCopied(copy: Catalog, boot: string): void {
  copy.run('UPDATE layers SET unsynced_boot = NULL WHERE unsynced_boot = ?', boot)
}
