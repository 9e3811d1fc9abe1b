// Creates workspaces, from the host's project or as forks of a checkpoint.

import { mkdirSync } from 'node:fs'
import { type Event, Log, Sources, type Taken } from '../evidence/index.ts'
import { Branch, Positions, projectOf, type State, withProject } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliOption, prose } from '../model/hints.ts'
import { WORKSPACES_IN_PROJECT } from '../model/limits.ts'
import { fewAtOnce } from '../model/locks.ts'
import { checkName, DEFAULT_WORKSPACE } from '../model/names.ts'
import { native } from '../model/paths.ts'
import { after } from '../model/units.ts'
import type { EngineName } from '../protocol/api.ts'
import { inheritRemovals, resultsToPassOn } from '../review/index.ts'
import {
  type Checkpoint,
  closedRoots,
  leftBehindNotices,
  movedKeys,
  openCheckpoint,
  presentCheckpoint,
  recalling,
  restoreVm,
  retire,
  type Saved,
  saveNow,
} from '../runtime/index.ts'
import type { PolicyRights, Project } from '../sources/index.ts'
import { logged, withLayerIndex } from '../store/index.ts'
import { graft } from '../tree/draft.ts'
import { carryMetadata } from '../tree/file-metadata.ts'
import { PROJECT } from '../tree/layout.ts'
import type { Tree } from '../tree/tree.ts'
import {
  admit,
  type Caller,
  type Config,
  type Locked,
  nameIsTaken,
  type Ownership,
  type Place,
  projectIsFull,
  type Registered,
  type Registry,
  recordHost,
  type StoredSettings,
  tenantIsFull,
  updateSettings,
  type Workspace,
} from '../workspace/index.ts'
import { checkEngine, chooseEngine } from './choose-engine.ts'
import { commentsForFork } from './comments/stored.ts'
import { adoptFetchedPolicy } from './delivery/fetched-policy.ts'
import { notFetchedNotices } from './delivery/not-fetched.ts'
import { fetchSource, type HostKey } from './delivery/remote.ts'

/** The options for a new workspace. For a fork, they are added to what the parent has. */
export interface WorkspaceOptions
  extends Pick<Config, 'labels' | 'env' | 'forAgent' | 'egress'>,
    Pick<Ownership, 'owners' | 'onExpiry' | 'sandbox' | 'snapshot'>,
    PolicyRights,
    Pick<Caller, 'needsVm'> {
  engine?: EngineName | undefined
  /** The image's name or id. */
  image?: string | undefined
  ttlSeconds?: number | undefined
  /** Settings in the shape of pawl.yaml, laid over the project's or the parent's policy. */
  policy?: object | undefined
}

interface NewWorkspace extends WorkspaceOptions {
  registered: Registered[]
  state: State
  settings: Omit<StoredSettings, 'open'>
  /** The events to log for step 0, before its checkpoint. */
  events: Event[]
  /** For an import, the whole log. It is stored instead of step 0. */
  past?: [step: number, event: Event][]
  /** Writes further rows for each new workspace, in the same transaction. */
  within?(id: number): void
  /** Places the workspace in the history graph, with its checkpoints marked. */
  place(): Branch
  /** For a fork, its parent's expiry. The fork's own `ttlSeconds` replaces all of it but `endsAt`. */
  expiry?: Pick<Ownership, 'expiresAt' | 'onExpiry' | 'endsAt' | 'sandbox' | 'inheritsExpiry'>
  /** It never runs, and only keeps a checkpoint that others start from. So it has no expiry. */
  keptAs?: string | undefined
  /** For a fork, the workspace and the step that it starts from. */
  parent?: Pick<Taken, 'source' | 'source_step'>
}

export async function createWorkspace(
  registry: Registry,
  place: Place,
  {
    name,
    follow,
    mayExist,
    hostKey,
    ...workspaceOptions
  }: WorkspaceOptions & { name: string; follow?: boolean; mayExist?: boolean; hostKey?: HostKey | undefined },
): Promise<Workspace> {
  checkName('workspace', name)
  const isFetched = typeof place !== 'string' && place.git !== undefined
  const known = mayExist ? undefined : isFetched ? registry.projects.open(place) : registry.projects.find(place)
  if (known) checkRoom(registry, known, [name])
  if (isFetched) await checkTenantRoom(registry, place.tenant)
  const fetched = isFetched
    ? await registry.inProjectAt(place, (project) => fetchSource(registry, project, hostKey))
    : []
  const choice = await chooseEngine(registry, place, workspaceOptions)
  const make = async (project: Project, registered: Registered[]): Promise<Workspace> => {
    project.expire()
    const { tree: base, node } = await recordHost(project, () => project.refresh())
    const { layer, layout, source } = project
    if (isFetched && !base.at(PROJECT))
      throw new PawlError('conflict', 'what was fetched has just been collected', { hint: 'try again' })
    const head = layer ? withLayerIndex(registry.store, layout, layer, base) : base
    const settings = {
      follow: source.directory !== undefined && (follow || name === DEFAULT_WORKSPACE),
      layout,
      layer: layer?.id,
      ...choice,
    }
    const state = { base, head }
    // With no source, the host's line only collects the templates in use, which an empty workspace has no part in.
    const start = (): number => (project.snapshot ? node : project.graph.rootWith(projectOf(base)))
    const place = (): Branch => Branch.start(project.graph, state, [start()]).mark(0)
    const newWorkspace = { ...workspaceOptions, registered, state, place, settings, events: [] }
    const [workspace] = insert(registry, project, newWorkspace) as [Workspace]
    try {
      workspace.pendingNotices.push(...fetched, ...adoptFetchedPolicy(workspace))
      if (isFetched) workspace.pendingNotices.push(...notFetchedNotices(workspace))
      updateSettings(workspace, { workingState: { closed: closedRoots(workspace) } })
    } catch (error) {
      // Otherwise whoever next asks for this name would get it, with the policy that failed.
      await workspace
        .withOwnLock('none', (locked) => retire(registry, locked, 'nothing'))
        .catch(logged('could not remove a half-made workspace', workspace))
      throw error
    }
    return workspace
  }
  return registry.inProjectAt(place, (project) =>
    registry.registrations.create(
      project,
      [{ name }],
      (registered) => make(project, registered),
      () => (mayExist ? registry.holderOf(project, name) : undefined),
    ),
  )
}

export interface ForkOptions extends WorkspaceOptions {
  names: string[]
  at?: string | undefined
  /** Leaves out a virtual machine's memory. */
  filesOnly?: boolean | undefined
  /** Keeps the fork stopped, as a template. Its first checkpoint gets this name, and holds the saved memory. */
  keptAs?: string | undefined
  /** Leaves out the parent's labels. */
  unlabelled?: boolean | undefined
}

/** Makes a fork for each of `options.names`. Either all of them are made, or none. */
export async function fork(
  registry: Registry,
  parent: Locked,
  caller: Caller,
  options: ForkOptions,
): Promise<Workspace[]> {
  const { names, at, filesOnly, engine = parent.engine.name, image = parent.image?.name } = options
  for (const name of names) checkName('workspace', name)
  if (engine !== parent.engine.name || image !== parent.image?.name)
    throw new PawlError('invalid', "a fork has its parent's engine and image", {
      hint: prose`make a workspace with ${cli`create`}, and merge ${parent.name} into it`,
    })
  checkEngine(caller, parent.project.source.hostAccess !== undefined, engine)
  checkRoom(registry, parent.project, names)
  const checkpoint = at === undefined ? await presentCheckpoint(parent, caller) : openCheckpoint(parent, at)
  const make = async (registered: Registered[], saved: Saved | undefined): Promise<Workspace[]> => {
    const forks = insertForks(registry, parent, checkpoint, registered, options)
    // Saved memory comes with the guest's whole disk, so such a fork leaves nothing behind.
    if (at === undefined && !saved) for (const each of forks) each.pendingNotices.push(...leftBehindNotices(parent))
    const start = async (each: Locked, from: Saved): Promise<unknown> =>
      each.pendingNotices.push(
        ...(await restoreVm(each, { ...caller, trigger: 'fork' }, from, checkpoint.head)).notices,
      )
    // All the forks' locks are taken right away, or a command could start a fork before its memory is restored.
    const throttled = fewAtOnce()
    if (saved)
      await Promise.all(
        forks.map((each) => each.withOwnLock('none', (locked) => throttled(() => start(locked, saved)))),
      )
    return forks
  }
  const wanted = names.map((name) => ({ name, family: parent.family }))
  const branch = (saved: Saved | undefined): Promise<Workspace[]> =>
    registry.registrations.create(parent.project, wanted, (registered) => make(registered, saved))
  // A fork with its own policy gets no memory, because that may hold files which the new rules close.
  if (filesOnly || options.policy || options.keptAs) return branch(undefined)
  if (at === undefined) return branch(await saveNow(parent, caller))
  const hint = prose`fork its files alone with ${cliOption('--files', '`filesOnly: true`')}`
  return checkpoint.memory ? recalling(parent, checkpoint.memory, hint, branch) : branch(undefined)
}

function insertForks(
  registry: Registry,
  parent: Workspace,
  checkpoint: Checkpoint,
  registered: Registered[],
  workspaceOptions: ForkOptions,
): Workspace[] {
  const { id, name, layout, log, state } = parent
  const { engine, image, path, resources, labels, env } = parent.config
  const { layer, closed, indexMarked, marked } = parent.workingState
  const { family } = parent
  // An older checkpoint may have paths that have since moved to another zone. Those get their present version.
  const rezoned = (then: Tree, now: Tree): Tree => graft(then, now, movedKeys(layout, now, then))
  const { graph } = parent.project
  // What has been applied since the checkpoint is no longer pending.
  const base = withProject(checkpoint.base, graph.treeOf(graph.hostBases([checkpoint.tips.project])))
  const start = { base: rezoned(base, state.base), head: rezoned(checkpoint.head, state.head) }
  const { keptAs } = workspaceOptions
  const passedOn = [
    ...log.standing('prepared', checkpoint.step).slice(-1),
    ...(keptAs && checkpoint.memory ? [checkpoint.memory] : []),
  ]
  const forks = insert(registry, parent.project, {
    ...workspaceOptions,
    registered,
    labels: { ...(!workspaceOptions.unlabelled && labels), ...workspaceOptions.labels },
    env: { ...env, ...workspaceOptions.env },
    egress: workspaceOptions.egress ?? parent.config.egress,
    parent: { source: id, source_step: checkpoint.step },
    expiry: parent.ownership,
    state: start,
    place: () => Branch.fork(graph, checkpoint.tips, start).mark(0),
    settings: {
      follow: false,
      engine,
      image,
      layout,
      layer,
      closed,
      indexMarked,
      marked,
      path,
      resources,
      fileMetadata: carryMetadata(parent.config.fileMetadata, state.head, start.head),
      family,
      forkedFrom: { id, name, step: checkpoint.step },
      forAgent: workspaceOptions.forAgent ?? parent.config.forAgent,
    },
    events: [
      ...passedOn.map(({ seq: _seq, step: _step, ...event }) => event),
      ...(keptAs ? [{ type: 'named', name: keptAs } as const] : []),
      ...resultsToPassOn(parent),
      ...commentsForFork(parent),
    ],
    within: (fork) => inheritRemovals(parent, fork),
  })
  for (const each of forks) each.callerEnv = parent.callerEnv
  return forks
}

/**
 * Stores new workspaces in the catalog and the history graph, in one transaction. The control plane must already have
 * reserved their names and ids. Every new workspace passes through here, and is held to its tenant's limits.
 */
export function insert(registry: Registry, project: Project, newWorkspace: NewWorkspace): Workspace[] {
  const { store } = registry
  const { registered, labels, env, owners, sandbox, snapshot, parent } = newWorkspace
  const overlay = newWorkspace.policy && JSON.stringify(newWorkspace.policy, undefined, 1)
  if (overlay) project.rulebook.checkOverlay(overlay, parent?.source, newWorkspace)
  const at = new Date().toISOString()
  const [base, head] = [store.saveTree(newWorkspace.state.base), store.saveTree(newWorkspace.state.head)]
  const events: Event[] = [...newWorkspace.events, { type: 'ended', at, base, head }]
  const add = ({ id, globalId, tenant, name, limits }: Registered, branch: Branch): void => {
    const { endsAt } = admit(limits, newWorkspace.settings.engine, newWorkspace.expiry?.endsAt)
    new Log(store, id, globalId).chain.append(newWorkspace.past ?? events.map((event) => [0, event]))
    const settings: StoredSettings = {
      ...newWorkspace.settings,
      labels,
      env,
      egress: newWorkspace.egress,
      owners,
      ...(!newWorkspace.keptAs && { ...chosenExpiry(newWorkspace), endsAt }),
      sandbox,
      snapshot,
      open: [],
    }
    registry.table.insert({
      id,
      global_id: globalId,
      tenant,
      project: project.id,
      name,
      created_at: at,
      base,
      head,
      settings: JSON.stringify(settings),
    })
    branch.save(new Positions(store.catalog, id))
    if (parent) Sources.add(store.catalog, project.id, { ...parent, workspace: id, step: 0 })
    newWorkspace.within?.(id)
  }
  const ids = registered.map(({ id }) => id)
  project.graph.commit(newWorkspace.place, (branch) => {
    for (const each of registered) add(each, branch)
    project.rulebook.inherit(ids, parent?.source, overlay)
  })
  return ids.map((id) => {
    const workspace = registry.get(id)
    workspace.appliesSeen = project.graph.applies
    mkdirSync(native(workspace.directory), { recursive: true })
    workspace.emit({ type: 'created' })
    return workspace
  })
}

function chosenExpiry({ ttlSeconds, onExpiry, expiry }: NewWorkspace): Ownership {
  // A paused E2B sandbox has no expiry until it resumes, and then passes it on.
  const inherits = expiry && (expiry.expiresAt || expiry.sandbox || expiry.inheritsExpiry)
  if (ttlSeconds || !inherits) return { expiresAt: after(ttlSeconds), onExpiry }
  return { expiresAt: expiry.expiresAt, onExpiry: expiry.onExpiry, inheritsExpiry: true }
}

/**
 * Refuses early, before any slow work, if one of the names is taken or the project would have too many workspaces. The
 * control plane makes the decision that counts.
 */
export function checkRoom(registry: Registry, project: Project, names: string[]): void {
  const taken = names.find((name) => registry.holderOf(project, name))
  if (taken !== undefined) throw nameIsTaken(project, taken)
  if (registry.table.ids(project.id).length + names.length > WORKSPACES_IN_PROJECT) throw projectIsFull()
}

/** As `checkRoom`, for the tenant's limit, so that a tenant which is full cannot make the server fetch. */
async function checkTenantRoom({ limits, table }: Registry, tenant: string): Promise<void> {
  const { workspaces } = await limits.of(tenant)
  if (workspaces !== null && table.idsOfTenant(tenant).length >= workspaces) throw tenantIsFull(workspaces)
}
