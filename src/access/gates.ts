// Works out a workspace's gates: the mounts that enforce its rules, one at each path where the rule changes.

import { type DiskRecord, lacksOverlay } from '../engines/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { type BytePath, innermost, isWithin, readable, toBytes } from '../model/paths.ts'
import { type Gate, gateAbove, isClosed, type PathRule } from '../model/rules.ts'
import { count } from '../model/units.ts'
import { DEFAULT, type Placed, ruleAt } from '../policy/paths.ts'
import { INSIDE } from '../protocol/home.ts'
import { type Home, matchesIn, type Resolved } from '../sources/index.ts'
import { isOutside, keyOf, OUTSIDE } from '../tree/layout.ts'
import type { Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { excludeStandIns, ignoreFilesAbove } from './git-exclude.ts'
import { forGuest } from './guest.ts'

const MOST_GATES = 5000
const memos = new WeakMap<Workspace, { resolved: Resolved; head: Tree; own: string; ignoring: string; gates: Gate[] }>()

/** Whether a path cannot have a gate, because a workspace has its own version of it or cannot do without it. */
export function isUngateable(path: BytePath): boolean {
  return path === '/' || path === '/run' || ['/proc', '/dev', INSIDE.directory].some((own) => isWithin(path, own))
}

export function resolvedFor({ project, id, layout, engine }: Workspace): Resolved {
  const resolved = project.resolver.resolve(id, layout, project.host)
  return engine.usesHostSystem ? resolved : forGuest(resolved, layout)
}

export function ruleFor(workspace: Workspace, path: BytePath): Placed | undefined {
  return ruleAt(resolvedFor(workspace).rules, path)
}

export function homeOf(workspace: Workspace): Home | undefined {
  return workspace.seesHost ? resolvedFor(workspace).home : undefined
}

/** Returns the workspace's gates, parents first. The array is the same object for as long as nothing changes. */
export function gatesOf(workspace: Workspace): Gate[] {
  const { layout, state, store } = workspace
  const resolved = resolvedFor(workspace)
  const memo = memos.get(workspace)
  if (memo?.resolved === resolved && memo.head === state.head) return memo.gates
  // Default rules guard only the host's files. Rules that a user wrote also guard files that the workspace made.
  const zones = [...layout.zones, { key: OUTSIDE, path: '/' }]
  const own = resolved.rules.flatMap(({ source, pattern }) =>
    source === DEFAULT ? [] : matchesIn(state.head, zones, pattern),
  )
  if (
    memo?.resolved === resolved &&
    memo.own === own.join('\0') &&
    memo.ignoring === ignoreFilesAbove(workspace, memo.gates)
  ) {
    memo.head = state.head
    return memo.gates
  }

  const gates = new Map<BytePath, Gate>()
  const isLink = (path: BytePath): boolean =>
    resolved.found.includes(path) ? resolved.links.has(path) : state.head.at(keyOf(layout, path))?.type === 'link'
  const places = [...new Set([...resolved.found, ...own])].filter(
    (path) => !isUngateable(path) && !isWithin(path, toBytes(store.home)),
  )
  for (const path of places.sort((a, b) => a.length - b.length)) {
    const { rule = 'allow', source, tier } = ruleAt(resolved.rules, path) ?? {}
    // A shell history or a browser profile gets no gate and is merely absent, so that a command can start its own.
    if (rule === 'hide' && source === DEFAULT && resolved.home && isWithin(path, resolved.home.path)) continue
    // What a symlink leads to has a gate of its own.
    if (rule === (gateAbove(gates, path)?.rule ?? 'allow') || (isClosed(rule) && isLink(path))) continue
    if (rule === 'share' && isWithin(toBytes(store.home), path)) continue
    if (gates.set(path, { path, rule, isFolder: tier === 'fallback' || undefined }).size <= MOST_GATES) continue
    throw new PawlError(
      'invalid-policy',
      `the rules match more than ${count(MOST_GATES, 'place')}, such as ${readable(path)}`,
      {
        hint: prose`give a rule to a directory, and not to each file in it; ${cli`rule ls`} lists the rules`,
      },
    )
  }
  for (const standIn of [...resolved.standIns, ...excludeStandIns(workspace, [...gates.values()])])
    if (!isClosed(gateAbove(gates, standIn.path)?.rule)) gates.set(standIn.path, standIn)
  const all = [...gates.values()]
  memos.set(workspace, {
    resolved,
    head: state.head,
    own: own.join('\0'),
    ignoring: ignoreFilesAbove(workspace, all),
    gates: all,
  })
  return all
}

export function gateAt(gates: Gate[], path: BytePath): Gate | undefined {
  return innermost(gates, (gate) => gate.path, path)
}

/** The rules that only a new start of the workspace can carry out. */
export function mountRules(workspace: Workspace): DiskRecord['mountRules'] {
  if (!workspace.seesHost) return { hidden: [], writable: [] }
  const { layout } = workspace
  const gates = gatesOf(workspace)
  const { rules, found, home } = resolvedFor(workspace)
  const isOut = (path: BytePath): boolean => isOutside(keyOf(layout, path)) && !isUngateable(path)
  const hidden = gates.filter(
    ({ path, rule }) => rule === 'hide' && isOut(path) && found.includes(path) && isWhole(gates, path),
  )
  const opens: PathRule[] = ['allow', 'ask-write']
  const writable = rules.filter(
    ({ source, rule, pattern }) =>
      source !== DEFAULT && opens.includes(rule) && isOut(pattern.prefix) && lacksOverlay(pattern.prefix),
  )
  const isInHome = (path: BytePath): boolean => home !== undefined && isWithin(path, home.path)
  return {
    hidden: [...hidden.flatMap(({ path }) => (isInHome(path) ? [] : path)), ...(home?.isOpen ? home.absent : [])],
    writable: writable.map(({ pattern }) => pattern.prefix),
    home: home && { path: home.path, isOpen: home.isOpen },
  }
}

/** Whether a directory has no other gate inside it. */
export function isWhole(gates: Gate[], directory: BytePath): boolean {
  return !gates.some(({ path }) => path !== directory && isWithin(path, directory))
}
