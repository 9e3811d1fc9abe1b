// Gives a session its agent's own files from the host, such as settings, logins and history, through rules that last
// while the session runs.

import { existsSync, realpathSync } from 'node:fs'
import { posix } from 'node:path'
import { readHost, readOwnCopy, ruleFor, SESSION_RULE_SOURCE, subjectOf } from '../access/index.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, isWithin, nameOf, native, parentOf, toBytes } from '../model/paths.ts'
import { isRestricted } from '../model/rules.ts'
import { DEFAULT } from '../policy/paths.ts'
import { withoutCredentials } from '../policy/settings-files.ts'
import type { Notice } from '../protocol/api.ts'
import type { StoredRule } from '../sources/index.ts'
import type { PrivateFile, SessionRecord, Workspace } from '../workspace/index.ts'
import { type Places, readSettings } from './profiles/profile.ts'

const UNUSABLE = [...VANISHED, 'EACCES', 'EPERM', 'EROFS']
/** Matches the path of a script, as a hook, a status line or an MCP server in the settings names it. */
const SCRIPT = /(?<![\w/])(~|\$HOME|\$\{HOME\})?(\/[\w./@+-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl))\b(?!\.)/g

/** Resolves the symlinks in as much of a path as exists. A trailing slash is kept. */
export function realPathOf(given: string): BytePath {
  const resolve = (path: BytePath): BytePath =>
    tolerate(UNUSABLE, () => realpathSync.native(native(path), 'latin1')) ??
    child(resolve(parentOf(path) || '/'), nameOf(path))
  return resolve(toBytes(posix.resolve('/', given))) + (given.endsWith('/') ? '/' : '')
}

/**
 * Whether a path may be opened for an agent: not if the user has closed it, or it overlaps the project or PAWL_HOME.
 */
export function mayShare(workspace: Workspace, given: BytePath): boolean {
  const path = given.replace(/\/$/, '')
  const own = [...workspace.layout.zones.map((zone) => zone.path), toBytes(workspace.store.home)]
  if (own.some((each) => isWithin(path, each) || isWithin(each, path))) return false
  // Walk up the directories, because a stricter default can hide the user's rule for a directory above.
  for (let at = path; at.length > 1; at = parentOf(at)) {
    const { rule, source = DEFAULT } = ruleFor(workspace, at) ?? {}
    if (source !== DEFAULT && !source.startsWith(SESSION_RULE_SOURCE)) return !isRestricted(rule)
  }
  return true
}

/** Works out which of the host's files a session gets, and returns that part of the session's record. */
export function shareHostFiles(workspace: Workspace, places: Places, home: string): Partial<SessionRecord> {
  const { account, database, renewal, logins } = places
  const shareable = (paths: string[]): BytePath[] => paths.map(realPathOf).filter((path) => mayShare(workspace, path))
  const privateFiles = privateFilesIn(workspace, places)
  return {
    privateFiles,
    lent: rulesFor(workspace, places, home, privateFiles),
    history: shareable(places.history),
    guarded: places.guarded?.map(realPathOf),
    database: shareable(database ? [database] : [])[0],
    account: account && { ...account, path: realPathOf(account.path) },
    renewal: shareable(Object.keys(logins)).some((path) => existsSync(native(path))) ? renewal : undefined,
  }
}

export function sharingNotices(
  { policy }: Workspace,
  { notice }: Places,
  { agent, privateFiles = [] }: Pick<SessionRecord, 'agent' | 'privateFiles'>,
): Notice[] {
  const isOpen = policy.record !== 'all' && privateFiles.some(({ path }) => readHost(path))
  const untraced = `reads are not recorded here, so any command can read the login and settings of ${agent} while it runs`
  return [notice, isOpen && untraced].flatMap((message) => (message ? { code: 'agent-files', message } : []))
}

function privateFilesIn(workspace: Workspace, { logins, settings, aliases = {} }: Places): PrivateFile[] {
  const holdsSecret = (path: BytePath): boolean => {
    const text = readHost(path)?.toString('latin1') ?? ''
    return withoutCredentials(text, path) !== text
  }
  const files: PrivateFile[] = [
    ...Object.entries(logins).map(([path, format]): PrivateFile => ({ path: realPathOf(path), isLogin: true, format })),
    ...settings.map(realPathOf).flatMap((path) => (holdsSecret(path) ? { path } : [])),
    ...Object.entries(aliases).map(([path, source]) => ({ path: realPathOf(path), source: realPathOf(source) })),
  ]
  return files.filter(({ path, source = path }) => mayShare(workspace, path) && mayShare(workspace, source))
}

function rulesFor(
  workspace: Workspace,
  places: Places,
  home: string,
  privateFiles: PrivateFile[],
): SessionRecord['lent'] {
  const isPrivate = (path: string): boolean => privateFiles.some((file) => file.path === realPathOf(path))
  const allowing = (paths: string[]): SessionRecord['lent'] =>
    paths
      .filter((path) => existsSync(path) && mayShare(workspace, realPathOf(path)))
      .map((path) => ({ path: toBytes(posix.resolve(path)), rule: 'allow' }))
  const scripts = [...places.settings.map(readSettings).join('\n').matchAll(SCRIPT)]
    .map(([, start, rest]) => (start ? home : '') + rest)
    .filter((path) => path.startsWith(`${home}/.`) && !ruleFor(workspace, realPathOf(path)))
  const files = [...places.settings, ...Object.keys(places.logins)]
  return allowing([...places.shown, ...places.earlier, ...scripts, ...files.filter((path) => !isPrivate(path))])
}

/**
 * The rules that open the private files. Call it once the workspace has its own versions of them, or the rules would
 * expose the host's.
 */
export function rulesForPrivate(workspace: Workspace, places: Places, files: PrivateFile[]): SessionRecord['lent'] {
  const isCovered = (path: BytePath): boolean =>
    files.some((file) => file.path === path) && (!readHost(path) || readOwnCopy(workspace, path) !== undefined)
  return [...places.settings, ...Object.keys(places.logins)]
    .filter((path) => isCovered(realPathOf(path)))
    .flatMap((path) => [...new Set([toBytes(posix.resolve(path)), realPathOf(path)])])
    .map((path) => ({ path, rule: 'allow' }))
}

/** Replaces the workspace's session rules with those of these sessions. Returns true if that changed them. */
export function setSessionRules(
  { id, project: { rulebook } }: Workspace,
  sessions: Pick<SessionRecord, 'agent' | 'lent'>[],
): boolean {
  const wanted = sessions.flatMap(({ agent, lent }) =>
    lent.map(({ path, rule }): StoredRule => {
      const source = `${SESSION_RULE_SOURCE} ${agent}, while it runs`
      return { kind: 'path', subject: subjectOf(rulebook.places, path), rule, source, workspace: id, lent: true }
    }),
  )
  const isOwn = (rule: StoredRule): boolean => rule.workspace === id && rule.lent === true
  if (JSON.stringify(rulebook.rules.filter(isOwn)) === JSON.stringify(wanted)) return false
  // The session rules go first, so that the user's own rules win ties.
  rulebook.update({ rules: [...wanted, ...rulebook.rules.filter((rule) => !isOwn(rule))] })
  return true
}
