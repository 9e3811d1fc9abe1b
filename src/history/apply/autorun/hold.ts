// Holds back the changes that the host would run by itself, and the symlinks that would open the home directory.
import { type BytePath, below, child, isWithin, nameOf, parentOf, segments, toBytes } from '../../../model/paths.ts'
import { whyRisky } from '../../../policy/autorun/settings.ts'
import { unlessGone } from '../../../tree/content.ts'
import { compare, type Difference } from '../../../tree/diff.ts'
import { revertKeys } from '../../../tree/draft.ts'
import { isInGit } from '../../../tree/git/directory.ts'
import { keyOf, OUTSIDE, PROJECT, pathOf } from '../../../tree/layout.ts'
import type { HeldBack } from '../../../tree/offer.ts'
import { type Entry, type Key, same, type Tree, treeOf } from '../../../tree/tree.ts'
import type { Workspace } from '../../../workspace/index.ts'
import { discover, isBare, isMarker, toolDirectories } from './discover.ts'
import { HostFiles, LARGEST_BYTES, type Lookup, resolveIn } from './files.ts'
import { type Watched, Watchlist } from './watchlist.ts'

const RUN_BY_GIT = /\/(config|commondir|hooks|hooks\/(?!.*\.sample$).+)$/s

/** The change from `base` to `offered` that is being judged, with the host's files that it would land on. */
interface Review {
  workspace: Workspace
  base: Tree
  offered: Tree
  files: HostFiles
  /** Looks up a path on the host as it would be after the apply. */
  afterwards: Lookup
  /** Holds back the change at `key`, unless the user named `key` or a directory between it and `top`. */
  hold(key: Key, reason: string, top?: Key): void
}

/** Removes from `offered` the changes that the host would run by itself, except those that the user has `named`. */
export async function withoutAutorun(
  workspace: Workspace,
  [base, offered]: [Tree, Tree],
  named: Key[],
  env: NodeJS.ProcessEnv,
): Promise<{ tree: Tree; heldBack: HeldBack[] }> {
  if (base.digest === offered.digest) return { tree: offered, heldBack: [] }
  const { layout, project } = workspace
  const files = new HostFiles()
  const held = new Map<Key, string>()
  const review: Review = {
    workspace,
    base,
    offered,
    files,
    afterwards(path) {
      const key = keyOf(layout, path)
      const entry = offered.at(key)
      return same(base.at(key), entry) ? (files.at(path) ?? entry) : entry
    },
    hold(key, reason, top = key) {
      const whole = replacedParent(offered, key) ?? key
      const isNamed = named.some((choice) => choice === whole || (isWithin(choice, top) && isWithin(key, choice)))
      if (!isNamed && !held.has(whole)) held.set(whole, reason)
    },
  }
  const list = new Watchlist(files, project.rulebook.places, (directory) => {
    const pending = offered.subtree(keyOf(layout, files.resolve(directory).real))
    return [...new Set([...files.list(directory), ...pending.entries.keys()])]
  })

  const known = toolDirectories(project.host.subtree(PROJECT)).map((relative) => child(layout.project, relative))
  const directories = new Set([layout.project, ...known])
  const links: Key[] = []
  compare(base, offered, ({ key, after }) => {
    const path = pathOf(layout, key)
    if (path !== layout.project && isWithin(path, layout.project)) {
      if (isMarker(nameOf(key)) || offered.at(child(parentOf(key), 'HEAD'))) directories.add(parentOf(path))
      if (after?.type === 'link') links.push(key)
    }
    return after?.type === 'dir' && !isInGit(`${key}/`) && nameOf(key) !== '.git'
  })
  compare(
    base.subtree(OUTSIDE),
    offered.subtree(OUTSIDE),
    ({ key, after }) => {
      if (after && isRunByGit(review, key)) review.hold(key, 'it can make Git run programs')
      return after?.type === 'dir'
    },
    OUTSIDE,
  )
  const { secrets, questions } = project.policy
  for (const command of [questions.notify, ...secrets.flatMap(({ command, revoke }) => [command, revoke])])
    if (command) list.addCommand(toBytes(command), 'pawl', layout.project)
  const hooked = await discover(list, directories, env)

  for (const directory of directories) judgeNewRepository(review, directory, hooked.includes(directory))
  // Cached, because many watched paths share the same parent directories.
  const differences = new Map<BytePath, Difference>()
  const sides = (path: BytePath): Difference => {
    const known = differences.get(path)
    if (known) return known
    const key = keyOf(layout, path)
    const difference = { key, before: base.at(key), after: offered.at(key) }
    differences.set(path, difference)
    return difference
  }
  for (const watched of list.watched) judge(review, watched, sides)
  for (const key of links) judgeLink(review, key, list.home)
  const isTopmost = (key: Key): boolean => key === '' || (!held.has(parentOf(key)) && isTopmost(parentOf(key)))
  const heldBack = [...held].filter(([key]) => isTopmost(key)).map(([key, reason]) => ({ key, reason }))
  return {
    tree: revertKeys(
      offered,
      base,
      heldBack.map(({ key }) => key),
    ),
    heldBack,
  }
}

/**
 * Whether a key outside the project is a repository's hook or config. There a tree has only what was written, so a bare
 * repository is recognized by refs that the workspace has touched, or else with the help of the host's files.
 */
function isRunByGit({ workspace: { layout, state }, base, offered, files }: Review, key: Key): boolean {
  // A `hooks` directory is judged by its files, but a link in its place brings hooks from anywhere.
  if (!RUN_BY_GIT.test(key) || (nameOf(key) === 'hooks' && offered.at(key)?.type === 'dir')) return false
  for (let directory = parentOf(key); directory !== ''; directory = parentOf(directory)) {
    const run = RUN_BY_GIT.exec(key.slice(directory.length))
    if (run && nameOf(directory) === '.git') return true
    if (run?.index !== 0) continue
    const touched = [base, offered, state.head].flatMap((tree) => [...tree.subtree(directory).entries.keys()])
    if (['refs', 'packed-refs', 'reftable'].some((name) => touched.includes(name))) return true
    if (isBare([...touched, ...files.list(pathOf(layout, directory))])) return true
  }
  return false
}

/** Holds back the risky changes to one watched path, and the changed symlinks on the way to it. */
function judge(review: Review, watched: Watched, sides: (path: BytePath) => Difference): void {
  const { hold } = review
  const { tool, kind, includes, isFlat, real, route } = watched
  const changed = route.map(sides).filter(({ before, after }) => !same(before, after))
  if (changed.length === 0 || (!includes && isInert(review, watched))) return
  const isGit = kind === 'hook' || kind === 'config'
  for (const { key, before, after } of changed) {
    if (after?.type === 'link' || (before?.type === 'link' && (after || isGit)))
      hold(key, `it redirects a path that ${tool} takes commands from`)
  }
  const top = sides(real)
  // `offerChanges` has already judged the config in a Git directory, setting by setting.
  if (same(top.before, top.after) || (kind === 'config' && isInGit(top.key) && nameOf(top.key) === 'config')) return
  const check = (difference: Difference, name: BytePath): void => {
    const reason = whyHeld(review, watched, name, difference)
    if (reason) hold(difference.key, reason, top.key === PROJECT || isFlat ? difference.key : top.key)
  }
  if (!includes) check(top, watched.path)
  const visit = (difference: Difference): boolean => {
    const name = below(difference.key, top.key)
    // A new symlink could lead to a directory of watched files.
    if (includes?.(name) || (difference.after?.type === 'link' && !isFlat)) check(difference, name)
    return !isFlat
  }
  if (includes) compare(treeOf(top.before), treeOf(top.after), visit, top.key)
}

/**
 * Whether a path that a command names is harmless after the apply: it is not an executable file, or it leads to an
 * installed program, as a virtual environment's `bin/python` does.
 */
function isInert({ afterwards, workspace }: Review, { kind, path }: Watched): boolean {
  if (kind !== 'executable') return false
  const { real } = resolveIn(afterwards, path)
  const found = afterwards(real)
  const isInstalled = !isWithin(real, workspace.layout.project) && [path, real].every(isInBin)
  return isInstalled || found?.type !== 'file' || (found.mode & 0o111) === 0
}

function whyHeld({ workspace }: Review, watched: Watched, name: BytePath, difference: Difference): string | undefined {
  const { tool, kind, rules } = watched
  const [before, after] = [difference.before, difference.after].map((entry) =>
    entry?.type === 'dir' ? undefined : entry,
  )
  if (!before && !after) return undefined
  if (kind === 'config') return after ? 'it can make Git run programs' : 'it deletes config that Git reads'
  if (kind === 'hook') return after ? 'Git would run it' : 'it deletes a Git hook'
  if (after?.type === 'link') return `it redirects a path that ${tool} takes commands from`
  if (!rules) return after && `${tool} would run it`
  const textOf = (entry: Entry | undefined): string | undefined => {
    if (entry?.type !== 'file') return ''
    return entry.size > LARGEST_BYTES ? undefined : unlessGone(() => workspace.store.read(entry).toString())
  }
  const text = textOf(after)
  const why = text === undefined ? 'it cannot be read' : whyRisky(rules, name, textOf(before) ?? '', text)
  return why && `${why} for ${tool}`
}

/** Holds back a change that turns a directory into a repository, because Git could then run files that are in it. */
function judgeNewRepository(
  { workspace, base, offered, files, hold }: Review,
  directory: BytePath,
  hasHooks: boolean,
): void {
  const key = keyOf(workspace.layout, directory)
  const present = files.list(directory)
  const added = [...offered.subtree(key).entries.keys()].filter((name) => !base.at(child(key, name)))
  if (hasHooks && added.includes('.git') && !present.includes('.git'))
    hold(child(key, '.git'), 'Git would run the hooks that are in this directory')
  if (isBare(present) || !isBare([...present, ...added])) return
  const parts = added.filter((name) => ['HEAD', 'commondir', 'objects', 'refs'].includes(name))
  for (const each of base.at(key) ? parts.map((name) => child(key, name)) : [key])
    hold(each, 'it makes a bare repository, whose config and hooks Git would run', key === PROJECT ? each : key)
}

/**
 * Holds back a symlink into the home directory. Later commands are shown what the project links to, so the link would
 * expose that part of it.
 */
function judgeLink({ workspace: { layout }, afterwards, hold }: Review, key: Key, home: BytePath): void {
  const link = afterwards(pathOf(layout, key))
  // Where `lib/../..` leads depends on `lib`, which a later apply could make a link that is harmless by itself.
  if (link?.type === 'link' && climbsBack(link.target))
    hold(key, 'its target has `..` after a name, so another link could send it to your home directory')
  const { real, route } = resolveIn(afterwards, pathOf(layout, key))
  if (isWithin(real, layout.project) || !(isWithin(real, home) || isWithin(home, real))) return
  const found = afterwards(real)
  const isProgram = found ? found.type === 'file' && (found.mode & 0o111) !== 0 : isInBin(real)
  const inBin = (path: BytePath): boolean =>
    isInBin(path) && !isWithin(path, layout.project) && resolveIn(afterwards, path).real === real
  if (!isProgram || !route.some(inBin))
    hold(key, 'it links to your home directory, which would show that part to later commands')
}

function climbsBack(target: BytePath): boolean {
  const names = segments(target).filter((name) => name !== '.')
  return names.some((name, at) => name === '..' && (names[at - 1] ?? '..') !== '..')
}

function isInBin(path: BytePath): boolean {
  return nameOf(parentOf(path)) === 'bin'
}

/** The file or symlink that has taken the place of one of a key's directories. */
function replacedParent(tree: Tree, key: Key): Key | undefined {
  for (let at = parentOf(key); at !== ''; at = parentOf(at)) if ((tree.at(at)?.type ?? 'dir') !== 'dir') return at
  return undefined
}
