// A push to a repository on this machine changes two places: that repository, and a remote-tracking ref of the one that
// pushed. The ref must not reach the host alone, or Git would say that the commits are pushed when they are not.
import { posix } from 'node:path'
import { shown } from '../../evidence/index.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { child } from '../../model/paths.ts'
import { parseConfig } from '../../tree/git/config.ts'
import { changedGitDirs, readText } from '../../tree/git/directory.ts'
import { changedRefs, type Refs, readReflog, readRefs } from '../../tree/git/refs.ts'
import { workTreeOf } from '../../tree/git/work-trees.ts'
import { keyOf, pathOf } from '../../tree/layout.ts'
import type { BarredRef } from '../../tree/offer.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Git takes a URL with a colon before any slash for one on another machine. */
const ON_A_HOST = /^[^/]*:/
/** Where Git looks for the Git directory of a path. */
const SUFFIXES = ['', '/.git', '.git', '.git/.git']

/** Returns the remote-tracking refs that a push has moved, if `offered` lacks the other half of that push. */
export function halfPushedRefs(workspace: Workspace, offered: Tree): BarredRef[] {
  const { store, layout, state, subject } = workspace
  const refsAt = (tree: Tree, key: Key): Refs => readRefs(store, tree.subtree(key))
  /** The new values of a repository's refs that stay pending. */
  const waitingIn = (key: Key): (string | undefined)[] =>
    changedRefs(refsAt(offered, key), refsAt(state.head, key)).map((name) => refsAt(state.head, key).get(name))
  return changedGitDirs(state.base, offered).flatMap(({ key: gitDir }) => {
    const refs = refsAt(offered, gitDir)
    return changedRefs(refsAt(state.base, gitDir), refs).flatMap((name): BarredRef[] => {
      const target = refs.get(name)
      if (!mayBePushed(store, offered.subtree(gitDir), name)) return []
      for (const places of localRemotes(workspace, gitDir, name)) {
        const waiting = places.find((key) => waitingIn(key).length > 0)
        const hasArrived = (key: Key): boolean =>
          [...refsAt(offered, key).values()].includes(target ?? '') && !waitingIn(key).includes(target)
        if (target ? places.some(hasArrived) : !waiting) continue
        const remote = shown(layout, waiting ?? places[0] ?? '')
        const or = waiting ? prose`, or take both with ${cliIn(subject)`apply . ${remote}`}` : ''
        return [{ gitDir, name, reason: prose`the push has not reached your ${remote}; push from your own files${or}` }]
      }
      return []
    })
  })
}

/**
 * Returns the keys of the remote-tracking refs that pending pushes to the `dropped` repositories have moved. If such a ref
 * outlived its push, `git pull --rebase` would take the commits for ones that the remote had removed, and drop them.
 */
export function refsPushedTo(workspace: Workspace, dropped: (repository: Key) => boolean): Key[] {
  const { store, state } = workspace
  const refsAt = (tree: Tree, key: Key): Refs => readRefs(store, tree.subtree(key))
  const isDropped = (key: Key): boolean => dropped(key) && !same(state.base.at(key), state.head.at(key))
  return changedGitDirs(state.base, state.head).flatMap(({ key: gitDir }) =>
    changedRefs(refsAt(state.base, gitDir), refsAt(state.head, gitDir))
      .filter((name) => mayBePushed(store, state.head.subtree(gitDir), name))
      .filter((name) => localRemotes(workspace, gitDir, name).flat().some(isDropped))
      .map((name) => child(gitDir, name)),
  )
}

/** Whether a ref that has changed is a remote-tracking one that a push moved last, or that is deleted. */
function mayBePushed(store: Workspace['store'], gitDir: Tree, name: string): boolean {
  if (!name.startsWith('refs/remotes/')) return false
  return !readRefs(store, gitDir).has(name) || /\tupdate by push$/.test(readReflog(store, gitDir, name).at(-1) ?? '')
}

/** For each repository on this machine that a remote-tracking ref's remote pushes to, where its Git directory may be. */
function localRemotes({ store, layout, project, state: { head } }: Workspace, gitDir: Key, ref: string): Key[][] {
  const settings = parseConfig(readText(store, head.at(child(gitDir, 'config')))).filter(({ section }) => {
    const remote = /^\[remote "(.+)"\]$/.exec(section)?.[1]
    return remote && ref.startsWith(`refs/remotes/${remote}/`)
  })
  const used = settings.some(({ name }) => name === 'pushurl') ? 'pushurl' : 'url'
  const top = pathOf(layout, workTreeOf(store, layout, head, gitDir))
  return settings.flatMap(({ name, value }) => {
    const url = value.replace(/^"(.*)"$/, '$1').replace(/^file:\/\//, '')
    if (name !== used || ON_A_HOST.test(url)) return []
    const path = url.startsWith('~/') ? child(project.rulebook.places.home, url.slice(2)) : posix.resolve(top, url)
    return [SUFFIXES.map((suffix) => keyOf(layout, path + suffix))]
  })
}
