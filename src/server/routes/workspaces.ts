// Making, finding and removing workspaces, and changing their state.

import type { z } from 'zod'
import { withCallerEnv } from '../../access/index.ts'
import {
  checkOwns,
  forbidden,
  type Identity,
  mayErase,
  owns,
  ownsHost,
  policyRightsOf,
  reaches,
  templateUser,
  tenantOfSecrets,
} from '../../api/index.ts'
import { FILES_ONLY } from '../../engines/index.ts'
import { bringUpToDate, pause, provision, resize, resume, stopWorkspace, withWatchdog } from '../../exec/index.ts'
import { AgentView, attemptOf, checkEngine, createWorkspace, fork, type WorkspaceOptions } from '../../history/index.ts'
import {
  collectAfterErasing,
  extendForks,
  listing,
  removeWorkspace,
  tidyAfterRemoval,
  undoRemoval,
} from '../../maintenance/index.ts'
import { noticeOf, PawlError } from '../../model/errors.ts'
import { beyondLimit, FORKS_AT_ONCE } from '../../model/limits.ts'
import { isCustomer } from '../../model/names.ts'
import { after } from '../../model/units.ts'
import type { workspaceOptions } from '../../protocol/endpoints/workspaces.ts'
import type { Created } from '../../protocol/live.ts'
import { adoptSessionsOf, listChecks, workspaceOptionsFor } from '../../sessions/index.ts'
import { createFromTemplate } from '../../templates/index.ts'
import { checkLifetime, updateSettings, type Workspace } from '../../workspace/index.ts'
import { withPrompts } from '../prompts.ts'
import { route, withLock } from '../route.ts'
import {
  evidenceNamed,
  gitPlaceFor,
  openWorkspace,
  placeOf,
  reachable,
  removedRecordById,
  workspacesAt,
} from '../scope.ts'
import { welcome, welcomeOne } from './welcome.ts'

export const workspaceRoutes = [
  route({
    at: 'GET /workspaces',
    summary: 'List workspaces',
    needs: 'viewer',
    async handle(call) {
      const { project, label = [] } = call.input
      const wanted = [label].flat().map((each) => each.split(/=(.*)/s))
      const matches = ({ info: { labels: own } }: Workspace): boolean =>
        wanted.every(([name = '', value]) => Object.hasOwn(own, name) && (value ?? own[name]) === own[name])
      const listed = []
      for (const workspace of workspacesAt(call, project).filter(matches)) {
        const row = await workspace
          .withLock('none', listing)
          .catch((error) => (workspace.removed ? undefined : Promise.reject(error)))
        if (row) listed.push(row)
      }
      return listed
    },
  }),
  route({
    at: 'POST /workspaces',
    summary:
      'Make a workspace from a project, which only an admin of the host can name, from a Git URL or a template, or with no project',
    needs: 'agent',
    notInside: true,
    status: 201,
    async handle(call) {
      const { registry, identity } = call
      const { project = null, name, follow, git, template, secret } = call.input
      if ((project !== null && !ownsHost(identity)) || identity.scope?.length) throw forbidden(identity, 'host')
      const given = optionsFor(identity, call.input)
      if (template !== undefined) {
        if (project !== null || follow || git)
          throw new PawlError('invalid', 'a workspace from a template has no project on the host, and no other Git URL')
        if (secret !== undefined) tenantOfSecrets(identity)
        const options = { ...given, name, template, secret }
        return welcomeOne(call, await createFromTemplate(registry, templateUser(identity), options))
      }
      if (secret !== undefined) throw new PawlError('invalid', '`secret` goes with `template`, or inside `git`')
      if (git && (project !== null || follow))
        throw new PawlError('invalid', 'a workspace from a Git URL has no project on the host, and does not follow one')
      const place = git ? gitPlaceFor(identity, git) : placeOf(identity, project)
      const hostKey =
        git?.hostKey === undefined ? undefined : { fingerprint: git.hostKey, mayReplace: identity.role === 'admin' }
      return welcomeOne(call, await createWorkspace(registry, place, { name, follow, hostKey, ...given }))
    },
  }),
  route({
    at: 'POST /workspaces/open',
    summary: 'Find a workspace by name. For an admin of the host, `default` is made on first use',
    needs: 'viewer',
    async handle(call) {
      const { project, name, existing, orRemoved } = call.input
      return (
        await (orRemoved && name ? evidenceNamed(call, project, name) : openWorkspace(call, project, name, existing))
      ).info
    },
  }),
  route({
    at: 'GET /workspaces/:workspace',
    summary: 'A workspace',
    needs: 'viewer',
    handle: ({ workspace }) => workspace.info,
  }),
  route({
    at: 'PATCH /workspaces/:workspace',
    disk: 'frees',
    summary: 'Replace its labels, or set its time to live from now',
    needs: 'agent',
    async handle({ registry, daemon, workspace, identity, input: { labels, ttlSeconds } }) {
      checkOwns(identity, workspace)
      const before = await workspace.withLock('none', (locked) => {
        const { ownership } = locked
        if (ttlSeconds !== undefined) checkLifetime(ownership, after(ttlSeconds))
        updateSettings(locked, {
          config: labels && { labels },
          ownership: ttlSeconds === undefined ? {} : { expiresAt: after(ttlSeconds), inheritsExpiry: undefined },
        })
        return ownership.expiresAt
      })
      daemon.expiryChanged()
      await extendForks(registry, workspace, before)
      return workspace.info
    },
  }),
  route({
    at: 'DELETE /workspaces/:workspace',
    summary: "Remove a workspace. That erases a tenant's, and can otherwise be undone for 7 days",
    needs: 'agent',
    async handle({ registry, workspace, identity, input }) {
      checkOwns(identity, workspace)
      if (input.forget && !mayErase(identity)) throw forbidden(identity, 'admin')
      const isErased = input.forget || input.temporary || isCustomer(workspace.tenant)
      const keep = !isErased ? 'files' : mayErase(identity) ? 'nothing' : 'evidence'
      const removing = workspace.withLock('none', (locked) =>
        removeWorkspace(registry, locked, { force: input.force, keep }),
      )
      const removal = await (input.force ? withWatchdog(workspace, removing) : removing)
      // Garbage collection reads the whole store, so only an admin of the host may trigger it.
      if (input.collect === false || !ownsHost(identity)) return removal
      try {
        const { project } = workspace
        const collected = await (isErased
          ? collectAfterErasing(registry, [project])
          : tidyAfterRemoval(registry, project))
        return { ...removal, ...collected, notices: [...removal.notices, ...collected.notices] }
      } catch (error) {
        return { ...removal, notices: [...removal.notices, noticeOf(error, 'no space was freed: ')] }
      }
    },
  }),
  route({
    at: 'POST /removed/:id/undo',
    summary: 'Bring a removed workspace back. Below admin, only one that the identity made',
    needs: 'agent',
    async handle(call) {
      const { registry, identity, triggers, previews, sessionContext } = call
      const removedRecord = removedRecordById(call)
      checkOwns(identity, removedRecord)
      checkEngine(identity, removedRecord.info.project !== null, removedRecord.info.engine)
      const mayRemove = (other: Workspace): boolean => reaches(identity, other) && owns(identity, other)
      const { workspace, notices } = await undoRemoval(registry, removedRecord.id, mayRemove)
      adoptSessionsOf(sessionContext, registry, workspace)
      triggers.resume(workspace)
      await previews.start()
      return { ...workspace.info, notices }
    },
  }),
  route({
    at: 'DELETE /removed/:id/files',
    summary: 'Free its files for good, and keep its evidence. Below admin, only one that the identity made',
    needs: 'agent',
    async handle(call) {
      const removedRecord = removedRecordById(call)
      checkOwns(call.identity, removedRecord)
      call.registry.removed.freeFiles([removedRecord])
      await call.registry.registrations.release()
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/forks',
    summary: 'Fork it, at a checkpoint or as it is. With a count they are NAME-1, NAME-2 and so on',
    needs: 'agent',
    status: 201,
    async handle(call) {
      const { registry, workspace, identity } = call
      const { name, at, count, agent, filesOnly } = call.input
      if (count && count > FORKS_AT_ONCE) throw beyondLimit(`at most ${FORKS_AT_ONCE} forks are made at once`)
      const names = count ? Array.from({ length: count }, (_, index) => `${name}-${index + 1}`) : [name]
      if (agent !== undefined && call.input.policy)
        throw new PawlError('invalid', 'a fork takes `agent` or `policy`, and not both')
      const given = {
        names,
        at,
        filesOnly,
        ...optionsFor(identity, call.input),
        ...(agent !== undefined && workspaceOptionsFor(workspace, agent)),
      }
      const forks = await workspace.withLock('none', async (locked) => {
        // A fork does not follow the host, so it would never get the saves that its parent has yet to take.
        const takesSaves = at === undefined && locked.config.follow
        // Fork even if that fails, as when the project is gone: the workspace's own files are all that a fork needs.
        const failed = (error: unknown): Created['notices'] => [noticeOf(error, 'forked without your latest saves: ')]
        const notices = takesSaves ? await bringUpToDate(locked).catch(failed) : []
        const made = await fork(registry, locked, identity, given)
        made[0]?.pendingNotices.push(...notices)
        return made
      })
      const preserved = forks.map((each) => (each.workingCopy ? each.engine.preserves.fork : FILES_ONLY))
      return (await welcome(call, forks)).map((created, index) => ({ ...created, preserved: preserved[index] }))
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/attempt',
    summary: 'Its own work in brief, for comparing forks: its command, its checks and the size of its change',
    needs: 'viewer',
    handle: withLock('changes', async (workspace, identity, _input, call) => {
      const checks = listChecks(await AgentView.of(workspace), identity)
      const parent = reachable(call, workspace.project).find(({ id }) => id === workspace.ownership.forkedFrom?.id)
      const { run, ...attempt } = await attemptOf(workspace, parent)
      return { ...attempt, run: run && withPrompts(workspace, identity, [run])[0], checks }
    }),
  }),
  route({
    at: 'POST /workspaces/:workspace/pause',
    disk: 'frees',
    summary: 'Freeze its processes. A virtual machine hibernates',
    needs: 'agent',
    notInside: true,
    handle: ({ workspace }) => pause(workspace),
  }),
  route({
    at: 'POST /workspaces/:workspace/resume',
    summary: 'Let its processes go on, or start it',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => resume(workspace, withCallerEnv(identity, input.ambient)),
  }),
  route({
    at: 'POST /workspaces/:workspace/stop',
    disk: 'frees',
    summary: 'End all its processes',
    needs: 'agent',
    notInside: true,
    handle: ({ workspace, input }) => stopWorkspace(workspace, input.force),
  }),
  route({
    at: 'POST /workspaces/:workspace/resize',
    summary: "Set its limits. Null takes one back to the policy's",
    needs: 'admin',
    handle: ({ workspace, identity, input }) => resize(workspace, identity, input),
  }),
  route({
    at: 'POST /workspaces/:workspace/setup',
    summary: 'Run `setup:` again, whatever was done before',
    needs: 'agent',
    notInside: true,
    async handle({ workspace, identity, input }) {
      workspace.project.rulebook.reload()
      if (workspace.policy.setup.length === 0)
        throw new PawlError('refused', 'the policy has no `setup:`', {
          hint: 'add it to pawl.yaml, as in `setup: [npm ci]`',
        })
      return { notices: await provision(workspace, withCallerEnv(identity, input.ambient), true) }
    },
  }),
]

function optionsFor(identity: Identity, given: z.output<z.ZodObject<typeof workspaceOptions>>): WorkspaceOptions {
  const { labels, env, ttlSeconds, policy, engine, image } = given
  const { marks: owners, needsVm } = identity
  return { labels, env, ttlSeconds, policy, engine, image, owners, needsVm, ...policyRightsOf(identity) }
}
