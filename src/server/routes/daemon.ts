import { forbidden, reaches, SignIn, serveApi, streamTo, untilAborted } from '../../api/index.ts'
import { checkVmEngine, doctor } from '../../engines/index.ts'
import { moveArtifacts } from '../../exec/index.ts'
import { collect, fsck, relink, repair } from '../../maintenance/index.ts'
import { toBytes } from '../../model/paths.ts'
import { isAtLeast } from '../../model/roles.ts'
import { activities } from '../../store/index.ts'
import type { About, Listener, Watcher } from '../../workspace/index.ts'
import { route } from '../route.ts'

export const daemonRoutes = [
  route({
    at: 'POST /daemon/stop',
    summary: 'Stop the daemon and every workspace. Virtual machines hibernate',
    needs: 'host',
    handle: ({ daemon }) => daemon.stop(),
  }),
  route({
    at: 'GET /activity',
    summary: 'Long work that is under way for requests with the same Pawl-Client-Id header as this one',
    needs: 'viewer',
    handle: activities,
  }),
  route({
    at: 'GET /events',
    summary: 'What happens in the workspaces, from now or after the event in `after` or Last-Event-ID',
    needs: 'viewer',
    async handle({ registry: { eventBus, questions }, identity, input, request, response, gone }) {
      if (input.attend && !isAtLeast(identity.role, 'reviewer')) throw forbidden(identity, 'reviewer')
      const events = eventBus.of(identity.tenant)
      const send = streamTo(response, 'events')
      const sees = (about: About): boolean => reaches(identity, about) && (input.workspace ?? about.id) === about.id
      const tell: Listener = (event, about) => sees(about) && send(event, event.id)
      const after = request.headers['last-event-id']?.toString() ?? input.after
      const missed = after === undefined ? [] : events.after(after)
      const id = (missed && after) ?? events.lastId
      send({ type: 'ready', id }, id)
      if (!missed) send({ type: 'gap', id }, id)
      for (const [event, about] of missed ?? []) tell(event, about)
      const changed: Watcher['changed'] = (waiting) =>
        send({ type: 'waiting', id: events.lastId, waiting }, events.lastId)
      const leave = input.attend ? questions.watch({ sees, changed }) : undefined
      await untilAborted(gone).finally(events.listen(tell)).finally(leave)
    },
  }),
  route({
    at: 'POST /serve',
    summary: 'Serve the API on TCP for as long as this request lasts',
    needs: 'owner',
    async handle({ registry, accounts, input, daemon, tokens, response, gone }) {
      const signIn = input.oidc && new SignIn(input.oidc, accounts, tokens)
      const { url, close } = await serveApi({ ...input, signIn }, daemon.admit)
      const takeBack = input.lent === undefined ? undefined : tokens.markTemporary(input.lent)
      const dropLimits = registry.limits.useWhileServing(input)
      const send = streamTo(response, 'lines')
      send({ url })
      // Tokens must go on working while the provider is down, so that is only reported.
      signIn?.provider.discover().catch(({ message }: Error) => gone.aborted || send({ url, warning: message }))
      await untilAborted(gone).finally(close).finally(dropLimits).finally(takeBack)
    },
  }),
  route({
    at: 'GET /doctor',
    summary: 'Check the machine',
    needs: 'host',
    async handle({ registry }) {
      const directories = registry.projects.all().reduce((sum, project) => sum + project.directories, 0)
      return [...(await doctor(registry.store, directories)), checkVmEngine()]
    },
  }),
  route({
    at: 'POST /gc',
    summary: 'Expire checkpoints and give space back',
    needs: 'host',
    handle: ({ registry, input }) => collect(registry, { thorough: true, freeRemoved: input.removed }),
  }),
  route({
    at: 'POST /fsck',
    summary: 'Check the store and the logs, and repair the store',
    needs: 'host',
    handle: ({ registry, input }) => (input.repair ? repair(registry) : fsck(registry)),
  }),
  route({
    at: 'POST /relink',
    summary: 'Bring the workspaces of a project that was moved along',
    needs: 'host',
    async handle({ registry, input }) {
      const moved = await relink(registry, input.project, input.from)
      moveArtifacts(registry.store, toBytes(moved.from), toBytes(moved.to))
      return moved
    },
  }),
]
