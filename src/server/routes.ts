import { Hono } from 'hono'
import type { ContentfulStatusCode } from 'hono/utils/http-status'
import { doctor } from '../engines/native/doctor.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { VERSION } from '../model/version.ts'
import { API_VERSION, type DaemonInfo } from '../protocol/api.ts'
import { activities } from '../store/progress.ts'
import { collect } from '../workspace/collect.ts'
import { fsck } from '../workspace/fsck.ts'
import type { Registry } from '../workspace/registry.ts'
import { checkPermitted } from './caller.ts'
import { ruleRoutes } from './rule-routes.ts'
import { bodyOf, schemas } from './schemas.ts'
import { workspaceRoutes } from './workspace-routes.ts'

export interface DaemonControl {
  /** Stops every workspace. The process ends once the answer has been sent. */
  stop(): Promise<void>
  afterWork(): void
}

export function routes(registry: Registry, daemon: DaemonControl): Hono {
  const app = new Hono().basePath('/v1')
  app.use(async (c, next) => {
    checkPermitted(c)
    await next()
    if (c.req.method !== 'GET') daemon.afterWork()
  })
  app.get('/daemon', (c) => c.json({ pid: process.pid, api: API_VERSION, version: VERSION } satisfies DaemonInfo))
  app.post('/daemon/stop', async (c) => c.json((await daemon.stop()) ?? {}))
  app.get('/activity', (c) => c.json(activities()))
  app.get('/doctor', async (c) => {
    const directories = registry.allProjects().reduce((sum, project) => sum + project.directories, 0)
    return c.json(await doctor(registry.store, directories))
  })
  app.post('/gc', async (c) => c.json(await collect(registry, true)))
  app.post('/fsck', async (c) => c.json(await fsck(registry)))
  app.post('/relink', async (c) => {
    const { project, from } = await bodyOf(c.req, schemas.relink)
    return c.json(await registry.relink(project, from))
  })
  app.route('/', ruleRoutes(registry))
  app.route('/workspaces', workspaceRoutes(registry))

  app.notFound((c) => {
    throw new PawlError('not-found', `the daemon has no route ${c.req.method} ${c.req.path}`, {
      hint: 'if pawl was upgraded, restart it with `pawl daemon stop`',
    })
  })
  app.onError((failure, c) => {
    const error = toPawlError(failure)
    if (error.code === 'internal' || error.code === 'io') console.error(failure)
    return c.json({ error: error.toJSON() }, error.status as ContentfulStatusCode)
  })
  return app
}
