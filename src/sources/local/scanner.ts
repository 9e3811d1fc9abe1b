import { PATH_DEPTH } from '../../model/limits.ts'
import { type BytePath, child, isWithin, readable } from '../../model/paths.ts'
import { Focus, type ScanResult } from '../../model/scan-result.ts'
import { inSlices } from '../../model/slices.ts'
import { abridge } from '../../model/units.ts'
import { DEFAULT, ruleAt } from '../../policy/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import { snapshotLimits } from '../../store/index.ts'
import { findingUnread, type Unread } from '../../tree/absorb.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { type Layout, PROJECT, pathOf, shownKey } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import { type LoginFile, loginKindOf, readLoginFile } from '../login-files.ts'
import { lookAt } from '../reading.ts'
import type { Resolver } from '../rules/resolver.ts'
import type { Rulebook } from '../rules/rulebook.ts'
import type { Snapshot } from '../source.ts'
import { SecretFinder } from './secret-finder.ts'
import type { Watcher } from './watcher.ts'

/** The result of scanning one zone on the host. */
export interface ZoneScan {
  zone: Layout['zones'][number]
  scanResult: ScanResult | null
  unread: Unread[]
  isClosed(path: BytePath): boolean
  loginFiles: Map<Key, LoginFile>
}

/** Finds how a project's directory differs from its snapshot, and which of its files are secret or unreadable. */
export class Scanner {
  private readonly snapshot: Pick<Snapshot, 'layout' | 'tree'>
  private readonly root: BytePath
  private readonly rulebook: Rulebook
  private readonly resolver: Resolver
  /** The `Sealing.id` of the rules that decided which files are placeholders in the snapshot. */
  private sealedBy = ''
  private readonly unreadable = new Map<Key, { told: boolean; isTooDeep: boolean }>()

  constructor(snapshot: Pick<Snapshot, 'layout' | 'tree'>, rulebook: Rulebook, resolver: Resolver) {
    this.snapshot = snapshot
    this.root = rulebook.places.project
    this.rulebook = rulebook
    this.resolver = resolver
  }

  /** Takes the notices about unreadable files. Each is named once. */
  takeNotices(): Notice[] {
    const notices: Notice[] = []
    const unreported = [...this.unreadable].filter(([, { told }]) => !told)
    for (const [, state] of unreported) state.told = true
    for (const isTooDeep of [false, true]) {
      const paths = unreported.flatMap(([key, state]) =>
        state.isTooDeep === isTooDeep ? readable(shownKey(this.snapshot.layout, key)) : [],
      )
      const why = isTooDeep ? ` (nested more than ${PATH_DEPTH} levels deep)` : ''
      if (paths.length > 0)
        notices.push({
          code: 'unreadable-files',
          message: `cannot read ${abridge(paths)}${why}: empty in the workspace, and never replaced by apply`,
        })
    }
    return notices
  }

  /**
   * Scans the paths that may have changed, and updates the list of secret files. Returns undefined if there is nothing
   * to scan.
   */
  async scanForChanges(watcher: Watcher, suspect: Key[]): Promise<ZoneScan[] | undefined> {
    const { resolver, rulebook, root } = this
    await resolver.searchAhead(this.snapshot.layout, this.snapshot.tree)
    const sealing = resolver.sealing(this.snapshot.layout, this.snapshot.tree)
    if (sealing.id !== this.sealedBy) watcher.rewind()
    this.sealedBy = sealing.id
    const focus = watcher.take()
    for (const key of suspect) focus.add(key, true)
    if (focus.isEmpty) return undefined

    // Check each known secret file again, since Git may have started to track it.
    const { secrets: known = [] } = rulebook.findings
    for (const path of known) focus.add(child(PROJECT, path), true)
    const finder = new SecretFinder(root, new Map(rulebook.findings.delivered?.secrets))
    if (focus.deep) await inSlices(finder.findingRepository(''))
    const scans = await this.scanZones(focus, watcher, sealing.isSealed, finder)
    const judged = new Set([...finder.found].map((path) => child(root, path)))
    const listed = new Set(known.map((path) => child(root, path)))
    const isSealed = sealing.isSealed(root)
    finder.addOtherNames(() => [
      ...sealing.closed().filter((path) => !listed.has(path)),
      ...[...judged].filter((path) => !listed.has(path) || isSealed(path)),
    ])
    const secrets = finder.list()
    if (rulebook.findings.secrets?.join('\0') === secrets.join('\0')) return scans
    rulebook.update({ secrets })

    // The scan treated each new secret file as closed. Repeat it if a rule opens one of them, or if it closed too few
    // or too many files.
    const now = resolver.sealing(this.snapshot.layout, this.snapshot.tree)
    const isSealedNow = now.isSealed(root)
    const paths = secrets.map((path) => child(root, path))
    const stands =
      known.every((path) => secrets.includes(path)) &&
      paths.every((path) => listed.has(path) || (judged.has(path) && isSealedNow(path)))
    if (!stands) watcher.rewind()
    this.sealedBy = now.id
    return stands ? scans : this.scanForChanges(watcher, suspect)
  }

  private async scanZones(
    focus: Focus,
    watcher: Watcher,
    sealedIn: (zone: BytePath) => (path: BytePath) => boolean,
    finder: SecretFinder,
  ): Promise<ZoneScan[]> {
    const known = this.rulebook.findings.secrets ?? []
    const isNew = (path: BytePath): boolean => !known.some((each) => isWithin(path, each))
    const { zones, skipped } = this.snapshot.layout
    const scans: ZoneScan[] = []
    for (const zone of zones) {
      const hollow = new Set([...skipped, ...zones.map(({ path }) => path)].filter((path) => path !== zone.path))
      const [isSealed, isProject] = [sealedIn(zone.path), zone.key === PROJECT]
      const isClosed = (path: BytePath): boolean => isSealed(child(zone.path, path))
      const loginFiles = new Map<Key, LoginFile>()
      const hasLogins = (path: BytePath): boolean => {
        const key = child(zone.key, path)
        const file = loginKindOf(key) && !this.isNamedByRule(key) ? readLoginFile(this.snapshot.layout, key) : undefined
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
      scans.push({
        zone,
        scanResult,
        unread: await inSlices(findingUnread(zone.key, scanResult, this.snapshot.tree.at(zone.key))),
        isClosed,
        loginFiles,
      })
    }
    return scans
  }

  /** Whether a rule of the user's names this exact file. Such a file is shown as it is, with its logins. */
  private isNamedByRule(key: Key): boolean {
    const path = pathOf(this.snapshot.layout, key)
    const rule = ruleAt(this.resolver.resolve(undefined, this.snapshot.layout, this.snapshot.tree).rules, path)
    return rule?.source !== DEFAULT && rule?.pattern.prefix === path
  }

  noteUnreadable(key: Key, isTooDeep = false): void {
    if (!this.unreadable.has(key)) this.unreadable.set(key, { told: false, isTooDeep })
  }
}
