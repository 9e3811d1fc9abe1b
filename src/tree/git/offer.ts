// Selects the changes in a workspace's Git directory that apply may take. Git runs commands from hooks and config, so
// only changes that are known to be safe go through by default.
import { posix } from 'node:path'
import { cli, type Hint, joinHints, prose } from '../../model/hints.ts'
import { child, isWithin } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { compare, walk } from '../diff.ts'
import { Draft, graft } from '../draft.ts'
import { PROJECT } from '../layout.ts'
import { type Key, same, Tree } from '../tree.ts'
import { markClosed } from './closed-entries.ts'
import {
  formatConfig,
  hasLogin,
  isEssential,
  isSubmoduleInit,
  isTracking,
  parseConfig,
  type Setting,
  settingId,
  withSettings,
} from './config.ts'
import { isScratch, newFile, readText } from './directory.ts'
import { isOperationRef, isOperationState } from './operations.ts'
import { changedRefs, readReflog, readRefs, reflogIdentity, reflogTarget, STASH, writeRefs } from './refs.ts'
import { usesReftable } from './reftable.ts'
import { joinedIndex } from './split-index.ts'
import { otherFiles, summarizeGitDir } from './summary.ts'

export interface GitOffer {
  blobs: Blobs
  key: Key
  base: Tree
  head: Tree
  /** Whether the apply covers this file or ref of the Git directory, by itself or through a directory above it. */
  wanted(name: Key): boolean
  /** Whether the user named this file or ref explicitly, which lets through a change that is otherwise held back. */
  named(name: Key): boolean
  /** The refs, and `index`, that must not change, because the working files that go with them are not being applied. */
  anchored: Set<string>
  /** The path of a file of the Git directory, as the user would type it. */
  shown(name: Key): string
  holdBack(name: Key, reason: Hint, isFinal?: true): void
}

export const OBJECT_FILE = /^([0-9a-f]{2}\/[0-9a-f]{38,62}|pack\/pack-[0-9a-f]+\.(pack|idx|rev|promisor))$/
const INERT = /^(shallow|description|gitdir|info\/exclude|hooks\/[\w-]+\.sample|lfs\/objects\/.+)$/

/**
 * Returns the base's Git directory with the workspace's safe changes. Nested Git directories are left to the caller.
 */
export function offerGitDir(offer: GitOffer): Tree {
  const { base, head } = offer
  if (usesReftable(base) || usesReftable(head)) {
    if (summarizeGitDir(offer.blobs, base, head))
      offer.holdBack(
        '',
        prose`its refs are in the reftable format, which apply cannot write; ${cli`commit`} delivers commits`,
        true,
      )
    return base
  }
  const draft = new Draft(base, head)
  // An operation that the workspace ended, such as the user's stopped rebase, ends on the host when HEAD moves there.
  const ended = [...base.entries.keys()].filter((name) => isOperationState(name) && !head.entries.has(name))
  if (offer.wanted('HEAD') && !offer.anchored.has('HEAD')) for (const name of ended) draft.set(name, undefined)
  for (const name of otherFiles(base, head)) {
    if (!offer.wanted(name) || isScratch(name) || ended.some((each) => isWithin(name, each))) continue
    const entry = head.at(name)
    const inert = INERT.test(name) || (name === 'commondir' && readText(offer.blobs, entry).trim() === '../..')
    if (offer.named(name) || (inert && (entry ? entry.type === 'file' : name === 'shallow'))) draft.set(name, entry)
    else if (name === 'config' && entry?.type === 'file') offerConfig(offer, draft)
    else offer.holdBack(name, name.startsWith('hooks/') ? 'Git would run it' : 'it can change what Git does')
  }
  if (offer.wanted('index') && !offer.anchored.has('index') && head.at('index')?.type !== 'link') {
    // The shared part of a split index is not offered, so a changed index goes as one file.
    const index = same(base.at('index'), head.at('index')) ? head.at('index') : joinedIndex(offer.blobs, head)
    draft.set(
      'index',
      markClosed(offer.blobs, index, () => false),
    )
  }
  offerObjects(offer, draft)
  return offerRefs(offer, draft.finish())
}

function offerObjects({ base, head }: GitOffer, draft: Draft): void {
  if (!base.entries.has('HEAD')) {
    for (const name of ['objects', 'refs']) {
      const entry = head.at(name)
      if (entry?.type === 'dir') draft.set(name, { ...entry, tree: Tree.empty })
    }
  }
  compare(base.subtree('objects'), head.subtree('objects'), ({ key, before, after }) => {
    if (!before && after?.type === 'file' && OBJECT_FILE.test(key)) draft.set(child('objects', key), after)
    return after?.type === 'dir'
  })
}

const RUNS_PROGRAMS = 'it can make Git run programs'

function offerConfig(offer: GitOffer, draft: Draft): void {
  const { blobs, base, head } = offer
  const text = readText(blobs, base.at('config'))
  const [old, fresh] = [parseConfig(text), parseConfig(readText(blobs, head.at('config')))]
  const missingFrom = (settings: Setting[]) => (setting: Setting) =>
    !settings.some((other) => settingId(other) === settingId(setting))
  const added = fresh.filter(missingFrom(old))
  const gone = old.filter(missingFrom(fresh))
  const replaces = (settings: Setting[], { section, name }: Setting): boolean =>
    settings.some((other) => other.section === section && other.name === name)
  // Writing a setting removes its old values. A login among them would be lost, and a copied placeholder opens nothing.
  const logins = old.filter(hasLogin)
  const isSafe = (setting: Setting): boolean =>
    text
      ? (isTracking(setting) || isSubmoduleInit(setting)) && !hasLogin(setting) && !replaces(logins, setting)
      : isEssential(setting) || isWorkTree(offer, setting)
  const safe = added.filter(isSafe)
  const removed = gone.filter((setting) => !isTracking(setting) && !replaces(safe, setting))
  if (gone.some(hasLogin) || (text && added.some(hasLogin))) {
    const hasOthers = added.some((setting) => !isSafe(setting) && !hasLogin(setting) && !isEssential(setting))
    const reasons = [hasOthers && RUNS_PROGRAMS, whyLoginStays(offer.shown('config'))]
    offer.holdBack('config', joinHints(reasons, ', and '), true)
  } else if (safe.length < added.length || removed.length > 0) offer.holdBack('config', RUNS_PROGRAMS)
  if (safe.length === 0) return
  draft.set('config', newFile(blobs, text ? withSettings(text, safe) : formatConfig(safe), head.at('config')))
}

export function whyLoginStays(path: string): Hint {
  return prose`a login in it would be lost or moved, and pawl keeps no copy; make that change yourself, and drop it here with ${cli`discard ${path}`}`
}

/** Whether a setting is a submodule's `core.worktree`, and points to a directory inside the project. */
function isWorkTree({ key }: GitOffer, { section, name, value }: Setting): boolean {
  if (section !== '[core]' || name !== 'worktree' || !/^\.\.\/[\w./@+-]+$/.test(value)) return false
  return isWithin(posix.join(key, value), PROJECT)
}

function offerRefs(offer: GitOffer, onto: Tree): Tree {
  const { blobs, base, head } = offer
  const fresh = readRefs(blobs, head)
  const updates = new Map<string, string | undefined>()
  const logs: Key[] = []
  for (const name of changedRefs(readRefs(blobs, base), fresh)) {
    if (name === STASH || !offer.wanted(name) || offer.anchored.has(name)) continue
    if (isOperationRef(name) && offer.anchored.has('HEAD')) continue
    if (name.startsWith('refs/replace/') && !offer.named(name)) offer.holdBack(name, 'Git would read another object')
    else if (fresh.has(name) || offer.named(name) || name.startsWith('refs/remotes/') || isOperationRef(name))
      updates.set(name, fresh.get(name))
    else offer.holdBack(name, 'it deletes a ref')
    if (updates.has(name) && !fresh.has(name)) logs.push(child('logs', name))
  }
  const draft = new Draft(graft(onto, Tree.empty, logs), head)
  const moved = [...walk(head.subtree('logs'))].filter(([name, entry]) => entry.type === 'file' && name !== STASH)
  for (const [name] of moved) if (offer.wanted(name) && !offer.anchored.has(name)) appendReflog(offer, draft, name)
  // An anchored stash does not change. Still report any stash that it would drop, in case the user names it next.
  if (offer.anchored.has(STASH)) offerStashes(offer, new Draft(onto), new Map())
  else if (offer.wanted(STASH)) offerStashes(offer, draft, updates)
  return writeRefs(blobs, draft.finish(), updates)
}

/** Appends a reflog's new lines, and returns the result. Lines that the workspace expired stay on the host. */
function appendReflog({ blobs, base, head }: GitOffer, draft: Draft, name: string): string[] {
  const key = child('logs', name)
  const [before, after] = [base.at(key), head.at(key)]
  if (name !== STASH && before?.type === 'file' && after?.type === 'file' && before.content === after.content) return []
  const old = readReflog(blobs, base, name)
  const seen = new Set(old.map(reflogIdentity))
  const lines = [...old, ...readReflog(blobs, head, name).filter((line) => !seen.has(reflogIdentity(line)))]
  if (lines.length > old.length) draft.set(key, newFile(blobs, `${lines.join('\n')}\n`, after))
  return lines
}

function offerStashes(offer: GitOffer, draft: Draft, updates: Map<string, string | undefined>): void {
  const { blobs, base, head } = offer
  let lines = readReflog(blobs, head, STASH)
  if (offer.named(STASH)) {
    draft.set(child('logs', STASH), head.at(child('logs', STASH)))
  } else {
    const kept = appendReflog(offer, draft, STASH)
    if (kept.length > lines.length) offer.holdBack(STASH, 'it drops a stash')
    lines = kept
  }
  const top = reflogTarget(lines.at(-1))
  if (top !== readRefs(blobs, base).get(STASH) && (top || offer.named(STASH))) updates.set(STASH, top)
}
