import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { render } from '../../model/wording.ts'
import { hierarchyOf, parentIn, whyMissing } from './cgroup-parents.ts'
import { limitFiles } from './limit-files.ts'

function hierarchy(passed) {
  const root = mkdtempSync(join(tmpdir(), 'pawl-cgroups-'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  for (const [path, controllers] of Object.entries(passed)) {
    mkdirSync(join(root, path), { recursive: true })
    for (const name of ['subtree_control', 'controllers', 'procs'])
      writeFileSync(join(root, path, `cgroup.${name}`), `${controllers}\n`)
  }
  return root
}

const unified = (root, own) =>
  hierarchyOf('cpu', 0, `30 1 0:26 / ${root} rw shared:4 - cgroup2 cgroup2 rw\n`, `0::${own}\n`)

test('in version 2 both limits go below one group that passes both controllers on, if there is one', () => {
  const root = hierarchy({ '': 'cpuset', user: 'cpu memory', 'user/app': 'memory', 'user/app/own': '', old: 'memory' })
  for (const controller of ['cpu', 'memory'])
    expect(parentIn(unified(root, '/user/app/own'), controller)).toBe(`${root}/user`)
  expect(parentIn(unified(root, '/old'), 'memory')).toBe(`${root}/old`)
  expect(parentIn(unified(root, '/old'), 'cpu')).toBeUndefined()
  expect(limitFiles('cpu', 2, 1.5)).toEqual([['cpu.max', '150000 100000']])
  expect(limitFiles('memory', 2, undefined)[0]).toEqual(['memory.max', 'max'])
})

test("in version 1 it goes below the daemon's own, also where a container sees only that", () => {
  const root = hierarchy({ '': '' })
  const mounts = `31 1 0:27 /box ${root} rw - cgroup cgroup rw,cpu,cpuacct\n`
  expect(parentIn(hierarchyOf('cpu', 0, mounts, '4:cpuset:/\n3:cpu,cpuacct:/box\n'), 'cpu')).toBe(root)
  expect(hierarchyOf('memory', 0, mounts, '3:cpu,cpuacct:/box\n')).toBeUndefined()
})

test('a controller that the kernel lacks is told apart from one that systemd withholds', () => {
  const inService = unified(hierarchy({ '': 'cpu' }), '/user@1000.service/app.slice/pawl-7.scope')
  expect(whyMissing(['cpu'], inService).hint).toContain('Delegate=cpu memory')
  expect(render(whyMissing(['memory'], inService).hint, 'terminal')).toBe(
    'boot it with `cgroup_enable=memory`, or use a virtual machine, with `pawl create NAME --engine vm`',
  )
})
