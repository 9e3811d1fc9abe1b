// Selects the changes in a workspace's Git directory that apply may take. Git runs commands from hooks and config, so
// only changes that are known to be safe go through by default.
import { posix } from 'node:path'
import { cli, type Hint, joinHints, prose } from '../../model/hints.ts'
import { child, isWithin } from '../../model/paths.ts'
import { compare } from '../diff.ts'
import { Draft } from '../draft.ts'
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
import { offerRefs, type RefOffer } from './offer-refs.ts'
import { isOperationState } from './operations.ts'
import { canReadRefs, REF_STORAGE } from './refs.ts'
import { usesReftable, withEmptyStack } from './reftable/stack.ts'
import { joinedIndex } from './split-index.ts'
import { otherFiles } from './summary.ts'

export interface GitOffer extends RefOffer {
  key: Key
  /** The path of a file of the Git directory, as the user would type it. */
  shown(name: Key): string
}

export const OBJECT_FILE = /^([0-9a-f]{2}\/[0-9a-f]{38,62}|pack\/pack-[0-9a-f]+\.(pack|idx|rev|promisor))$/
const INERT = /^(shallow|description|gitdir|info\/exclude|hooks\/[\w-]+\.sample|lfs\/objects\/.+)$/

/**
 * Returns the base's Git directory with the workspace's safe changes. Nested Git directories are left to the caller.
 */
export function offerGitDir(offer: GitOffer): Tree {
  const { base, head } = offer
  if (!canReadRefs(offer.blobs, base) || !canReadRefs(offer.blobs, head)) {
    const whose = canReadRefs(offer.blobs, head) ? 'your' : "the workspace's"
    offer.holdBack('', `${whose} reftable is damaged or too large; look at it with \`git fsck\``, true)
    return base
  }
  const isNew = !base.entries.has('HEAD')
  const isMigrated = !isNew && usesReftable(base) !== usesReftable(head)
  const draft = new Draft(base, head)
  // An operation that the workspace ended, such as the user's stopped rebase, ends on the host when HEAD moves there.
  const ended = [...base.entries.keys()].filter(
    (name) => isOperationState(name) && !REF_STORAGE.includes(name) && !head.entries.has(name),
  )
  if (offer.wanted('HEAD') && !offer.anchored.has('HEAD')) for (const name of ended) draft.set(name, undefined)
  for (const name of otherFiles(base, head)) {
    if (!offer.wanted(name) || isScratch(name) || ended.some((each) => isWithin(name, each))) continue
    const entry = head.at(name)
    const inert = INERT.test(name) || (name === 'commondir' && readText(offer.blobs, entry).trim() === '../..')
    if (name === 'config' && isMigrated) offer.holdBack(name, CHANGES_FORMAT, true)
    else if (offer.named(name) || (inert && (entry ? entry.type === 'file' : name === 'shallow')))
      draft.set(name, entry)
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
  // The host only ever gets tables that pawl wrote, so that Git finds in them just the refs that were checked.
  const offered = draft.finish()
  return offerRefs(offer, isNew && usesReftable(head) ? withEmptyStack(offer.blobs, offered, head) : offered)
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

const CHANGES_FORMAT = 'it changes the format of the refs; run `git refs migrate` on the host yourself'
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
