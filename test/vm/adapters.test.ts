import { join } from 'node:path'
import { Annotation, StateGraph } from '@langchain/langgraph'
import { Sandbox } from 'e2b'
import { expect, test } from 'vitest'
import { PawlSaver } from '../../dist/langgraph.js'
import { COUNTER, out, servingE2b } from '../support/e2b.ts'
import { connected, shows } from '../support/sdk.ts'
import { vmPlayground } from '../support/vm.ts'

test("E2B's forks, snapshots and pauses keep a guest's processes", async () => {
  const box = vmPlayground()
  const [{ name: image }] = box.json('image', 'ls')
  const { greet } = await servingE2b(box, '--engine', 'vm')
  const patient = { requestTimeoutMs: 200_000 }
  const sandbox = await Sandbox.create(image, patient)
  const hit = (of) => greet(of.getHost(3000))
  const { pid } = await sandbox.commands.run(COUNTER, { background: true, timeoutMs: 0 })
  expect(await hit(sandbox)).toBe('hit 1')
  expect(await out(sandbox, 'echo $(id -u; whoami) $USER $HOME ~user; echo kept > /etc/own')).toBe(
    '0 user user /home/user /home/user\n',
  )
  expect(await sandbox.files.getInfo('/etc/own')).toMatchObject({ owner: 'user', group: 'user' })

  const [fork] = await sandbox.fork()
  expect([await hit(fork), await hit(fork), await hit(sandbox)]).toEqual(['hit 2', 'hit 3', 'hit 2'])
  expect([await fork.commands.kill(pid), await fork.kill()]).toEqual([true, true])
  for (const count of [3, 4, 5]) {
    await sandbox.pause()
    expect(box.supervisors()).toEqual([])
    expect(await hit(await sandbox.connect())).toBe(`hit ${count}`)
  }
  const { snapshotId } = await sandbox.createSnapshot()
  await sandbox.kill()
  box.ok('gc')
  expect(box.supervisors()).toEqual([])
  const copy = await Sandbox.create(snapshotId, patient)
  expect([await hit(copy), await copy.files.read('/etc/own')]).toEqual(['hit 6', 'kept\n'])
  box.ok('fsck')
})

test("going back in a graph brings back a guest's processes", async () => {
  const box = vmPlayground()
  const workspace = await (await connected(box)).workspaces.create({ project: box.project })
  const shell = await workspace.terminals.open('shell', ['sh'])
  const add =
    (name) =>
    async ({ by }) => {
      await shell.send(`x=$((x + ${by})); echo ${name}-${by}-$x`)
      await shows(shell, new RegExp(`${name}-${by}-\\d`))
    }
  const graph = new StateGraph(Annotation.Root({ by: Annotation() }))
    .addSequence({ a: add('a'), b: add('b') })
    .addEdge('__start__', 'a')
    .compile({ checkpointer: new PawlSaver({ directory: join(box.root, 'graphs'), workspace }) })
  const thread = { configurable: { thread_id: 't' } }
  await graph.invoke({ by: 1 }, thread)
  for await (const { next, config } of graph.getStateHistory(thread))
    if (next[0] === 'b') await graph.invoke(null, await graph.updateState(config, { by: 10 }))
  await shows(shell, /b-10-11/)
})
