// A workspace from a Git URL sleeps in a real S3, and wakes in another worker.
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'
import { gitOverHttp, ORIGIN } from '../support/git-servers.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { sh } from '../support/sdk.ts'

const cluster = await startCluster({ workers: { idleSeconds: 3 } })
afterAll(() => cluster.stop())
const pawl = await connect({ url: cluster.gateways[0].url, token: cluster.token })
afterAll(() => pawl.close())

const homeOf = ({ id }) =>
  cluster
    .workers()
    .map(({ directory }) => join(directory, 'home'))
    .find((home) => existsSync(join(home, 'workspaces', String(id))))

test('a workspace from a Git URL wakes with its files and commits, takes no new snapshot, and syncs', async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const url = `http://localhost:${await gitOverHttp(box)}/open/app.git`
  const workspace = await pawl.workspaces.create({ name: 'job', git: { url } })
  const look = 'git log --format=%H; git status -s; cksum large numbers'
  const before = await sh(
    workspace,
    `head -c 5M /dev/urandom > large; git -c user.name=A -c user.email=a@example.invalid commit -qm own --allow-empty; ${look}`,
  )
  const first = homeOf(workspace)
  await until(() => !existsSync(first))

  expect(await sh(workspace, look)).toBe(before)
  expect(readdirSync(join(homeOf(workspace), 'layers'))).toEqual(['1'])
  box.host('echo theirs > added; git add .; git commit -qm added; git push -q origin main')
  await workspace.sync()
  expect(await sh(workspace, 'cat added')).toBe('theirs\n')
})
