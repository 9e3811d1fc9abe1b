// Decides when a workspace may reuse another's `setup:` result: only if running the setup again would make the same.

import { gateAt, gatesOf } from '../../access/index.ts'
import { isHost, only, StepReader } from '../../evidence/index.ts'
import { nameOf } from '../../model/paths.ts'
import { hostMatch, parseHost } from '../../policy/hosts.ts'
import type { EffectRow } from '../../protocol/effects.ts'
import { sha256 } from '../../tree/content.ts'
import { fromShown, isOutside, keyOf } from '../../tree/layout.ts'
import { substance, type Tree } from '../../tree/tree.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'

/** Files in which a package manager pins the exact version of everything that it downloads. */
const LOCKFILES = new Set([
  ...['package-lock.json', 'npm-shrinkwrap.json', 'pnpm-lock.yaml', 'yarn.lock', 'bun.lock', 'bun.lockb', 'deno.lock'],
  ...['uv.lock', 'poetry.lock', 'pdm.lock', 'Pipfile.lock', 'pylock.toml', 'pixi.lock'],
  ...['Cargo.lock', 'go.sum', 'Gemfile.lock', 'composer.lock', 'mix.lock', 'pubspec.lock', 'packages.lock.json'],
])

/**
 * Digests all that goes into a setup's result except its files. Only workspaces with the same recipe share a result.
 */
export function recipeOf({ policy, config, ownership, layout }: Workspace, { host = {} }: Caller): string {
  const { setup, files, hosts, networkDefault, sshAgent, secrets, pass } = policy
  const { owners = [] } = ownership
  const { env = {}, image } = config
  const rules = [files, hosts].map((list) => list.map(({ subject, rule }) => [subject, rule]))
  const isPassed = ([variable]: [string, unknown]): boolean =>
    pass.some((each) => (each.endsWith('*') ? variable.startsWith(each.slice(0, -1)) : variable === each))
  const passed = Object.entries(host).filter(isPassed).sort()
  const access = [rules, networkDefault?.rule, sshAgent.rule, secrets, passed]
  return sha256(JSON.stringify([setup, owners, env, access, layout, image?.id]))
}

/**
 * Whether `steps` took in nothing but what the recipe and their recorded inputs determine.
 * `before` and `after` are the heads around them.
 */
export function isReproducible(workspace: Workspace, steps: number[], before: Tree, after: Tree): boolean {
  const { log, layout, policy } = workspace
  const events = steps.flatMap((step) => log.ofStep(step))
  if (only(events, 'observed').some(({ dropped }) => dropped)) return false
  const rows = new StepReader(workspace).effectRows(events)
  const gates = gatesOf(workspace)
  const ruleOf = ({ path }: EffectRow): string | undefined => gateAt(gates, fromShown(layout, path))?.rule
  const processOf = ({ pid, exe }: EffectRow): string => `${pid} ${exe}`

  const readsLockfile = ({ op, path }: EffectRow): boolean => {
    if (op !== 'read' || !LOCKFILES.has(nameOf(path))) return false
    const key = keyOf(layout, fromShown(layout, path))
    const [old, now] = [before.at(key), after.at(key)]
    // A lockfile that the setup wrote or updated only records what it happened to get, so it pinned nothing.
    return !isOutside(key) && old?.type === 'file' && now !== undefined && substance(old) === substance(now)
  }
  const pinned = new Set(rows.filter(readsLockfile).map(processOf))
  const isPinnedDownload = (row: EffectRow): boolean => {
    // A row without a port is the SSH agent. What a key or a secret fetches depends on its value, which is not stored.
    const { host = '', port } = parseHost(row.path) ?? {}
    if (!port || !pinned.has(processOf(row)) || policy.storedSecrets) return false
    return !policy.secrets.some(({ hosts }) => hosts.some((pattern) => hostMatch(pattern, { host, port }) >= 0))
  }

  return rows.every((row) => {
    if (row.outcome === 'denied') return true
    if (row.op === 'resolve') return pinned.has(processOf(row))
    // A Unix socket belongs to the workspace, unless a rule or an answer opened one of the host's.
    if (row.op === 'connect')
      return isHost(row.path) ? isPinnedDownload(row) : !['share', 'ask'].includes(ruleOf(row) ?? '')
    // A file that was opened by an answer was opened for this workspace only.
    return row.outcome !== 'ok' || row.op !== 'read' || ruleOf(row) !== 'ask'
  })
}
