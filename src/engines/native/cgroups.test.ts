import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { limitFiles, placeFor } from './cgroups.ts'

function hierarchy(passed) {
  const root = mkdtempSync(join(tmpdir(), 'pawl-cgroups-'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  for (const [path, controllers] of Object.entries(passed)) {
    mkdirSync(join(root, path), { recursive: true })
    writeFileSync(join(root, path, 'cgroup.subtree_control'), `${controllers}\n`)
  }
  return root
}

test('in version 2 a group goes below the nearest one that passes its controller on', () => {
  const root = hierarchy({ '': 'cpuset', user: 'cpu memory', 'user/app': 'memory', 'user/app/own': '' })
  const place = (controller, own) =>
    placeFor(controller, `30 1 0:26 / ${root} rw shared:4 - cgroup2 cgroup2 rw\n`, `0::${own}\n`)
  expect(place('memory', '/user/app/own')).toEqual({ parent: `${root}/user/app`, version: 2 })
  expect(place('cpu', '/user/app/own')).toEqual({ parent: `${root}/user`, version: 2 })
  expect(place('cpu', '/')).toBeUndefined()
  expect(limitFiles('cpu', 2, 1.5)).toEqual([['cpu.max', '150000 100000']])
  expect(limitFiles('memory', 2, undefined)[0]).toEqual(['memory.max', 'max'])
})

test("in version 1 it goes below the daemon's own, also where a container sees only that", () => {
  const root = hierarchy({ '': '' })
  const mounts = `31 1 0:27 /box ${root} rw - cgroup cgroup rw,cpu,cpuacct\n`
  expect(placeFor('cpu', mounts, '4:cpuset:/\n3:cpu,cpuacct:/box\n')).toEqual({ parent: root, version: 1 })
  expect(placeFor('memory', mounts, '3:cpu,cpuacct:/box\n')).toBeUndefined()
})
