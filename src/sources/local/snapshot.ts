import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { Mutex } from '../../model/locks.ts'
import { UNREADABLE } from '../../model/metadata.ts'
import { type BytePath, below, readable, toBytes } from '../../model/paths.ts'
import { eachOf, inSlices } from '../../model/slices.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import {
  checkWeight,
  HostDatabases,
  type Layer,
  mendReftables,
  openLayer,
  type Store,
  secureReplaced,
  snapshotLimits,
  takeLayer,
} from '../../store/index.ts'
import { absorbing, type ReadFiles, type Unread } from '../../tree/absorb.ts'
import { NO_CONTENT } from '../../tree/content.ts'
import { type Layout, sameLayout, shownKey } from '../../tree/layout.ts'
import { type Entry, type FileEntry, type Key, Tree } from '../../tree/tree.ts'
import { isLargeChange } from '../large-change.ts'
import { discoverLayout, identityOf } from '../locate.ts'
import { hasPlaceholders, withLoginFiles } from '../login-files.ts'
import { ProjectTable } from '../project-table.ts'
import { readFiles } from '../reading.ts'
import type { Resolver } from '../rules/resolver.ts'
import type { Rulebook } from '../rules/rulebook.ts'
import { type ChangeListener, type ProjectRow, rootsOfSnapshot, type Snapshot } from '../source.ts'
import { Scanner, type ZoneScan } from './scanner.ts'
import { Watcher } from './watcher.ts'

/** The snapshot of a directory on this machine. */
export class LocalSnapshot implements Snapshot {
  layout: Layout
  layer: Layer | undefined
  tree: Tree
  readonly listeners = new Set<ChangeListener>()
  private readonly id: number
  private readonly root: BytePath
  private readonly store: Store
  private readonly rulebook: Rulebook
  private readonly resolver: Resolver
  private readonly scanner: Scanner
  private readonly databases: HostDatabases
  private readonly scanning = new Mutex()
  private identity: string
  private isLoaded = false
  private watcher: Watcher | undefined

  constructor(store: Store, row: ProjectRow, rulebook: Rulebook, resolver: Resolver) {
    this.id = row.id
    this.root = row.root
    this.store = store
    this.rulebook = rulebook
    this.resolver = resolver
    this.scanner = new Scanner(this, rulebook, resolver)
    this.databases = new HostDatabases(store)
    this.identity = row.identity
    this.layout = JSON.parse(row.layout) as Layout
    this.layer = openLayer(store, row.layer)
    this.tree = row.host && this.layer ? store.tree(row.host) : Tree.empty
  }

  get directories(): number {
    return this.watcher?.directories ?? 0
  }

  poll(): boolean {
    return this.watcher?.collect() ?? false
  }

  expire(): void {
    this.isLoaded = false
  }

  reload(): void {
    if (this.isLoaded) return
    this.load()
    this.isLoaded = true
  }

  private load(): void {
    const identity = identityOf(this.root)
    if (identity === undefined) {
      throw new PawlError(
        'project-missing',
        `the project ${readable(this.root)} was moved or deleted. Its workspaces are whole.`,
        {
          hint: prose`move it back, or run ${cli`relink`} in its new place; ${cli`diff --project DIR`} still prints the pending work`,
        },
      )
    }
    this.rulebook.reload()
    this.resolver.hasPolicy = true
    const layout = discoverLayout(this.root, this.rulebook.policy.skip, toBytes(this.store.home))
    if (identity === this.identity && sameLayout(layout, this.layout)) return
    this.close()
    new ProjectTable(this.store.catalog).setLayout(this.id, identity, layout)
    this.identity = identity
    this.layout = layout
  }

  refresh(suspect: Key[]): Promise<Tree> {
    return this.scanning.run(async () => {
      this.reload()
      this.watcher ??= new Watcher(
        this.layout.zones.map((zone) => zone.path),
        (key, isOpen) => {
          for (const listener of this.listeners) listener(key, isOpen)
        },
      )
      const { watcher } = this
      try {
        const scans = await this.scanner.scanForChanges(watcher, suspect)
        if (!scans) return this.tree
        await this.update(scans)
        await this.resolver.searchAhead(this.layout, this.tree)
        return this.tree
      } catch (error) {
        watcher.rewind()
        throw error
      }
    })
  }

  async retake(): Promise<void> {
    const { layer, tree: host } = this
    this.close()
    this.expire()
    this.resolver.expire()
    this.layer = undefined
    this.tree = Tree.empty
    await this.refresh([]).catch((error) => {
      this.layer = layer
      this.tree = host
      throw error
    })
  }

  takeNotices(): Notice[] {
    const notices = this.scanner.takeNotices()
    for (const key of this.databases.takeTorn())
      notices.push(
        worded({
          code: 'inconsistent-copy',
          message: `the copy of the database ${readable(shownKey(this.layout, key))} may be corrupt, because a program on the host kept writing it. Your own file is unharmed.`,
          hint: prose`stop that program for a moment, and run ${cli`sync`}`,
        }),
      )
    return notices
  }

  close(): void {
    this.watcher?.close()
    this.watcher = undefined
  }

  private async update(scans: ZoneScan[]): Promise<void> {
    const { store, layout } = this
    const unread = ([] as Unread[]).concat(...scans.map((scan) => scan.unread))
    const treeWith = async (read: ReadFiles): Promise<Tree> => {
      const entries = new Map<Key, Entry>()
      for (const { zone, scanResult } of scans) {
        const entry = await inSlices(absorbing(zone.key, scanResult, this.tree.at(zone.key), undefined, read))
        if (entry) entries.set(zone.key, entry)
      }
      return new Tree(entries)
    }
    let { layer } = this
    let host: Tree
    if (scans.length > 0 && (!layer || isLargeChange(unread))) {
      const shape = await treeWith({ get: (_, metadata) => Object.assign({ content: NO_CONTENT.content }, metadata) })
      checkWeight(shape, snapshotLimits())
      layer = await takeLayer(store, { project: this.id, layout, shape, previous: layer })
      host = layer.source
    } else {
      const read: [Key, FileEntry][][] = []
      for (const { zone, unread: files } of scans)
        read.push([...(await readFiles(store, zone.path, files, (key) => below(key, zone.key)))])
      host = await treeWith(new Map(read.flat()))
    }
    for (const { zone, unread: files, isClosed } of scans) {
      const copied = { key: zone.key, path: zone.path, unread: files, isClosed }
      host = await this.databases.mend(mendReftables(store, host, copied, layout.gitDir), copied)
    }
    host = this.noteLoginFiles(host, scans)
    if (host.id === this.tree.id && layer === this.layer) return
    await secureReplaced(store, this.tree, host)
    const id = store.saveTree(host)
    store.commit(() => new ProjectTable(store.catalog).setSnapshot(this.id, id, layer?.id), { durable: false })
    store.pins.addRoots(rootsOfSnapshot(this))
    this.tree = host
    this.layer = layer
    const noteIfUnreadable = ({ key }: Unread): void => {
      const entry = host.at(key)
      if (entry?.type === 'file' && entry.stamp === UNREADABLE) this.scanner.noteUnreadable(key)
    }
    await inSlices(eachOf(unread, noteIfUnreadable))
  }

  private noteLoginFiles(scanned: Tree, scans: ZoneScan[]): Tree {
    const files = new Map(scans.flatMap(({ loginFiles }) => [...loginFiles]))
    const host = withLoginFiles(this.store, scanned, files)
    const { loginFiles: known = [] } = this.rulebook.findings
    const loginFiles = [...new Set([...known, ...files.keys()])].filter((key) => hasPlaceholders(host.at(key)))
    if (loginFiles.join('\0') !== known.join('\0')) this.rulebook.update({ loginFiles })
    return host
  }
}
