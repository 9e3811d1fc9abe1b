// Builds templates from Git URLs, and builds them again after a push.
import { randomUUID } from 'node:crypto'
import { hostEnvironment } from '../access/index.ts'
import { isBehind, pushTo, type TemplateRow } from '../control/index.ts'
import { ensureSetup, stopWorkspace } from '../exec/index.ts'
import { createWorkspace } from '../history/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { Mutex } from '../model/locks.ts'
import { outsideRequest } from '../model/request-context.ts'
import type { GitOrigin } from '../sources/index.ts'
import { logFault, logged } from '../store/index.ts'
import type { Registry } from '../workspace/index.ts'
import { BUILD_SECONDS, buildName, erase, usingUp } from './build-workspace.ts'
import { changeTemplate } from './rows.ts'
import {
  type Contents,
  checkMaySave,
  checkShareable,
  publishing,
  type SavedTemplate,
  type Saving,
  storeContents,
} from './save.ts'

export interface GitBuild extends Saving {
  origin: GitOrigin
  hostKey?: Parameters<typeof createWorkspace>[2]['hostKey']
  needsVm?: boolean | undefined
}

/** Its `name` is that of the build's workspace. */
type Recipe = Omit<GitBuild, 'owners' | 'checkReplaces'>

export class TemplateBuilds {
  private readonly registry: Registry
  /** By tenant and name, held while a template is being built. */
  private readonly locks = new Map<string, Mutex>()
  /** The ids of the templates for which a rebuild is waiting for that lock. */
  private readonly queued = new Set<string>()
  private isStopped = false

  constructor(registry: Registry) {
    this.registry = registry
  }

  /** Goes on with the pushes that the last daemon did not finish building. */
  async start(): Promise<void> {
    for (const each of await this.registry.control.templates.list()) if (isBehind(each)) this.catchUp(each)
  }

  /** From now on a build that fails does not count, because the daemon's shutdown has ended it. */
  stop(): void {
    this.isStopped = true
  }

  /** Builds a template and saves it. If the build fails, nothing changes. */
  save(given: GitBuild): Promise<SavedTemplate> {
    const { tenant, name, isShared, owners, needsVm } = given
    return this.lockOf(given).run(async () => {
      if (isShared) checkShareable(given.origin)
      const before = await checkMaySave(this.registry, given)
      const id = before?.id ?? randomUUID()
      // In a cluster, another machine may be rebuilding the template meanwhile.
      const workspace = this.registry.templateHomes ? buildName() : workspaceOf(id)
      return this.build({ ...given, name: workspace }, (contents) =>
        changeTemplate(this.registry, given, (present) => {
          if (present) given.checkReplaces(present)
          // A push may have come after this build's fetch, so it stays due, even if another machine has built it since.
          const pushes = present?.follows?.pushes ?? 0
          const pushesBuilt = Math.min(present?.follows?.pushesBuilt ?? 0, before?.follows?.pushes ?? 0)
          return { id, tenant, name, isShared, owners, ...contents, follows: { pushes, pushesBuilt, needsVm } }
        }),
      )
    })
  }

  /** Stores that the template's branch has moved, and builds it in the background. */
  async notePush(template: TemplateRow): Promise<void> {
    await changeTemplate(this.registry, template, pushTo(template))
    this.catchUp(template)
  }

  /** Rebuilds a template until it has covered every push. Returns false if the daemon's shutdown came first. */
  async finish(id: string): Promise<boolean> {
    while (!this.isStopped) {
      const template = await this.registry.control.templates.withId(id)
      if (!template?.git || !isBehind(template)) return true
      await this.rebuild(id)
    }
    return false
  }

  /** Queues a rebuild, unless one is waiting already. It will cover all the pushes that have come by its start. */
  private catchUp(template: TemplateRow): void {
    if (this.queued.has(template.id)) return
    this.queued.add(template.id)
    outsideRequest(() => this.lockOf(template).run(() => this.rebuild(template.id))).catch(
      logged('could not rebuild a template'),
    )
  }

  private async rebuild(id: string): Promise<void> {
    this.queued.delete(id)
    const template = this.isStopped ? undefined : await this.registry.control.templates.withId(id)
    if (!template?.git || !template.follows || !isBehind(template)) return
    const { pushes, needsVm } = template.follows
    // Meanwhile the template may have been removed, or replaced by a workspace or by another machine's build.
    const conclude = (contents: Contents | undefined, problem?: string): Promise<unknown> =>
      changeTemplate(this.registry, template, (present) =>
        present?.follows && present.id === id && present.savedAt === template.savedAt
          ? { ...present, ...contents, follows: { ...present.follows, pushesBuilt: pushes, problem } }
          : present,
      )
    try {
      await this.build({ ...template, name: workspaceOf(id), origin: template.git.origin, needsVm }, (contents) =>
        conclude(contents),
      )
    } catch (error) {
      if (this.isStopped) return
      logFault('could not build a template', error)
      await conclude(undefined, toPawlError(error).message)
    }
  }

  private async build<T>(
    { name, tenant, origin, hostKey, needsVm, isShared }: Recipe,
    publish: (contents: Contents) => Promise<T>,
  ): Promise<{ template: T } & Pick<SavedTemplate, 'notices'>> {
    const { registry } = this
    const abandoned = registry.namedAt({ tenant }, name)
    if (abandoned) await erase(registry, abandoned)
    const options = { name, hostKey, needsVm, ttlSeconds: BUILD_SECONDS }
    const workspace = await createWorkspace(registry, { tenant, git: origin }, options)
    const caller = { actor: 'pawl', role: 'agent', trigger: 'setup', host: hostEnvironment(workspace) } as const
    return usingUp(registry, workspace, async () => {
      const before = [...workspace.pendingNotices, ...(await ensureSetup(workspace, caller, false).catch(withoutHint))]
      await stopWorkspace(workspace)
      return workspace.withLock('full', async (locked) => {
        const { contents, notices } = await storeContents(locked, isShared)
        return { template: await publishing(registry, contents, publish), notices: [...before, ...notices] }
      })
    })
  }

  private lockOf({ tenant, name }: Pick<TemplateRow, 'tenant' | 'name'>): Mutex {
    const key = `${tenant} ${name}`
    const lock = this.locks.get(key) ?? new Mutex()
    this.locks.set(key, lock)
    return lock
  }
}

/** A build's workspace is named after its template, so that the next build finds one that a crash left behind. */
function workspaceOf(id: string): string {
  return `build-${id.slice(0, 8)}`
}

/** The hint of a failed setup names the build's workspace, which is about to be erased. */
function withoutHint(error: unknown): never {
  throw error instanceof PawlError && error.code === 'setup-failed' ? new PawlError(error.code, error.message) : error
}
