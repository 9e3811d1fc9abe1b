import { expect, test } from 'vitest'
import { inProcess, USER } from '../../test/support/in-process.ts'
import { createSessionContext } from './context.ts'
import { addTask, claimTask } from './tasks.ts'

async function start(tasks = []) {
  const pawl = inProcess({ a: '0' })
  const context = createSessionContext(pawl.registry)
  const main = await pawl.create('main')
  for (const id of tasks) await addTask(context, main, USER, { id, title: id })
  return { context, forks: [main, await pawl.fork(main, 'one'), await pawl.fork(main, 'two')] }
}

/** Has every fork ask at once to run one side effect. `winner` is the first that gets an answer. */
async function raceForEffect() {
  const { context, forks } = await start()
  const turns = forks.map(async (workspace) => {
    const client = new AbortController()
    return { workspace, client, turn: await context.ledger.take(workspace, 'deploy', client.signal, {}) }
  })
  const winner = await Promise.race(turns)
  expect(winner.turn.status).toBe('granted')
  const others = async () => (await Promise.all(turns)).filter((each) => each !== winner).map(({ turn }) => turn)
  return { ledger: context.ledger, winner, others }
}

test('of the forks that race for a side effect, one runs it and the others get its result', async () => {
  const { ledger, winner, others } = await raceForEffect()
  await ledger.report(winner.workspace, 'deploy', winner.turn.attempt, 'done', { value: '42' })
  const replay = { status: 'done', attempt: winner.turn.attempt, value: '42' }
  expect(await others()).toEqual([replay, replay])
})

test('if the fork that runs a side effect leaves without a report, no other fork may run it', async () => {
  const { winner, others } = await raceForEffect()
  winner.client.abort()
  expect((await others()).map(({ status }) => status)).toEqual(['unsettled', 'unsettled'])
})

test('forks that race for tasks each get a different one, until none is left', async () => {
  const { context, forks } = await start(['first', 'second'])
  const claimed = await Promise.all(forks.map((workspace) => claimTask(context, workspace, USER, {})))
  expect(claimed.map((task) => task?.id).sort()).toEqual(['first', 'second', undefined])
})
