import { type Context, Hono } from 'hono'
import type { z } from 'zod'
import type { Reach } from '../store/reach.ts'
import { apply } from '../workspace/apply.ts'
import { nameCheckpoint, unnameCheckpoint } from '../workspace/checkpoints.ts'
import { collect } from '../workspace/collect.ts'
import { commit } from '../workspace/commit.ts'
import { changesIn, filePairs, patch } from '../workspace/diff.ts'
import { killStep, listing, removeWorkspace } from '../workspace/housekeeping.ts'
import { listProcesses, listSteps, showStep, status, stepOutput } from '../workspace/inspect.ts'
import { stop } from '../workspace/lifecycle.ts'
import type { Registry } from '../workspace/registry.ts'
import { discard, restore } from '../workspace/restore.ts'
import { sync } from '../workspace/sync.ts'
import { undo } from '../workspace/undo.ts'
import type { Caller, Workspace } from '../workspace/workspace.ts'
import { callerOf, requestOf } from './caller.ts'
import { bodyOf, parse, schemas } from './schemas.ts'
import { agentsWorkspace } from './scope.ts'

export function workspaceRoutes(registry: Registry): Hono {
  const routes = new Hono()
  const inTurn = <T>(c: Context, verb: (workspace: Workspace, caller: Caller) => Promise<T> | T): Promise<T> => {
    const workspace = registry.get(Number(c.req.param('id')))
    return workspace.inTurn(() => verb(workspace, callerOf(requestOf(c))))
  }
  const answer = async (c: Context, verb: (workspace: Workspace, caller: Caller) => unknown): Promise<Response> =>
    c.json((await inTurn(c, verb)) ?? {})
  const bytes = (c: Context, data: Buffer, headers = {}): Response =>
    c.body(new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.length), 200, {
      'content-type': 'application/octet-stream',
      ...headers,
    })

  routes.get('/', async (c) => {
    const { project: directory } = parse(schemas.list, c.req.query())
    const own = agentsWorkspace(registry, c, directory, undefined)
    if (own) return c.json([await own.inTurn(() => listing(own, new Map()))])
    const project = directory === undefined ? undefined : registry.findProject(directory)
    const snapshots = new Map<number, Reach>()
    const listed = []
    for (const workspace of directory === undefined || project ? registry.all(project) : []) {
      if (!workspace.removed) listed.push(await workspace.inTurn(() => listing(workspace, snapshots)))
    }
    return c.json(listed)
  })
  routes.post('/', async (c) => {
    const { project, name, follow = false } = await bodyOf(c.req, schemas.create)
    return c.json((await registry.create(project, name, follow)).info, 201)
  })
  routes.post('/open', async (c) => {
    const { project, name, existing } = await bodyOf(c.req, schemas.open)
    return c.json((agentsWorkspace(registry, c, project, name) ?? (await registry.open(project, name, existing))).info)
  })
  routes.delete('/:id', async (c) => {
    const options = await bodyOf(c.req, schemas.remove)
    await inTurn(c, (workspace) => removeWorkspace(registry, workspace, options.force ?? false))
    return c.json(options.collect === false ? {} : await collect(registry, false))
  })

  routes.get('/:id/status', (c) => answer(c, status))
  routes.get('/:id/processes', (c) => answer(c, listProcesses))
  routes.get('/:id/steps/:step', (c) => answer(c, (workspace) => showStep(workspace, c.req.param('step'))))
  routes.get('/:id/steps/:step/output', async (c) =>
    bytes(c, await inTurn(c, (workspace) => stepOutput(workspace, c.req.param('step')))),
  )
  routes.post('/:id/steps/:step/kill', (c) => answer(c, (workspace) => killStep(workspace, c.req.param('step'))))
  routes.delete('/:id/checkpoints/:name', (c) =>
    answer(c, (workspace) => unnameCheckpoint(workspace, c.req.param('name'))),
  )

  const post = <Schema extends z.ZodType>(
    path: string,
    schema: Schema,
    verb: (workspace: Workspace, caller: Caller, body: z.output<Schema>) => unknown,
  ): unknown =>
    routes.post(`/:id/${path}`, async (c) => {
      const body = await bodyOf(c.req, schema)
      return answer(c, (workspace, caller) => verb(workspace, caller, body))
    })
  // Looking is a POST where it takes paths, which a URL cannot always carry.
  post('log', schemas.log, (workspace, _, query) => listSteps(workspace, query))
  post('checkpoints', schemas.checkpoint, (workspace, caller, { name }) => nameCheckpoint(workspace, caller, name))
  post('undo', schemas.undo, (workspace, caller, { step }) => undo(workspace, caller, step))
  post('restore', schemas.restore, (workspace, caller, { checkpoint, paths = [] }) =>
    restore(workspace, caller, checkpoint, paths),
  )
  post('discard', schemas.discard, (workspace, caller, { paths = [] }) => discard(workspace, caller, paths))
  post('sync', schemas.sync, (workspace, caller, { markers = false }) => sync(workspace, caller, markers))
  post('apply', schemas.apply, apply)
  post('commit', schemas.commit, commit)
  post('forwards', schemas.forward, ({ forwards }, _, { port, hostPort = port }) => forwards.add(port, hostPort))
  routes.get('/:id/forwards', (c) => answer(c, ({ forwards }) => forwards.list()))
  routes.delete('/:id/forwards/:port', (c) =>
    answer(c, ({ forwards }) => forwards.remove(({ port }) => port === Number(c.req.param('port')))),
  )
  post('stop', schemas.stop, (workspace, _, { force }) => stop(workspace, force))
  routes.post('/:id/diff', async (c) => {
    const { format, ...query } = await bodyOf(c.req, schemas.diff)
    if (format !== 'patch')
      return answer(c, (workspace) => (format === 'files' ? filePairs : changesIn)(workspace, query))
    const made = await inTurn(c, (workspace) => patch(workspace, query))
    return bytes(c, made.bytes, { 'pawl-omitted': String(made.omitted) })
  })
  return routes
}
