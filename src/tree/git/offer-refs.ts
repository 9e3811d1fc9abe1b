// Selects the refs, reflog entries and stashes of a workspace's Git directory that apply may take.
import type { Hint } from '../../model/hints.ts'
import type { Blobs } from '../content.ts'
import type { Key, Tree } from '../tree.ts'
import { isScratch } from './directory.ts'
import { isOperationRef, isOperationState } from './operations.ts'
import {
  changedReflogs,
  changedRefs,
  findReflog,
  nestedFinder,
  readAllRefs,
  readReflog,
  readRefs,
  reflogIdentity,
  reflogTarget,
  STASH,
  writeRefs,
} from './refs.ts'
import { changedRootRefs } from './summary.ts'

export interface RefOffer {
  blobs: Blobs
  base: Tree
  head: Tree
  /** Whether the apply covers this file or ref of the Git directory, by itself or through a directory above it. */
  wanted(name: Key): boolean
  /** Whether the user named this file or ref explicitly, which lets through a change that is otherwise held back. */
  named(name: Key): boolean
  /** The refs, and `index`, that must not change, because the working files that go with them are not being applied. */
  anchored: Set<string>
  holdBack(name: Key, reason: Hint, isFinal?: true): void
}

interface Updates {
  refs: Map<string, string | undefined>
  logs: Map<string, string[] | undefined>
}

/** Returns `onto`, which has the base's refs, with those of the workspace's changes that may go. */
export function offerRefs(offer: RefOffer, onto: Tree): Tree {
  const { blobs, base, head } = offer
  const updates: Updates = { refs: movedRefs(offer), logs: new Map() }
  const blocked = holdBackNested(offer, updates)
  for (const [name, value] of updates.refs) if (!value) updates.logs.set(name, undefined)
  for (const name of changedReflogs(blobs, base, head)) {
    if (name === STASH || !offer.wanted(name) || offer.anchored.has(name) || blocked.includes(name)) continue
    const lines = withNewLines(offer, name)
    if (lines.length > readReflog(blobs, base, name).length) updates.logs.set(name, lines)
  }
  // An anchored stash does not change. Still report any stash that it would drop, in case the user names it next.
  if (offer.anchored.has(STASH)) offerStashes(offer, { refs: new Map(), logs: new Map() })
  else if (offer.wanted(STASH)) offerStashes(offer, updates)
  offerRootRefs(offer, updates)
  return writeRefs(blobs, onto, { ...updates, from: head })
}

function movedRefs(offer: RefOffer): Updates['refs'] {
  const fresh = readRefs(offer.blobs, offer.head)
  const refs: Updates['refs'] = new Map()
  for (const name of changedRefs(readRefs(offer.blobs, offer.base), fresh)) {
    if (name === STASH || !offer.wanted(name) || offer.anchored.has(name)) continue
    if (isOperationRef(name) && offer.anchored.has('HEAD')) continue
    if (name.startsWith('refs/replace/') && !offer.named(name)) offer.holdBack(name, 'Git would read another object')
    else if (fresh.has(name) || offer.named(name) || name.startsWith('refs/remotes/') || isOperationRef(name))
      refs.set(name, fresh.get(name))
    else offer.holdBack(name, 'it deletes a ref')
  }
  return refs
}

/** Holds back and returns the new refs that can exist only without a ref whose deletion is held back. */
function holdBackNested(offer: RefOffer, { refs }: Updates): string[] {
  const [old, fresh] = [readRefs(offer.blobs, offer.base), readRefs(offer.blobs, offer.head)]
  const staying = [...old.keys()].filter((name) => !fresh.has(name) && !refs.has(name))
  const clashingWith = nestedFinder(staying)
  const blocked = [...refs.keys()].filter((name) => clashingWith(name).length > 0)
  for (const name of blocked) {
    refs.delete(name)
    offer.holdBack(name, 'it takes the place of a deleted ref, so name that one too', true)
  }
  // HEAD would point to a branch that is not there.
  if (blocked.some((name) => refs.get('HEAD') === `ref: ${name}`)) {
    refs.delete('HEAD')
    blocked.push('HEAD')
  }
  return blocked
}

/** A reflog with the workspace's new lines. Lines that the workspace expired stay on the host. */
function withNewLines({ blobs, base, head }: RefOffer, name: string): string[] {
  const old = readReflog(blobs, base, name)
  const seen = new Set(old.map(reflogIdentity))
  return [...old, ...readReflog(blobs, head, name).filter((line) => !seen.has(reflogIdentity(line)))]
}

function offerStashes(offer: RefOffer, { refs, logs }: Updates): void {
  const { blobs, base, head } = offer
  const own = findReflog(blobs, head, STASH)
  const lines = offer.named(STASH) ? own : withNewLines(offer, STASH)
  if ((lines?.length ?? 0) > (own?.length ?? 0)) offer.holdBack(STASH, 'it drops a stash')
  if ((lines ?? []).join('\n') !== readReflog(blobs, base, STASH).join('\n')) logs.set(STASH, lines)
  const top = reflogTarget(lines?.at(-1))
  if (top !== readRefs(blobs, base).get(STASH) && (top || offer.named(STASH))) refs.set(STASH, top)
}

/** An operation that the workspace ended, such as the user's stopped cherry-pick, ends on the host when HEAD moves there. */
function offerRootRefs(offer: RefOffer, { refs }: Updates): void {
  const { blobs, base, head } = offer
  for (const name of changedRootRefs(blobs, base, head)) {
    const value = readAllRefs(blobs, head).get(name)
    if (!value && isOperationState(name)) {
      if (offer.wanted('HEAD') && !offer.anchored.has('HEAD')) refs.set(name, undefined)
    } else if (offer.wanted(name) && !isScratch(name)) {
      if (offer.named(name)) refs.set(name, value)
      else offer.holdBack(name, 'it can change what Git does')
    }
  }
}
