// Finds the files of `.agent/` in a tree in any letter case, and merges those that a merge by line handles badly.
import { AGENT_DIRECTORY, AGENT_FILES, isAt } from '../model/agent-files.ts'
import { tryDecodeText } from '../model/encoding.ts'
import { PawlError } from '../model/errors.ts'
import { child, segments, toBytes } from '../model/paths.ts'
import { formatProgress, parseProgress, type Task } from '../model/progress.ts'
import { inStyleOf, spelling, tidyText } from '../model/text.ts'
import { PROJECT } from './layout.ts'
import { changedSide, each, type Three } from './merge-types.ts'
import { type Key, type Tree, treeOf } from './tree.ts'

type Versions = Three<string | undefined>
type Fields = Record<string, unknown>

const CONFLICT = Symbol('conflict')
const STAMP = /^---\n(.*\n)*?---\n/
const PREFIX = `${PROJECT}/${AGENT_DIRECTORY}/`

/** The key of a path in the project. A name that `tree` has in another letter case gets the tree's spelling. */
export function projectKey(tree: Tree, path: string): Key {
  let [key, directory] = [PROJECT, tree.subtree(PROJECT)]
  for (const wanted of segments(toBytes(path))) {
    const name = directory.entries.has(wanted) ? wanted : (spelling([...directory.entries.keys()], wanted) ?? wanted)
    key = child(key, name)
    directory = treeOf(directory.entries.get(name))
  }
  return key
}

export function agentKey(tree: Tree, path = ''): Key {
  return projectKey(tree, `${AGENT_DIRECTORY}/${path}`)
}

/** The path of `key` relative to `.agent/`, or undefined if it lies elsewhere. */
export function inAgentDirectory(key: Key): string | undefined {
  return key.slice(0, PREFIX.length).toLowerCase() === PREFIX ? key.slice(PREFIX.length) : undefined
}

/**
 * Returns the special merge function for the task list or a log, and undefined for any other file. That function
 * returns undefined if the versions conflict, or if one cannot be parsed.
 */
export function mergerFor(key: Key): ((files: Three<Buffer | undefined>) => Buffer | undefined) | undefined {
  const path = inAgentDirectory(key) ?? ''
  const { progress, errors, decisions } = AGENT_FILES
  const merge = isAt(path, progress) ? mergeProgress : isAt(path, errors, decisions) ? mergeAppended : undefined
  if (!merge) return undefined
  return (files) => {
    const texts = each(files, (bytes) => (bytes ? (tryDecodeText(bytes) ?? null) : undefined))
    // Leave a file that is not UTF-8 to the merge by line, which keeps every byte.
    if (Object.values(texts).includes(null)) return undefined
    const merged = merge(each(texts, (text) => text ?? undefined))
    return merged === undefined ? undefined : Buffer.from(merged)
  }
}

function mergeProgress(texts: Versions): string | undefined {
  try {
    const files = each(texts, parseProgress)
    const byId = each(files, ({ tasks }) => new Map(tasks.map((task) => [task.id.toLowerCase(), task])))
    const ids = new Set([...byId.ours.keys(), ...byId.theirs.keys()])
    const tasks = [...ids].flatMap((id) => mergeFields(each(byId, (all) => all.get(id))) ?? [])
    const rest = mergeFields(each(files, (file) => file.rest)) ?? {}
    if (rest === CONFLICT || tasks.includes(CONFLICT)) return undefined
    return formatProgress({ tasks: tasks as Task[], rest }, texts.ours ?? texts.theirs)
  } catch (error) {
    if (error instanceof PawlError) return undefined
    throw error
  }
}

function mergeFields(versions: Three<Fields | undefined>): Fields | undefined | typeof CONFLICT {
  const whole = changedSide(each(versions, (fields) => JSON.stringify(fields)))
  if (whole) return versions[whole]
  if (!versions.ours || !versions.theirs) return CONFLICT
  const merged: [string, unknown][] = []
  // If both sides added the task, take its base status as pending, so that the side which began on it wins.
  const sides = { ...versions, base: versions.base ?? { status: 'pending' } }
  for (const name of Object.keys({ ...versions.ours, ...versions.theirs })) {
    const side = changedSide(each(sides, (fields) => JSON.stringify(fields?.[name])))
    if (!side) return CONFLICT
    merged.push([name, sides[side]?.[name]])
  }
  return Object.fromEntries(merged)
}

/**
 * Merges a log to which both sides only appended, keeping the lines of both. Our front matter (`STAMP`) is kept, so the
 * merge gives up if theirs warns that the text was ingested from outside.
 */
function mergeAppended(texts: Versions): string | undefined {
  const whole = each(texts, (text = '') => tidyText(text).replace(/[^\n]$/, '$&\n'))
  const { base, ours, theirs } = each(whole, (text) => text.replace(STAMP, ''))
  if (!ours.startsWith(base) || !theirs.startsWith(base) || /ingested/i.test(STAMP.exec(whole.theirs)?.[0] ?? ''))
    return undefined
  const [own, other] = [ours, theirs].map((text) => text.split(/(?<=\n)/)) as [string[], string[]]
  const firstNew = other.findIndex((line, at) => line !== own[at])
  return inStyleOf(texts.ours, whole.ours + (firstNew < 0 ? '' : other.slice(firstNew).join('')))
}
