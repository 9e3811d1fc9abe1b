// What a check depended on: the files that it opened, the directories that it listed, the paths that it looked for,
// and its variables.
import { effectTables, type Logged, only } from '../../evidence/index.ts'
import { AGENT_DIRECTORY, AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { type BytePath, below, child, isWithin, nameOf, parentOf } from '../../model/paths.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { sha256 } from '../../tree/content.ts'
import { graft } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { isOutside, PROJECT, pathOf } from '../../tree/layout.ts'
import { type Key, same, substance, type Tree } from '../../tree/tree.ts'
import { type Workspace, withLinkedEdits } from '../../workspace/index.ts'
import { changedMeanwhile, type Measure, UNKNOWN } from './interference.ts'
import { isHosts, isVisible, namesOutside, signatureOutside } from './outside.ts'
import { serversAsked } from './servers.ts'
import { signatureIn, stampOnHost } from './signatures.ts'
import { usesIn } from './uses.ts'
import { type UsedVariables, usedVariables, type Variables } from './variables.ts'

/** Files that are never inputs: caches that tools rebuild from their sources, and editors' swap and lock files. */
const BY_PRODUCTS = /\/(__pycache__|\.(pytest|mypy|ruff)_cache)(\/|$)|\/(\.[^/]+\.sw[a-p]|\.#[^/]+|\.DS_Store)$/

export interface Inputs {
  /** Each key with its signature. Outside the project, also with the stamp that the host's file had. */
  paths: [key: Key, signature: string, stamp?: string][]
  /** Each listed directory with a digest of its names. The digest leaves out `own`, the names that the check wrote. */
  listed: [key: Key, digest: string, own: BytePath[]][]
  /** A digest of the whole project. Set if not all reads were recorded, so that any change makes the check stale. */
  whole?: string | undefined
  /** Absent from a result in store format 5. */
  variables?: UsedVariables | undefined
}

export interface Execution {
  /** The events of the check's step and its children. */
  events: Logged[]
  /** The head that the check started on. The workspace's present head is the one that it ended on. */
  before: Tree
  variables: Variables
  cwd: BytePath
}

/**
 * Works out a finished check's inputs. `outdated` has the files of which a server that the check connected to has read
 * only an earlier version.
 */
export function inputsOf(workspace: Workspace, execution: Execution): { inputs: Inputs; outdated: Key[] } {
  const { layout, store, state } = workspace
  const { events, before } = execution
  const isIgnored = ignoredIn(store, layout, state.head)
  const isSource = (key: Key): boolean => isWithin(key, PROJECT) && !isIgnored(below(key, PROJECT))
  const tables = effectTables(store, events)
  const servers = serversAsked(workspace, tables)
  const byServers = usesIn(layout, servers.tables).written
  const { read, listed, looked, written } = usesIn(layout, [...tables, ...servers.tables])
  // A file that the check both read and wrote is still an input if it is source, or if it came out the same. That
  // leaves out caches and a server's data.
  const isStillInput = (key: Key): boolean =>
    read.has(key) &&
    before.at(key)?.type === 'file' &&
    (isSource(key) || (same(before.at(key), state.head.at(key)) && !byServers.has(key)))
  const rewritten = new Set([...written].filter(isStillInput))
  const own = new Set([...written].filter((key) => !rewritten.has(key)))
  const isMade = (key: Key): boolean => key !== '' && !before.at(key) && (own.has(key) || isMade(parentOf(key)))
  const counts = (key: Key): boolean => !own.has(key) && !isMade(key) && !isBookkeeping(key)
  const seen = withLinkedEdits(workspace, before, [...read, ...looked])
  // Only files that existed can be outdated, because a server may look again for one that it did not find.
  const outdated = [...servers.versions]
    .filter(([key, then]) => counts(key) && !written.has(key) && then !== '' && !isInGit(key))
    .filter(([key, then]) => ![before, state.head].some((tree) => signatureIn(layout, tree, key) === then))
    .map(([key]) => key)
  const sought = [...new Set([...read, ...looked, ...listed])]
  const isOutput = (key: Key): boolean => written.has(key) && (own.has(key) || byServers.has(key) || !isSource(key))
  const wasChanged = changedMeanwhile(workspace, {
    events,
    before,
    tables: [...tables, ...servers.tables],
    inputs: sought,
    isExempt: (key) => isOutput(key) || isBookkeeping(key),
  })
  const signatureOf = (key: Key): string => {
    if (!isOutput(key) && wasChanged((tree) => signatureIn(layout, tree, key))) return UNKNOWN
    return (
      (outdated.includes(key) && servers.versions.get(key)) ||
      signatureIn(layout, rewritten.has(key) ? state.head : seen, key)
    )
  }
  const isPartial = servers.isPartial || only(events, 'observed').some(({ dropped }) => dropped)
  const wholeSeen = (): string =>
    wasChanged((tree) => wholeDigest(graft(tree, before, byServers))) ? UNKNOWN : wholeDigest(state.head)
  const inputs: Inputs = {
    paths: sought.filter(counts).flatMap((key): Inputs['paths'] => {
      if (!isOutside(key)) return [[key, signatureOf(key)]]
      return isVisible(workspace, key)
        ? [[key, signatureOutside(workspace, key), isHosts(workspace, key) ? stampOnHost(pathOf(layout, key)) : '?']]
        : []
    }),
    listed: listings(workspace, [...listed].filter(counts), written, before, wasChanged),
    whole: isPartial ? wholeSeen() : undefined,
    variables: usedVariables(workspace, execution.variables, execution.cwd, sought),
  }
  return { inputs, outdated }
}

function listings(
  workspace: Workspace,
  listed: Key[],
  written: Set<Key>,
  before: Tree,
  wasChanged: (measure: Measure) => boolean,
): Inputs['listed'] {
  const { head } = workspace.state
  const { scratch } = workspace
  const writtenIn = new Map<Key, Key[]>()
  for (const key of written) if (!writtenIn.get(parentOf(key))?.push(key)) writtenIn.set(parentOf(key), [key])
  return listed.flatMap((key): Inputs['listed'] => {
    const entries = writtenIn.get(key) ?? []
    const own = entries.filter((entry) => Boolean(before.at(entry)) !== Boolean(head.at(entry))).map(nameOf)
    if (!isOutside(key)) {
      const isUnknown = wasChanged((tree) => namesDigest(tree, key, entries.map(nameOf)))
      return [[key, isUnknown ? UNKNOWN : namesDigest(before, key, own), own]]
    }
    // A program that lists its own cache does not depend on what else is there.
    const isOwnCache = entries.length > 0 && scratch.has(key)
    return isVisible(workspace, key) && !isOwnCache ? [[key, outsideDigest(workspace, key, own), own]] : []
  })
}

/**
 * Returns the inputs in the project for which `differs` is true. `differs` gets the digest that the check saw, and a
 * function that computes the same digest in any tree.
 */
export function differingInputs(
  { layout }: Workspace,
  inputs: Inputs,
  differs: (then: string, measure: Measure, key: Key) => boolean,
): Key[] {
  const paths = inputs.paths.filter(
    ([key, then]) => !isOutside(key) && differs(then, (tree) => signatureIn(layout, tree, key), key),
  )
  const listed = inputs.listed.filter(
    ([key, then, own]) => !isOutside(key) && differs(then, (tree) => namesDigest(tree, key, own), key),
  )
  const whole = inputs.whole && differs(inputs.whole, wholeDigest, PROJECT) ? [PROJECT] : []
  return [...new Set([...[...paths, ...listed].map(([key]) => key), ...whole])]
}

export function changedOutside(workspace: Workspace, inputs: Inputs): Key[] {
  const paths = inputs.paths.filter(([key, then, stamp]) => {
    if (!isOutside(key)) return false
    const isUntouched = isHosts(workspace, key) && stamp === stampOnHost(pathOf(workspace.layout, key))
    return !isUntouched && isVisible(workspace, key) && signatureOutside(workspace, key) !== then
  })
  const listed = inputs.listed.filter(
    ([key, then, own]) => isOutside(key) && isVisible(workspace, key) && outsideDigest(workspace, key, own) !== then,
  )
  return [...new Set([...paths, ...listed].map(([key]) => key))]
}

/**
 * Whether a key is a by-product or one of pawl's own files in `.agent/`, and so no input. Finishing a task writes some
 * of these, which must not make the task's own check stale.
 */
function isBookkeeping(key: Key): boolean {
  if (BY_PRODUCTS.test(key)) return true
  const path = inAgentDirectory(`${key}/`)?.slice(0, -1)
  const { progress, errors, logs, local, steps } = AGENT_FILES
  return path !== undefined && (path === '' || isAt(path, progress, errors, logs, local, steps))
}

function namesDigest(tree: Tree, key: Key, own: BytePath[]): string {
  const names = tree.subtree(key).sorted()
  return sha256(
    names
      .flatMap(([name, { type }]) => (own.includes(name) || isBookkeeping(child(key, name)) ? [] : `${type} ${name}`))
      .join('\0'),
  )
}

function outsideDigest(workspace: Workspace, key: Key, own: BytePath[]): string {
  const names = namesOutside(workspace, key)
  return sha256(names.filter((name) => !own.includes(name)).join('\0'))
}

function wholeDigest(tree: Tree): string {
  const entries = tree
    .subtree(PROJECT)
    .sorted()
    .filter(([name]) => name !== '.git' && name !== AGENT_DIRECTORY)
  return sha256(entries.map(([name, entry]) => `${name} ${entry.mode} ${substance(entry)}`).join('\0'))
}
