// Events, questions and schedules across homes and gateways.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { afterAll, expect, test } from 'vitest'
import { clientsOf } from '../support/cluster/clients.ts'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'

const cluster = await startCluster({ gateways: 2, workers: { idleSeconds: 2, leaseSeconds: 8, spares: 2 } })
const clients = clientsOf(cluster)
const operators = await Promise.all([clients.as(cluster.token, 0), clients.as(cluster.token, 1)])
const site = createServer((_, response) => response.end('reached'))
await once(site.listen(0, '127.0.0.1'), 'listening')
const host = `localhost:${site.address().port}`
const VISIT = `curl -sS http://${host}/`

afterAll(async () => {
  site.close()
  await clients.close()
  await cluster.stop()
})

async function nextWhere(stream, isWanted, seen = []) {
  for (;;) {
    const { value } = await stream.next()
    seen.push(value)
    if (isWanted(value)) return value
  }
}

async function asking(name) {
  const workspace = await operators[0].workspaces.create({ name })
  await operators[0].rules.set({ host, rule: 'ask' }, { workspace: name })
  return workspace
}

test("one gateway tells of all of a tenant's homes and of no other's, and the next goes on from any event", async () => {
  const [{ through }, other] = [await clients.tenant('acme'), await clients.tenant('other')]
  const [leaving, seen] = [new AbortController(), []]
  const events = through[1].events({ signal: leaving.signal })
  const { value: ready } = await events.next()
  await other.through[0].workspaces.create({ name: 'theirs' })
  const [one, two] = [
    await through[0].workspaces.create({ name: 'one' }),
    await through[0].workspaces.create({ name: 'two' }),
  ]
  await one.exec('exit 3')
  expect(await nextWhere(events, ({ type }) => type === 'step-ended', seen)).toMatchObject({
    exitCode: 3,
    workspace: { id: one.id },
  })
  await two.remove()
  await nextWhere(events, ({ type }) => type === 'removed', seen)
  expect((await through[1].workspaces.list()).map(({ name }) => name)).toEqual(['one'])
  expect(new Set(seen.map((event) => event.workspace?.name))).toEqual(new Set(['one', 'two']))

  const again = []
  await nextWhere(
    through[0].events({ after: ready.id, signal: leaving.signal }),
    ({ type }) => type === 'removed',
    again,
  )
  expect(again).toEqual([ready, ...seen])
  const foreign = other.through[0].events({ after: ready.id, signal: leaving.signal })
  expect([(await foreign.next()).value.type, (await foreign.next()).value.type]).toEqual(['ready', 'gap'])

  await cluster.postgres.stop()
  await expect(through[0].events().next()).rejects.toMatchObject({ code: 'unavailable' })
  await cluster.postgres.start()
  await until(() => one.exec('exit 4').catch(() => false))
  await nextWhere(events, ({ exitCode }) => exitCode === 4)
  await one.exec('sleep 600 >/dev/null 2>&1 &')
  await clients.killWorkerOf(one)
  await nextWhere(events, ({ type }) => type === 'gap')
  leaving.abort()
})

test('questions of two homes wait for a watcher on one gateway, are answered on the other, and end when it leaves', async () => {
  const [first, second] = [await asking('first'), await asking('second')]
  const leaving = new AbortController()
  const lists = operators[1].questions.watch({ signal: leaving.signal })
  expect((await lists.next()).value).toEqual([])
  const [allowed, denied] = [first.exec(VISIT), second.exec(VISIT)]
  const waiting = await nextWhere(lists, (list) => list.length === 2)
  const [ours, theirs] = ['first', 'second'].map((name) => waiting.find((each) => each.workspace === name))
  expect(ours.id).not.toBe(theirs.id)
  const stranger = (await clients.tenant('stranger')).through[0]
  expect(await stranger.questions.list()).toEqual([])
  await expect(stranger.questions.answer(ours.id, 'once')).rejects.toMatchObject({ code: 'not-found' })
  await operators[0].questions.answer(ours.id, 'once')
  expect((await allowed).stdout).toBe('reached')
  expect(await nextWhere(lists, (list) => list.length === 1)).toMatchObject([{ id: theirs.id }])
  leaving.abort()
  expect((await denied).stdout).not.toBe('reached')
  expect(await operators[1].questions.list()).toMatchObject([{ id: theirs.id, state: 'missed' }])

  const home = await clients.asleep(second)
  expect(await operators[0].questions.list({ workspace: 'second' })).toHaveLength(1)
  expect(await clients.homeOf(second)).toEqual(home)
  await operators[1].questions.answer(theirs.id, 'once')
  expect(await operators[0].questions.list()).toEqual([])
  expect((await second.exec(VISIT)).stdout).toBe('reached')
})

test('a schedule wakes its home, and no time fires twice although its worker is killed', async () => {
  const { through } = await clients.tenant('timed')
  const workspace = await through[0].workspaces.create({ name: 'timed' })
  const [leaving, starts] = [new AbortController(), []]
  const events = through[1].events({ signal: leaving.signal })
  await events.next()
  const fired = async () =>
    starts.push(await nextWhere(events, ({ type, kind }) => type === 'step-started' && kind === 'run'))
  const { id } = await workspace.triggers.add(['true'], { cron: '*/15 * * * * *' })
  await fired()
  const { epoch } = await clients.asleep(workspace)
  await fired()
  expect((await clients.homeOf(workspace)).epoch).toBeGreaterThan(epoch)
  await clients.killWorkerOf(workspace)
  await fired()
  await workspace.triggers.remove(id)
  leaving.abort()
  const periods = starts.map(({ at }) => Math.floor(Date.parse(at) / 15_000))
  expect(new Set(periods).size).toBe(3)
})
