// Decides which of a workspace's files may not leave it, in an export or a template.
import { leastEnvironment, resolvedFor } from '../access/index.ts'
import type { Closure } from '../blob/index.ts'
import { type BytePath, below, isWithin, toBytes } from '../model/paths.ts'
import { isClosed } from '../model/rules.ts'
import { DEFAULT, placeRules, ruleAt } from '../policy/paths.ts'
import { chatFiles } from '../policy/scratch.ts'
import { kindOfFile } from '../policy/secret-files.ts'
import { keyOf, pathOf } from '../tree/layout.ts'
import type { Workspace } from '../workspace/index.ts'

/** Returns a function that says whether a rule closes or hides a file. */
export function closureOf(workspace: Workspace): Closure {
  const { layout } = workspace
  const { rules } = resolvedFor(workspace)
  const isClosedByDefault = closedByDefault(workspace)
  return (key) => {
    if (!key.includes('/')) return undefined
    const path = pathOf(layout, key)
    const rule = ruleAt(rules, path)?.rule
    return rule === 'hide' ? 'hidden' : isClosed(rule) || isClosedByDefault(path) ? 'closed' : undefined
  }
}

/**
 * Returns a function that says whether the default rules close a path. Such a credential is not exported, even if a
 * rule lets commands read it, and whoever made the file.
 */
function closedByDefault(workspace: Workspace): (path: BytePath) => boolean {
  const { project, seesHost } = workspace
  const { places } = project.rulebook
  // The rules in force have no defaults for a home directory that is not the host's, so those are added here.
  const own = seesHost
    ? []
    : placeRules([], { ...places, home: toBytes(leastEnvironment(workspace).HOME ?? places.home) })
  const rules = [...own, ...resolvedFor(workspace).rules.filter(({ source }) => source === DEFAULT)]
  const isEnvFile = (path: BytePath): boolean =>
    isWithin(path, places.project) &&
    kindOfFile(below(path, places.project)) === 'env' &&
    workspace.state.head.at(keyOf(workspace.layout, path))?.type !== 'dir'
  return (path) => isClosed(ruleAt(rules, path)?.rule) || isEnvFile(path)
}

/** For a workspace whose home directory is exported, returns a function that recognises the agents' chat files. */
export function chatsIn(workspace: Workspace): (path: BytePath) => boolean {
  const { HOME = '/', CLAUDE_CONFIG_DIR, CODEX_HOME } = { ...leastEnvironment(workspace), ...workspace.config.env }
  const moved = [CLAUDE_CONFIG_DIR, CODEX_HOME].flatMap((path) => (path?.startsWith('/') ? toBytes(path) : []))
  return chatFiles({ home: toBytes(HOME), project: workspace.layout.project }, moved)
}
