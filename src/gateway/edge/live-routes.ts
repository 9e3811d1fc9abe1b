// Events and questions, which span homes. They are read from PostgreSQL, so only an answer wakes a home.
import { forbidden, reaches, streamTo, untilAborted } from '../../api/index.ts'
import { noSuchQuestion, type Subject } from '../../control/index.ts'
import { isAtLeast } from '../../model/roles.ts'
import type { Question } from '../../protocol/api.ts'
import { type Asker, reachOf, workspaceById, workspaceNamed } from '../directory.ts'
import { answered, homeOf, passed } from '../routes/ways.ts'
import { route } from '../services.ts'
import { eventId, positionOf } from './event-feeds.ts'

const answeredHere = [
  route({
    at: 'GET /events',
    summary: 'What happens in the workspaces, from now or after the event in `after` or Last-Event-ID',
    needs: 'viewer',
    async handle({ live, eventFeeds, attendance, identity, input: { workspace, ...input }, request, response, gone }) {
      if (input.attend && !isAtLeast(identity.role, 'reviewer')) throw forbidden(identity, 'reviewer')
      const write = streamTo(response, 'events')
      const send = <Event extends { id: string }>(event: Event): void => write(event, event.id)
      const end = await live.events.end(identity.tenant)
      const after = request.headers['last-event-id']?.toString() ?? input.after
      const resumed = after === undefined ? end : positionOf(after, end)
      const sees = (about: Subject): boolean => reaches(identity, about) && (workspace ?? about.id) === about.id
      const follower = { position: resumed ?? end, sees, send }
      const place = (): { id: string } => ({ id: eventId(follower.position) })
      const ready = (): void => {
        send({ type: 'ready', ...place() })
        if (!resumed) send({ type: 'gap', ...place() })
      }
      const changed = (waiting: Question[]): void => send({ type: 'waiting', ...place(), waiting })
      if (input.attend) await attendance.attend({ ...reachOf(identity), workspace }, { ready, changed }, gone)
      else ready()
      await untilAborted(gone).finally(eventFeeds.follow(identity.tenant, follower))
    },
  }),
  route({
    at: 'GET /questions',
    summary: 'Waiting and missed questions',
    needs: 'viewer',
    async handle(call) {
      const chosen = await idOfNamed(call, call.input.workspace)
      const open = await call.live.questions.list(reachOf(call.identity))
      return open.filter(({ about }) => (chosen ?? about.id) === about.id).map(({ question }) => question)
    },
  }),
  route({
    at: 'GET /questions/watch',
    summary: 'The waiting questions, whenever they change. Meanwhile accesses wait for answers',
    needs: 'reviewer',
    async handle(call) {
      const { attendance, identity, input, response, gone } = call
      const choice = { ...reachOf(identity), workspace: await idOfNamed(call, input.workspace) }
      const send = streamTo(response, 'lines')
      const changed = (waiting: Question[]): void => send({ waiting })
      await attendance.attend(choice, { ready: () => changed([]), changed }, gone)
      await untilAborted(gone)
    },
  }),
]

export const liveRoutes = [
  ...answeredHere.map(answered),
  passed('POST /questions/:question/answer', 'reviewer', async (call) => {
    const id = Number(call.param('question')) || 0
    const found = await call.live.questions.find(id)
    if (!found || !reaches({ ...call.identity, scope: null }, found.about)) throw noSuchQuestion(id)
    return homeOf(await workspaceById(call, found.about.id))
  }),
]

async function idOfNamed(asker: Asker, name: string | undefined): Promise<number | undefined> {
  return name === undefined ? undefined : (await workspaceNamed(asker, name)).info.id
}
