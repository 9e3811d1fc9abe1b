// The gates of one workspace: each place at which its rule changes.

import { lacksOverlay } from '../../engines/native/world.ts'
import { PawlError } from '../../model/errors.ts'
import { type BytePath, innermost, isWithin, readable, toBytes } from '../../model/paths.ts'
import { type Gate, gateAbove, isClosed, type PathRule } from '../../model/rules.ts'
import { count } from '../../model/units.ts'
import { DEFAULT, type Placed, ruleAt } from '../../policy/paths.ts'
import { INSIDE } from '../../protocol/home.ts'
import { isOutside, keyOf, OUTSIDE } from '../../tree/layout.ts'
import type { Workspace } from '../workspace.ts'
import { forGuest } from './guest.ts'
import { matchesIn, type Resolved } from './resolve.ts'

const MOST_GATES = 5000
const memos = new WeakMap<Workspace, { resolved: Resolved; own: string; gates: Gate[] }>()

/** A workspace has its own of these, or cannot do without them. */
export function isUngateable(path: BytePath): boolean {
  return path === '/' || path === '/run' || ['/proc', '/dev', INSIDE.directory].some((own) => isWithin(path, own))
}

export function resolvedFor({ project, id, layout, image }: Workspace): Resolved {
  const resolved = project.resolver.resolve(id, layout, project.host)
  return image ? forGuest(resolved, layout) : resolved
}

export function ruleFor(workspace: Workspace, path: BytePath): Placed | undefined {
  return ruleAt(resolvedFor(workspace).rules, path)
}

/** Parents first. The same array for as long as nothing changes. */
export function gatesOf(workspace: Workspace): Gate[] {
  const { layout, state, store } = workspace
  const resolved = resolvedFor(workspace)
  // Defaults guard what the host has. What a user wrote also guards what the workspace made.
  const zones = [...layout.zones, { key: OUTSIDE, path: '/' }]
  const own = resolved.rules.flatMap(({ source, pattern }) =>
    source === DEFAULT ? [] : matchesIn(state.head, zones, pattern),
  )
  const memo = memos.get(workspace)
  if (memo?.resolved === resolved && memo.own === own.join('\0')) return memo.gates

  const gates = new Map<BytePath, Gate>()
  const isLink = (path: BytePath): boolean =>
    resolved.found.includes(path) ? resolved.links.has(path) : state.head.at(keyOf(layout, path))?.type === 'link'
  const places = [...new Set([...resolved.found, ...own])].filter(
    (path) => !isUngateable(path) && !isWithin(path, toBytes(store.home)),
  )
  for (const path of places.sort((a, b) => a.length - b.length)) {
    const { rule = 'allow' } = ruleAt(resolved.rules, path) ?? {}
    // What a symlink leads to has a gate of its own.
    if (rule === (gateAbove(gates, path)?.rule ?? 'allow') || (isClosed(rule) && isLink(path))) continue
    if (rule === 'share' && isWithin(toBytes(store.home), path)) continue
    if (gates.set(path, { path, rule }).size <= MOST_GATES) continue
    throw new PawlError(
      'invalid-policy',
      `the rules match more than ${count(MOST_GATES, 'place')}, such as ${readable(path)}`,
      {
        hint: 'give a rule to a directory, and not to each file in it; `pawl rule ls` lists the rules',
      },
    )
  }
  for (const standIn of resolved.standIns)
    if (!isClosed(gateAbove(gates, standIn.path)?.rule)) gates.set(standIn.path, standIn)
  const made = { resolved, own: own.join('\0'), gates: [...gates.values()] }
  memos.set(workspace, made)
  return made.gates
}

export function gateAt(gates: Gate[], path: BytePath): Gate | undefined {
  return innermost(gates, (gate) => gate.path, path)
}

/** The rules that only a new start of the workspace can carry out. */
export function mountRules(workspace: Workspace): { hidden: BytePath[]; writable: BytePath[] } {
  if (!workspace.seesHost) return { hidden: [], writable: [] }
  const { layout } = workspace
  const gates = gatesOf(workspace)
  const { rules, found } = resolvedFor(workspace)
  const isOut = (path: BytePath): boolean => isOutside(keyOf(layout, path)) && !isUngateable(path)
  const hidden = gates.filter(
    ({ path, rule }) => rule === 'hide' && isOut(path) && found.includes(path) && isWhole(gates, path),
  )
  const opens: PathRule[] = ['allow', 'ask-write']
  const writable = rules.filter(
    ({ source, rule, pattern }) =>
      source !== DEFAULT && opens.includes(rule) && isOut(pattern.prefix) && lacksOverlay(pattern.prefix),
  )
  return { hidden: hidden.map(({ path }) => path), writable: writable.map(({ pattern }) => pattern.prefix) }
}

/** No other gate is inside it. */
export function isWhole(gates: Gate[], directory: BytePath): boolean {
  return !gates.some(({ path }) => path !== directory && isWithin(path, directory))
}
