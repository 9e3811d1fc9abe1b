import { type BytePath, isWithin, toBytes } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { type Placed, placeRules, ruleAt, ruleFinder } from '../../policy/paths.ts'
import { ANY_DEPTH } from '../../policy/pattern.ts'
import type { Policy } from '../../policy/policy.ts'
import type { Store } from '../../store/index.ts'
import { type Layout, PROJECT, sameLayout } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { type ShownLists, shownLists } from './home/classes.ts'
import { referencesOutOf } from './home/references.ts'
import { HostListings } from './listings.ts'
import { type Resolved, resolveWithoutHost } from './resolve.ts'
import type { Rulebook } from './rulebook.ts'
import { SecretSearch } from './secret-search.ts'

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
  search: SecretSearch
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
  private readonly memos = new Map<number | undefined, Memo>()
  private sealed: { from: Resolved[]; sealing: Sealing } | undefined
  private readonly checked = new Set<HostListings>()
  /** The rulebook has read its files since `expire`. */
  hasPolicy = false

  constructor(book: Rulebook, store: Store) {
    this.book = book
    this.store = store
  }

  /** Makes the next `resolve` check the policy and the host again. Between two calls, each is checked only once. */
  expire(): void {
    this.checked.clear()
    this.hasPolicy = false
  }

  /** Drops the cached results, and releases the watches that kept them current. */
  close(): void {
    for (const { search } of this.memos.values()) search.close()
    this.memos.clear()
    this.checked.clear()
    this.sealed = undefined
  }

  resolve(workspace: number | undefined, layout: Layout, host: Tree): Resolved {
    const { book, checked } = this
    if (!this.hasPolicy) book.reloadIfValid()
    this.hasPolicy = true
    const scope = book.special.includes(workspace ?? 0) ? workspace : undefined
    const [policy, memo] = [book.policyFor(scope), this.memos.get(scope)]
    const isSame = memo?.policy === policy && (memo.layout === layout || sameLayout(memo.layout, layout))
    const { inHome: applied = [], dependencies = [] } = book.findings.delivered ?? {}
    const references = referencesOutOf(this.store, host.subtree(PROJECT)).filter(
      ({ kind, path }) => kind === 'link' || !dependencies.includes(path),
    )
    const hasSameFiles = isSame && (memo.host ?? host) === host && memo.references === JSON.stringify(references)
    if (
      hasSameFiles &&
      (checked.has(memo.hostListings) || (memo.hostListings.stillHolds && memo.search.stillHolds()))
    ) {
      checked.add(memo.hostListings)
      return memo.resolved
    }
    const zones = layout.zones.map(({ path }) => path)
    const placed = isSame ? memo.placed : placeRules(policy.files, book.places, zones, book.findings)
    const lists = isSame ? memo.lists : shownLists(book.findings.named ?? [], book.places)
    const pawlHome = toBytes(this.store.home)
    const hostListings = new HostListings(
      [book.places.home, ...zones],
      [pawlHome, '/proc', '/sys', '/dev'],
      memo?.hostListings,
    )
    const search = memo?.search ?? new SecretSearch()
    const resolved = (book.source.hostAccess?.resolveRules ?? resolveWithoutHost)(placed, {
      places: book.places,
      layout,
      host,
      hostListings,
      search,
      lists,
      references,
      applied,
      pawlHome,
    })
    checked.add(hostListings)
    const usesHost = placed.some(({ pattern }) => pattern.rest.includes(ANY_DEPTH))
    this.memos.set(scope, {
      policy,
      layout,
      host: usesHost ? host : undefined,
      references: JSON.stringify(references),
      placed,
      lists,
      hostListings,
      search,
      resolved,
    })
    return resolved
  }

  /** The files that no workspace may see, and which the snapshot therefore leaves empty. */
  sealing(layout: Layout, host: Tree): Sealing {
    const scopes = [undefined, ...this.book.special]
    const from = scopes.map((scope) => this.resolve(scope, layout, host))
    if (this.sealed?.from.length !== from.length || this.sealed.from.some((each, at) => each !== from[at]))
      this.sealed = { from, sealing: sealingOf(from, layout) }
    return this.sealed.sealing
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
