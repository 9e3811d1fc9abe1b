import { z } from 'zod'
import { checkVmEngine, doctor } from '../../engines/index.ts'
import { moveArtifacts } from '../../exec/index.ts'
import { collect, fsck, relink, repair } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { toBytes } from '../../model/paths.ts'
import { isAtLeast } from '../../model/roles.ts'
import { VERSION } from '../../model/version.ts'
import { API_VERSION, ENGINES } from '../../protocol/api.ts'
import * as shapes from '../../protocol/shapes.ts'
import { activities } from '../../store/index.ts'
import type { About, Listener, Watcher } from '../../workspace/index.ts'
import { streamTo, untilAborted } from '../answers.ts'
import { forbidden, reaches, servedBy } from '../identity.ts'
import { absolute, countInQuery, flag, flagInQuery, text, variables } from '../parse.ts'
import { route } from '../route.ts'
import { serveApi } from '../serve.ts'

export const daemonRoutes = [
  route({
    at: 'GET /daemon',
    summary: "The daemon's version",
    needs: 'viewer',
    output: shapes.daemonInfo,
    handle: () => ({ pid: process.pid, api: API_VERSION, version: VERSION }),
  }),
  route({
    at: 'POST /daemon/stop',
    summary: 'Stop the daemon and every workspace. Virtual machines hibernate',
    needs: 'host',
    output: shapes.onlyNotices,
    handle: ({ daemon }) => daemon.stop(),
  }),
  route({
    at: 'GET /activity',
    summary: 'Long work that is under way for requests with the same Pawl-Client-Id header as this one',
    needs: 'viewer',
    output: z.array(shapes.activity),
    handle: activities,
  }),
  route({
    at: 'GET /events',
    summary: 'What happens in the workspaces, from now or after the event in `after` or Last-Event-ID',
    needs: 'viewer',
    input: z.strictObject({
      workspace: countInQuery.optional(),
      after: text.optional(),
      attend: flagInQuery.describe(
        'For a reviewer: accesses wait for answers meanwhile, and `waiting` events list the questions.',
      ),
    }),
    raw: 'events',
    output: shapes.event,
    async handle({ registry: { eventBus, questions }, identity, input, request, response, gone }) {
      if (input.attend && !isAtLeast(identity.role, 'reviewer')) throw forbidden(identity, 'reviewer')
      const send = streamTo(response, 'events')
      const sees = (about: About): boolean => reaches(identity, about) && (input.workspace ?? about.id) === about.id
      const tell: Listener = (event, about) => sees(about) && send(event, event.id)
      const after = request.headers['last-event-id']?.toString() ?? input.after
      const missed = after === undefined ? [] : eventBus.after(after)
      const id = (missed && after) ?? eventBus.lastId
      send({ type: 'ready', id }, id)
      if (!missed) send({ type: 'gap', id }, id)
      for (const [event, about] of missed ?? []) tell(event, about)
      const changed: Watcher['changed'] = (waiting) =>
        send({ type: 'waiting', id: eventBus.lastId, waiting }, eventBus.lastId)
      const leave = input.attend ? questions.watch({ sees, changed }) : undefined
      await untilAborted(gone).finally(eventBus.listen(tell)).finally(leave)
    },
  }),
  route({
    at: 'POST /serve',
    summary: 'Serve the API on TCP for as long as this request lasts',
    needs: 'owner',
    input: z.strictObject({
      listen: text,
      cert: text.optional(),
      key: text.optional(),
      env: variables,
      hosts: z.array(text).optional(),
      origins: z.array(text).optional(),
      engine: z.enum(ENGINES).optional(),
      disk: z.int().min(1).nullish().describe('The bytes of disk that a token may use. Null means no limit.'),
      requests: z
        .int()
        .min(1)
        .nullish()
        .describe('The requests that a token may make in a second. Null means no limit.'),
      ticket: z
        .object({ code: text.min(20), token: text })
        .optional()
        .describe('The code fetches the token, once.'),
      lent: z.int().optional().describe('The id of a token that ends with this request, or when the daemon stops.'),
    }),
    raw: 'lines',
    output: z.object({ url: text }),
    async handle({ input, daemon, tokens, response, gone }) {
      const { url, close } = await serveApi(input, daemon.admit)
      const takeBack = input.lent === undefined ? undefined : tokens.markTemporary(input.lent)
      streamTo(response, 'lines')({ url })
      await untilAborted(gone).finally(close).finally(takeBack)
    },
  }),
  route({
    at: 'POST /ticket',
    summary: 'Exchange the code with which `pawl ui` opened a browser for its token',
    needs: 'nothing',
    input: z.strictObject({ code: text }),
    output: shapes.redeemedTicket,
    handle({ request, input }) {
      const token = servedBy(request)?.redeem(input.code)
      if (token) return { token }
      throw new PawlError('unauthorized', 'this link was used already', {
        hint: prose`open the one that ${cli`ui`} printed`,
      })
    },
  }),
  route({
    at: 'GET /identity',
    summary: 'Who the caller is',
    needs: 'viewer',
    output: shapes.identityInfo,
    handle: ({ identity: { actor, role } }) => ({ actor, role }),
  }),
  route({
    at: 'GET /doctor',
    summary: 'Check the machine',
    needs: 'host',
    output: z.array(shapes.finding),
    async handle({ registry }) {
      const directories = registry.projects.all().reduce((sum, project) => sum + project.directories, 0)
      return [...(await doctor(registry.store, directories)), checkVmEngine()]
    },
  }),
  route({
    at: 'POST /gc',
    summary: 'Expire checkpoints and give space back',
    needs: 'host',
    input: z.strictObject({ removed: flag.describe('Also free the files of removed workspaces, for good.') }),
    output: shapes.collected,
    handle: ({ registry, input }) => collect(registry, { thorough: true, freeRemoved: input.removed }),
  }),
  route({
    at: 'POST /fsck',
    summary: 'Check the store and the logs, and repair the store',
    needs: 'host',
    input: z.strictObject({ repair: flag.describe('Mend what has a good copy anywhere, and list the rest.') }),
    output: shapes.checked,
    handle: ({ registry, input }) => (input.repair ? repair(registry) : fsck(registry)),
  }),
  route({
    at: 'POST /relink',
    summary: 'Bring the workspaces of a project that was moved along',
    needs: 'host',
    input: z.strictObject({ project: absolute, from: absolute.optional() }),
    output: shapes.relinked,
    async handle({ registry, input }) {
      const moved = await relink(registry, input.project, input.from)
      moveArtifacts(registry.store, toBytes(moved.from), toBytes(moved.to))
      return moved
    },
  }),
]
