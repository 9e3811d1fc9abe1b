import { type BytePath, isWithin, toBytes } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { inSlices } from '../../model/slices.ts'
import { type Placed, placeRules, ruleAt, ruleFinder } from '../../policy/paths.ts'
import { ANY_DEPTH } from '../../policy/pattern.ts'
import type { Policy } from '../../policy/policy.ts'
import { backupDirectories, type Store } from '../../store/index.ts'
import { type Layout, PROJECT, sameLayout } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { type ShownLists, shownLists } from './home/classes.ts'
import { type Reference, referencesOutOf } from './home/references.ts'
import { HostListings } from './listings.ts'
import { type ResolveContext, type Resolved, resolveWithoutHost } from './resolve.ts'
import type { Rulebook } from './rulebook.ts'
import { SecretSearch, type Unscanned } from './secret-search.ts'
import { namedKeyFile } from './secrets-key-file.ts'

/** The id of a workspace that has rules of its own, or undefined for all others. */
type Scope = number | undefined

/** A cached result of `resolve`, with the inputs that it was computed from. */
interface Memo {
  policy: Policy
  layout: Layout
  /** The host's tree, kept only if a rule was matched against it. */
  host: Tree | undefined
  /** The project's references to paths outside it, as JSON. */
  references: string
  placed: Placed[]
  lists: ShownLists
  hostListings: HostListings
  resolved: Resolved
}

/** Says which files are sealed: closed to every workspace, and so left empty in the snapshot. */
export interface Sealing {
  /** Two sealings with the same id seal the same files. */
  id: string
  isSealed(zone: BytePath): (path: BytePath) => boolean
  /** The places on the host at which a rule closes something to every workspace. */
  closed(): BytePath[]
}

/** Caches a project's resolved rules, and resolves them again only when one of their inputs has changed. */
export class Resolver {
  private readonly book: Rulebook
  private readonly store: Store
  private readonly tenant: string
  private readonly memos = new Map<Scope, Memo>()
  private readonly searches = new Map<Scope, SecretSearch>()
  private sealed: { from: Resolved[]; sealing: Sealing } | undefined
  private readonly checked = new Set<HostListings>()
  /** The rulebook has read its files since `expire`. */
  hasPolicy = false

  constructor(book: Rulebook, store: Store, tenant: string) {
    this.tenant = tenant
    this.book = book
    this.store = store
  }

  /** Makes the next `resolve` check the policy and the host again. Between two calls, each is checked only once. */
  expire(): void {
    this.checked.clear()
    this.hasPolicy = false
  }

  /** Drops the cached results, for a change that `resolve` cannot notice by itself. */
  forget(): void {
    this.memos.clear()
  }

  /** Drops the cached results, and releases the watches that kept them current. */
  close(): void {
    for (const search of this.searches.values()) search.close()
    this.searches.clear()
    this.memos.clear()
    this.checked.clear()
    this.sealed = undefined
  }

  resolve(workspace: number | undefined, layout: Layout, host: Tree): Resolved {
    const { checked } = this
    const scope = this.scopeOf(workspace)
    const memo = this.memoFor(scope, layout)
    const hasSameFiles =
      memo && (memo.host ?? host) === host && memo.references === JSON.stringify(this.referencesIn(host))
    if (
      hasSameFiles &&
      (checked.has(memo.hostListings) || (memo.hostListings.stillHolds && this.searchOf(scope).stillHolds()))
    ) {
      checked.add(memo.hostListings)
      return memo.resolved
    }
    const fresh = this.compute(scope, layout, host, this.searchOf(scope))
    checked.add(fresh.hostListings)
    this.memos.set(scope, fresh)
    return fresh.resolved
  }

  /**
   * After a change of policy, layout or path dependencies, `resolve` may have large directories to search for secrets, and it cannot pause.
   * This does that search beforehand, in slices.
   */
  async searchAhead(layout: Layout, host: Tree): Promise<void> {
    for (const scope of [this.scopeOf(undefined), ...this.book.special]) {
      if (this.memoFor(scope, layout)?.references === JSON.stringify(this.referencesIn(host))) continue
      const asked: Parameters<SecretSearch['find']>[] = []
      const find = (...places: Parameters<SecretSearch['find']>): Unscanned => {
        asked.push(places)
        return { secrets: [], settings: [] }
      }
      this.compute(scope, layout, host, { find })
      for (const places of asked) await inSlices(this.searchOf(scope).searchingAhead(...places))
    }
  }

  /** The files that no workspace may see, and which the snapshot therefore leaves empty. */
  sealing(layout: Layout, host: Tree): Sealing {
    const scopes = [undefined, ...this.book.special]
    const from = scopes.map((scope) => this.resolve(scope, layout, host))
    if (this.sealed?.from.length !== from.length || this.sealed.from.some((each, at) => each !== from[at]))
      this.sealed = { from, sealing: sealingOf(from, layout) }
    return this.sealed.sealing
  }

  /** Workspaces without rules of their own share one scope. */
  private scopeOf(workspace: number | undefined): Scope {
    if (!this.hasPolicy) this.book.reloadIfValid()
    this.hasPolicy = true
    return this.book.special.includes(workspace ?? 0) ? workspace : undefined
  }

  /** The scope's cached result, if it is for the present policy and this layout. */
  private memoFor(scope: Scope, layout: Layout): Memo | undefined {
    const memo = this.memos.get(scope)
    const isSame = memo?.policy === this.book.policyFor(scope)
    return isSame && (memo.layout === layout || sameLayout(memo.layout, layout)) ? memo : undefined
  }

  private searchOf(scope: Scope): SecretSearch {
    const search = this.searches.get(scope) ?? new SecretSearch()
    this.searches.set(scope, search)
    return search
  }

  private referencesIn(host: Tree): Reference[] {
    const { dependencies = [] } = this.book.findings.delivered ?? {}
    return referencesOutOf(this.store, host.subtree(PROJECT)).filter(
      ({ kind, path }) => kind === 'link' || !dependencies.includes(path),
    )
  }

  private compute(scope: Scope, layout: Layout, host: Tree, search: ResolveContext['search']): Memo {
    const { book } = this
    const [policy, memo] = [book.policyFor(scope), this.memoFor(scope, layout)]
    const zones = layout.zones.map(({ path }) => path)
    const placed = memo?.placed ?? placeRules(policy.files, book.places, zones, book.findings)
    const lists = memo?.lists ?? shownLists(book.findings.named ?? [], book.places)
    const pawlHome = toBytes(this.store.home)
    const hostListings = new HostListings(
      [book.places.home, ...zones],
      [pawlHome, '/proc', '/sys', '/dev'],
      this.memos.get(scope)?.hostListings,
    )
    const references = this.referencesIn(host)
    const resolved = (book.source.hostAccess?.resolveRules ?? resolveWithoutHost)(placed, {
      tenant: this.tenant,
      places: book.places,
      layout,
      host,
      hostListings,
      search,
      lists,
      references,
      applied: book.findings.delivered?.inHome ?? [],
      pawlHome,
      secretsKey: namedKeyFile(this.store.catalog),
      backups: backupDirectories(this.store.catalog),
    })
    const usesHost = placed.some(({ pattern }) => pattern.rest.includes(ANY_DEPTH))
    return {
      policy,
      layout,
      host: usesHost ? host : undefined,
      references: JSON.stringify(references),
      placed,
      lists,
      hostListings,
      resolved,
    }
  }
}

function sealingOf(scopes: Resolved[], layout: Layout): Sealing {
  const near = (path: BytePath): boolean =>
    layout.zones.some((zone) => isWithin(path, zone.path) || isWithin(zone.path, path))
  const sets = scopes.map(({ rules }) =>
    rules.filter(({ pattern, tier }) => tier !== 'fallback' && near(pattern.prefix)),
  )
  return {
    id: sets
      .map((rules) => rules.map(({ pattern, rule, tier }) => `${pattern.id} ${rule} ${tier}`).join('\n'))
      .join('\n\n'),
    closed: () =>
      (scopes[0]?.found ?? []).filter((path) =>
        scopes.every(({ rules }) => isClosed(ruleAt(rules, path)?.rule) && ruleAt(rules, path)?.tier !== 'fallback'),
      ),
    isSealed: (zone) => {
      const finders = sets.map((rules) => ruleFinder(rules, zone))
      return (path) => finders.every((ruleOf) => isClosed(ruleOf(path)))
    },
  }
}
