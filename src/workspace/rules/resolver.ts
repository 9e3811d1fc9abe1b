import { type BytePath, isWithin } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { type Placed, placeRules, ruleFinder } from '../../policy/paths.ts'
import { ANY_DEPTH } from '../../policy/pattern.ts'
import type { Policy } from '../../policy/policy.ts'
import { type Layout, sameLayout } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { HostLook } from './listings.ts'
import { type Resolved, resolveRules, resolveWithoutHost } from './resolve.ts'
import type { Rulebook } from './rulebook.ts'

interface Memo {
  policy: Policy
  layout: Layout
  /** Only if a rule was matched in it. */
  host: Tree | undefined
  placed: Placed[]
  look: HostLook
  resolved: Resolved
}

interface Sealing {
  /** Equal ids seal alike. */
  id: string
  isSealed(zone: BytePath): (path: BytePath) => boolean
}

/** Keeps a project's rules resolved, and does the work again only when something that it used has changed. */
export class Resolver {
  private readonly book: Rulebook
  private readonly avoided: BytePath[]
  private readonly memos = new Map<number | undefined, Memo>()
  private sealed: { from: Resolved[]; sealing: Sealing } | undefined
  private readonly checked = new Set<HostLook>()

  constructor(book: Rulebook, pawlHome: BytePath) {
    this.book = book
    this.avoided = [pawlHome, '/proc', '/sys', '/dev']
  }

  /** Until this is called, the policy and the host are not looked at again. */
  expire(): void {
    this.checked.clear()
  }

  resolve(workspace: number | undefined, layout: Layout, host: Tree): Resolved {
    const { book, checked } = this
    if (checked.size === 0) book.reloadIfValid()
    const scope = book.special.includes(workspace ?? 0) ? workspace : undefined
    const [policy, memo] = [book.policyFor(scope), this.memos.get(scope)]
    const isSame = memo?.policy === policy && (memo.layout === layout || sameLayout(memo.layout, layout))
    if (isSame && (memo.host ?? host) === host && (checked.has(memo.look) || memo.look.stillHolds)) {
      checked.add(memo.look)
      return memo.resolved
    }
    const zones = layout.zones.map(({ path }) => path)
    const placed = isSame ? memo.placed : placeRules(policy.files, book.places, zones)
    const look = new HostLook([book.places.home, ...zones], this.avoided, memo?.look)
    const resolved = (book.isHosted ? resolveRules : resolveWithoutHost)(placed, {
      places: book.places,
      layout,
      host,
      look,
    })
    checked.add(look)
    const usesHost = placed.some(({ pattern }) => pattern.rest.includes(ANY_DEPTH))
    this.memos.set(scope, { policy, layout, host: usesHost ? host : undefined, placed, look, resolved })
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
  const sets = scopes.map(({ rules }) => rules.filter(({ pattern }) => near(pattern.prefix)))
  return {
    id: sets
      .map((rules) => rules.map(({ pattern, rule, tier }) => `${pattern.id} ${rule} ${tier}`).join('\n'))
      .join('\n\n'),
    isSealed: (zone) => {
      const finders = sets.map((rules) => ruleFinder(rules, zone))
      return (path) => finders.every((ruleOf) => isClosed(ruleOf(path)))
    },
  }
}
