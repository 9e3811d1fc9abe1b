// Sync and apply while the host and the workspace are on different branches. Refs move, and files do not.
import { describeGit } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { below, child, isWithin } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import { listed } from '../../runtime/index.ts'
import { keysOf, listChanges } from '../../tree/changes.ts'
import { graft } from '../../tree/draft.ts'
import { copyRefs, graftRefs, withRefStorage } from '../../tree/git/copy-refs.ts'
import { commonDirOf, editGitDir, isInGit } from '../../tree/git/directory.ts'
import { canReadRefs, samePosition } from '../../tree/git/refs.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { OUTSIDE, PROJECT } from '../../tree/layout.ts'
import type { HeldBack } from '../../tree/offer.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Offer } from '../apply/offer.ts'
import { checkOut } from './checkout.ts'
import { describeApart } from './relation.ts'
import { positionsOf, refsIn, shortName, sidesOf, withRef } from './sides.ts'

/** The parts of a repository, apart from refs, that do not depend on what is checked out. */
const SHARED = ['objects', 'shallow', 'config', 'hooks', 'info/exclude', 'lfs']

/** The host as it would be with the workspace's branch checked out, which is what a sync takes. */
export async function hostOnOwnBranch(workspace: Workspace, host: Tree): Promise<Tree> {
  const sides = sidesOf(workspace, host)
  const { base, ours } = positionsOf(workspace, sides)
  let tree = withRepository(workspace, sides.base, host)
  // A checked-out branch moves only with its files, and stays if the host has deleted it.
  for (const branch of [base.branch, ours.branch])
    if (branch) tree = withRef(workspace, tree, branch, refsIn(workspace, sides.base).get(branch))
  const commit = ours.branch && refsIn(workspace, host).get(ours.branch)
  if (!commit || base.branch !== ours.branch || commit === base.commit) return tree
  return checkOut(workspace, sides, tree, { branch: ours.branch, commit })
}

export interface Delivery {
  /** The base with the workspace's refs, which is what is merged onto the host. */
  offered: Tree
  /** The base afterwards. It has the delivered branch checked out, so that its commits are no longer pending. */
  base: Tree
  heldBack: HeldBack[]
  notices: Notice[]
}

/** Cuts an offer down to what leaves the host's checkout alone. Refuses if only files were to go, or files are `named`. */
export async function deliverBranches(workspace: Workspace, host: Tree, offer: Offer, named: Key[]): Promise<Delivery> {
  const whole = offer.tree
  const { store, layout, subject } = workspace
  const sides = sidesOf(workspace, host)
  const { base, ours, theirs } = positionsOf(workspace, sides)
  const heldBack: HeldBack[] = []
  let offered = graft(withRepository(workspace, sides.base, whole), whole, [OUTSIDE])
  const { branch } = theirs
  const [known, moved] = [sides.base, offered].map((tree) => branch && refsIn(workspace, tree).get(branch))
  if (branch && moved !== known && moved !== theirs.commit) {
    const common = commonDirOf(layout.gitDir)
    offered = graftRefs(store, offered, sides.base, (key) => key === child(common, branch))
    const reason = prose`you have it checked out, so it moves only with its files; first run ${cliIn(subject)`run -- git switch ${shortName(branch)}`}`
    heldBack.push({ key: child(common, branch), reason, isFinal: true })
  }
  const isDelivered = ours.branch && refsIn(workspace, offered).get(ours.branch) === ours.commit
  const hasMoved = !samePosition(base, ours)
  const committed = hasMoved ? await checkOut(workspace, sides, sides.base, ours) : sides.base
  const delivered = isDelivered && hasMoved ? withRepository(workspace, committed, offered) : offered
  const { where, hint } = describeApart(workspace, host)
  const beyond = (tree: Tree): Key[] => listChanges(tree, graft(tree, sides.ours, [PROJECT])).flatMap(keysOf)
  const isIgnored = ignoredIn(store, layout, sides.ours)
  const work = beyond(committed).filter((key) => !isIgnored(below(key, PROJECT), false))
  const left = beyond(delivered)
  const isNamed = named.some((key) => key !== PROJECT && left.some((each) => isWithin(each, key)))
  const isEmpty =
    ![...heldBack, ...offer.heldBack].some(({ key }) => isInGit(key)) &&
    describeGit(store, layout, sides.base, offered).length === 0 &&
    sameOutside(sides.base, offered)
  const isDetached = !ours.branch && ours.commit !== base.commit
  if (isNamed || (isEmpty && (work.length > 0 || isDetached))) {
    const pawl = cliIn(subject)
    const [why, first] = isDetached
      ? ['only a branch can be delivered', prose`make one with ${pawl`run -- git switch -c NAME`}, and apply again`]
      : work.length === 0
        ? ['files stay with their branch', prose`deliver the whole branch with ${pawl`apply`}`]
        : [
            'uncommitted work stays with its branch',
            `commit it${ours.branch ? '' : ' on a branch'} in the workspace, and apply again`,
          ]
    throw new PawlError('refused', prose`cannot apply: ${where}, and ${why}.${NOTHING_CHANGED}`, {
      hint: prose`${first}; or ${hint}`,
    })
  }
  const stays = work.length > 0 ? `. Still pending, and not committed: ${listed(workspace, work)}` : ''
  const notices: Notice[] = [
    { code: 'other-branch', message: `${where}, so your files and your checkout stay as they are${stays}` },
  ]
  return { offered, base: delivered, heldBack, notices }
}

function sameOutside(a: Tree, b: Tree): boolean {
  return same(a.at(OUTSIDE), b.at(OUTSIDE))
}

/** Returns `checkout` with the refs, objects and settings of `other`. */
function withRepository({ store, layout }: Workspace, checkout: Tree, other: Tree): Tree {
  const common = commonDirOf(layout.gitDir)
  const from = other.subtree(common)
  if (!canReadRefs(store, from)) return checkout
  const shared = SHARED.map((name) => child(common, name))
  return editGitDir(graft(checkout, other, shared), common, (own) =>
    copyRefs(store, withRefStorage(store, own, from), own, (name) => !name.startsWith('refs/')),
  )
}
