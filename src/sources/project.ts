import { Graph } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { PATH_DEPTH } from '../model/limits.ts'
import { Mutex, SharedLock } from '../model/locks.ts'
import { UNREADABLE } from '../model/metadata.ts'
import { type BytePath, below, child, isWithin, readable, toBytes, toText } from '../model/paths.ts'
import { Focus, type ScanResult } from '../model/scan-result.ts'
import { abridge, MiB } from '../model/units.ts'
import { DEFAULT, ruleAt } from '../policy/paths.ts'
import type { Policy } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import {
  checkWeight,
  HostDatabases,
  type Layer,
  openLayer,
  type Roots,
  type Store,
  snapshotLimits,
  takeLayer,
} from '../store/index.ts'
import { absorb, type Unread, unreadFiles } from '../tree/absorb.ts'
import { NO_CONTENT } from '../tree/content.ts'
import { isInGit } from '../tree/git/directory.ts'
import { type Layout, PROJECT, pathOf, sameLayout, shownKey } from '../tree/layout.ts'
import { type FileEntry, type Key, Tree } from '../tree/tree.ts'
import { bareTree } from './empty.ts'
import { SecretFinder } from './local/secret-finder.ts'
import { Watcher } from './local/watcher.ts'
import { discoverLayout, identityOf } from './locate.ts'
import { hasPlaceholders, type LoginFile, loginKindOf, readLoginFile, withLoginFiles } from './login-files.ts'
import { lookAt, readFiles } from './reading.ts'
import { Resolver } from './rules/resolver.ts'
import { Rulebook } from './rules/rulebook.ts'

export interface ProjectRow {
  id: number
  root: BytePath
  identity: string
  layout: string
  layer: number | null
  host: string | null
}

/**
 * A larger change on the host gets a new layer, because a layer can hard-link files that the packs would have to copy.
 */
const LARGE_CHANGE = { files: 2000, bytes: 128 * MiB }

/** The result of scanning one zone on the host. */
interface ZoneLook {
  zone: Layout['zones'][number]
  scanResult: ScanResult | null
  unread: Unread[]
  isClosed(path: BytePath): boolean
  loginFiles: Map<Key, LoginFile>
}

/** A project on the host: its policy, and a tree that follows its files. */
export class Project {
  readonly id: number
  readonly root: BytePath
  /** Every verb in the project holds this shared. Pruning the history and `relink` hold it exclusively. */
  readonly lock = new SharedLock()
  /** How many imports are under way. They hold no lock, and the project must stay known until they have ended. */
  imports = 0
  /** The project was dropped or moved, so this object must no longer be used. */
  isStale = false
  /** Held while the host's files are being replaced. */
  readonly writing = new Mutex()
  layout: Layout
  readonly rulebook: Rulebook
  readonly resolver: Resolver
  readonly graph: Graph
  layer: Layer | undefined
  /** The snapshotted zones as they were last seen. */
  host: Tree
  private readonly store: Store
  private readonly databases: HostDatabases
  private readonly looking = new Mutex()
  private readonly setups = new Map<string, Mutex>()
  private identity: string
  private isLoaded = false
  /** The `Sealing.id` of the rules that decided which files are placeholders in `host`. */
  private sealedBy = ''
  private watcher: Watcher | undefined
  private readonly unreadable = new Map<Key, { told: boolean; isTooDeep: boolean }>()

  constructor(store: Store, row: ProjectRow) {
    this.store = store
    this.databases = new HostDatabases(store)
    this.id = row.id
    this.graph = new Graph(store, row.id)
    this.rulebook = new Rulebook(store.catalog, row.root)
    this.root = this.rulebook.places.project
    this.resolver = new Resolver(this.rulebook, store)
    this.identity = row.identity
    this.layout = JSON.parse(row.layout) as Layout
    this.layer = openLayer(store, row.layer)
    this.host = row.host && this.layer ? store.tree(row.host) : this.isHosted ? Tree.empty : bareTree()
  }

  /** False for the stand-in project of workspaces that have no project. */
  get isHosted(): boolean {
    return this.rulebook.isHosted
  }

  /** The directory in which the policy's commands run on the host. */
  get hostDirectory(): string {
    return this.isHosted ? toText(this.root) : '/'
  }

  get home(): string {
    return this.store.home
  }

  get policy(): Policy {
    return this.rulebook.policy
  }

  /** What garbage collection must keep of the snapshot. */
  get roots(): Roots {
    return this.layer ? { trees: [this.host.id], layers: [this.layer.id] } : {}
  }

  get directories(): number {
    return this.watcher?.directories ?? 0
  }

  /** Returns the lock that is held while a `setup:` with this recipe runs. */
  settingUp(recipe: string): Mutex {
    const turn = this.setups.get(recipe) ?? new Mutex()
    this.setups.set(recipe, turn)
    return turn
  }

  /** Marks the policy and the layout as out of date. Call when a verb begins, so that each verb reads them once. */
  expire(): void {
    this.isLoaded = false
    this.resolver.expire()
  }

  reload(): void {
    if (this.isLoaded || !this.isHosted) return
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
          hint: 'move it back, or run `pawl relink` in its new place; `pawl diff --project DIR` still prints the pending work',
        },
      )
    }
    this.rulebook.reload()
    this.resolver.hasPolicy = true
    const layout = discoverLayout(this.root, this.policy.skip, toBytes(this.store.home))
    if (identity === this.identity && sameLayout(layout, this.layout)) return
    this.close()
    this.store.catalog.run(
      'UPDATE projects SET identity = ?, layout = ? WHERE id = ?',
      identity,
      JSON.stringify(layout),
      this.id,
    )
    this.identity = identity
    this.layout = layout
  }

  /**
   * Rescans what has changed on the host, and returns the host's current tree. The keys in `suspect` are scanned even
   * if the watcher reported no change there.
   */
  refresh(suspect: Key[] = []): Promise<Tree> {
    return this.looking.run(async () => {
      if (!this.isHosted) return bareTree()
      this.reload()
      this.watcher ??= new Watcher(this.layout.zones.map((zone) => zone.path))
      const { watcher } = this
      try {
        const looks = await this.lookForChanges(watcher, suspect)
        if (looks) await this.update(looks)
        return this.host
      } catch (error) {
        watcher.rewind()
        throw error
      }
    })
  }

  /**
   * Takes a new snapshot that reuses nothing from the last one, for when that is damaged. Existing workspaces keep
   * theirs.
   */
  async snapshotAgain(): Promise<void> {
    const { layer, host } = this
    this.close()
    this.expire()
    this.layer = undefined
    this.host = Tree.empty
    await this.refresh().catch((error) => {
      this.layer = layer
      this.host = host
      throw error
    })
  }

  /**
   * Takes the notices about unreadable files and possibly corrupt database copies. Each unreadable file is named once.
   */
  takeNotices(): Notice[] {
    const notices: Notice[] = []
    const untold = [...this.unreadable].filter(([, { told }]) => !told)
    for (const [, state] of untold) state.told = true
    for (const isTooDeep of [false, true]) {
      const paths = untold.flatMap(([key, state]) =>
        state.isTooDeep === isTooDeep ? readable(shownKey(this.layout, key)) : [],
      )
      const why = isTooDeep ? ` (nested more than ${PATH_DEPTH} levels deep)` : ''
      if (paths.length > 0)
        notices.push({
          message: `cannot read ${abridge(paths)}${why}: empty in the workspace, and never replaced by apply`,
        })
    }
    for (const key of this.databases.takeTorn())
      notices.push({
        message: `the copy of the database ${readable(shownKey(this.layout, key))} may be corrupt, because a program on the host kept writing it. Your own file is unharmed.`,
        hint: 'stop that program for a moment, and run `pawl sync`',
      })
    return notices
  }

  close(): void {
    this.watcher?.close()
    this.watcher = undefined
  }

  /**
   * Scans the paths that may have changed, and updates the list of secret files. Returns undefined if there is nothing
   * to scan.
   */
  private async lookForChanges(watcher: Watcher, suspect: Key[]): Promise<ZoneLook[] | undefined> {
    const { resolver, rulebook, root } = this
    const sealing = resolver.sealing(this.layout, this.host)
    if (sealing.id !== this.sealedBy) watcher.rewind()
    this.sealedBy = sealing.id
    const focus = watcher.take()
    for (const key of suspect) focus.add(key, true)
    if (focus.isEmpty) return undefined

    // Check each known secret file again, since Git may have started to track it.
    const { secrets: known = [] } = rulebook.findings
    for (const path of known) focus.add(child(PROJECT, path), true)
    const finder = new SecretFinder(root, new Map(rulebook.findings.delivered?.secrets))
    const looks = await this.look(focus, watcher, sealing.isSealed, finder)
    const judged = new Set([...finder.found].map((path) => child(root, path)))
    const listed = new Set(known.map((path) => child(root, path)))
    const isSealed = sealing.isSealed(root)
    finder.addOtherNames(() => [
      ...sealing.closed().filter((path) => !listed.has(path)),
      ...[...judged].filter((path) => !listed.has(path) || isSealed(path)),
    ])
    const secrets = finder.list()
    if (rulebook.findings.secrets?.join('\0') === secrets.join('\0')) return looks
    rulebook.update({ secrets })

    // The scan treated each new secret file as closed. Repeat it if a rule opens one of them, or if it closed too few
    // or too many files.
    const now = resolver.sealing(this.layout, this.host)
    const isSealedNow = now.isSealed(root)
    const paths = secrets.map((path) => child(root, path))
    const stands =
      known.every((path) => secrets.includes(path)) &&
      paths.every((path) => listed.has(path) || (judged.has(path) && isSealedNow(path)))
    if (!stands) watcher.rewind()
    this.sealedBy = now.id
    return stands ? looks : this.lookForChanges(watcher, suspect)
  }

  private async look(
    focus: Focus,
    watcher: Watcher,
    sealedIn: (zone: BytePath) => (path: BytePath) => boolean,
    finder: SecretFinder,
  ): Promise<ZoneLook[]> {
    const known = this.rulebook.findings.secrets ?? []
    const isNew = (path: BytePath): boolean => !known.some((each) => isWithin(path, each))
    const { zones, skipped } = this.layout
    const looks: ZoneLook[] = []
    for (const zone of zones) {
      const hollow = new Set([...skipped, ...zones.map(({ path }) => path)].filter((path) => path !== zone.path))
      const [isSealed, isProject] = [sealedIn(zone.path), zone.key === PROJECT]
      const isClosed = (path: BytePath): boolean => isSealed(child(zone.path, path))
      const loginFiles = new Map<Key, LoginFile>()
      const hasLogins = (path: BytePath): boolean => {
        const key = child(zone.key, path)
        const file = loginKindOf(key) && !this.isNamedByRule(key) ? readLoginFile(this.layout, key) : undefined
        if (!file || (isProject && finder.isCommitted(path, file.text))) return false
        return Boolean(loginFiles.set(key, file))
      }
      const scanResult = await lookAt(zone.path, focus.deep ? focus : (focus.children.get(zone.key) ?? new Focus()), {
        budget: 2 * snapshotLimits().files,
        // A lock file belongs to a Git process on the host. In a workspace nothing would ever release it.
        leave: (path) =>
          hollow.has(child(zone.path, path))
            ? 'hollow'
            : path.endsWith('.lock') && isInGit(child(zone.key, path))
              ? 'omit'
              : undefined,
        isClosed: (path, stats) =>
          (isProject && finder.consider(path, stats) && isNew(path)) || isClosed(path) || hasLogins(path),
        onLink: (path) => isProject && finder.consider(path),
        onDirectory: (path, handle) => watcher.watch(child(zone.key, path), handle),
        onUnreadable: (path) => this.noteUnreadable(child(zone.key, path)),
        onTooDeep: (path) => this.noteUnreadable(child(zone.key, path), true),
      })
      looks.push({
        zone,
        scanResult,
        unread: unreadFiles(zone.key, scanResult, this.host.at(zone.key)),
        isClosed,
        loginFiles,
      })
    }
    return looks
  }

  private async update(looks: ZoneLook[]): Promise<void> {
    const { store, layout } = this
    const unread = looks.flatMap((look) => look.unread)
    const treeWith = (read: Map<Key, FileEntry>): Tree => {
      const entries = looks.flatMap(({ zone: { key }, scanResult }) => {
        const entry = absorb(key, scanResult, this.host.at(key), undefined, read)
        return entry ? [[key, entry] as const] : []
      })
      return new Tree(new Map(entries))
    }
    const resized = unread.filter(({ metadata, known }) => metadata.size !== known?.size)
    // Only growth counts. Otherwise a large database would be copied into a new layer whenever it gains a page.
    const growth = resized.reduce(
      (sum, { metadata, known }) => sum + Math.max(0, metadata.size - (known?.size ?? 0)),
      0,
    )
    const large = resized.length > LARGE_CHANGE.files || growth > LARGE_CHANGE.bytes
    let { layer } = this
    let host: Tree
    if (looks.length > 0 && (!layer || large)) {
      const shape = treeWith(
        new Map(unread.map(({ key, metadata }) => [key, Object.assign({ content: NO_CONTENT.content }, metadata)])),
      )
      checkWeight(shape, snapshotLimits())
      layer = await takeLayer(store, { project: this.id, layout, shape, previous: layer })
      host = layer.source
    } else {
      const read: [Key, FileEntry][][] = []
      for (const { zone, unread: files } of looks)
        read.push([...(await readFiles(store, zone.path, files, (key) => below(key, zone.key)))])
      host = treeWith(new Map(read.flat()))
    }
    for (const { zone, unread: files, isClosed } of looks)
      host = await this.databases.mend(host, { key: zone.key, path: zone.path, unread: files, isClosed })
    host = this.noteLoginFiles(host, looks)
    if (host.id === this.host.id && layer === this.layer) return
    const id = store.saveTree(host)
    store.commit(
      () => store.catalog.run('UPDATE projects SET host = ?, layer = ? WHERE id = ?', id, layer?.id ?? null, this.id),
      { durable: false },
    )
    store.pins.addRoots(this.roots)
    this.host = host
    this.layer = layer
    for (const { key } of unread) {
      const entry = host.at(key)
      if (entry?.type === 'file' && entry.stamp === UNREADABLE) this.noteUnreadable(key)
    }
  }

  /** Whether a rule of the user's names this exact file. Such a file is shown as it is, with its logins. */
  private isNamedByRule(key: Key): boolean {
    const path = pathOf(this.layout, key)
    const rule = ruleAt(this.resolver.resolve(undefined, this.layout, this.host).rules, path)
    return rule?.source !== DEFAULT && rule?.pattern.prefix === path
  }

  private noteLoginFiles(looked: Tree, looks: ZoneLook[]): Tree {
    const files = new Map(looks.flatMap(({ loginFiles }) => [...loginFiles]))
    const host = withLoginFiles(this.store, looked, files)
    const { loginFiles: known = [] } = this.rulebook.findings
    const loginFiles = [...new Set([...known, ...files.keys()])].filter((key) => hasPlaceholders(host.at(key)))
    if (loginFiles.join('\0') !== known.join('\0')) this.rulebook.update({ loginFiles })
    return host
  }

  private noteUnreadable(key: Key, isTooDeep = false): void {
    if (!this.unreadable.has(key)) this.unreadable.set(key, { told: false, isTooDeep })
  }
}
