import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { serve } from '../support/servers.ts'

const standing = (box, ...flags) =>
  Object.fromEntries(
    box.json('check', '--list', ...flags).map(({ name, status, changed }) => [name, [status, ...changed].join(' ')]),
  )
const check = (box, name, script) => box.ok('check', name, '--', 'sh', '-ec', script)

test.each(['all', 'writes'])(
  'with record: %s, what a check opened, listed, ran or only looked for is an input',
  (record) => {
    const box =
      new Playground(`${REPOSITORY}; echo 'record: ${record}' > pawl.yaml; ln -s lib link; mkdir other; cp lib/alpha other
    printf '#!/bin/sh\\n' > tool; chmod +x tool`)
    check(box, 'opened', 'cat numbers')
    check(box, 'listed', 'ls lib')
    check(box, 'absent', 'test ! -e config.local')
    check(box, 'statted', 'test -s lib/beta')
    check(box, 'linked', 'cat link/alpha')
    check(box, 'ran', './tool')
    box.inside('touch numbers lib/* tool; cp numbers copy; mv copy numbers; echo more > unrelated')
    expect(new Set(Object.values(standing(box)))).toEqual(new Set(['fresh']))

    box.inside(
      'echo 31 >> numbers; touch lib/gamma config.local; echo BETA > lib/beta; ln -sfn other link; chmod -x tool',
    )
    expect(standing(box)).toEqual({
      ...{ opened: 'stale numbers', listed: 'stale lib', absent: 'stale config.local', statted: 'stale lib/beta' },
      ...{ linked: 'stale link/alpha', ran: 'stale tool' },
    })
    box.ok('undo')
    expect(new Set(Object.values(standing(box)))).toEqual(new Set(['fresh']))
    expect(box.json('show', '3').effects.map(({ op }) => op)).not.toContain('look')
  },
)

test('what a check wrote itself is no input, unless it is source that it read first', () => {
  const box = new Playground()
  check(
    box,
    'build',
    'ls . > /dev/null; mkdir out; date > out/log; cat out/log; cat cache/entry > /tmp/t; cat /tmp/t >> cache/entry',
  )
  check(box, 'format', 'sed -i s/alpha/ALPHA/ lib/alpha')
  box.inside('rm -r out /tmp/t; echo cold > cache/entry')
  expect(standing(box)).toEqual({ build: 'fresh', format: 'fresh' })
  box.inside('echo alpha > lib/alpha')
  expect(standing(box).format).toBe('stale lib/alpha')
})

test('make, which only compares times, goes stale with its sources', () => {
  const box = new Playground(`${REPOSITORY}; printf 'out: numbers\\n\\tcp numbers out\\n' > Makefile; make -s`)
  box.ok('check', 'made', '--', 'make', '-q')
  box.inside('echo 31 >> numbers')
  expect(standing(box).made).toBe('stale numbers')
})

test('a change outside the project, by the host or in the workspace, makes it stale', () => {
  const box = new Playground(`${REPOSITORY}; echo one > ~/toolrc`).showing('~/toolrc')
  check(box, 'tool', 'cat ~/toolrc')
  box.host('touch ~/toolrc')
  expect(standing(box).tool).toBe('fresh')
  box.inside('echo two > ~/toolrc')
  expect(standing(box).tool).toBe(`stale ${box.home}/toolrc`)
  box.ok('undo')
  expect(standing(box).tool).toBe('fresh')
  box.host('echo six > ~/toolrc')
  expect(standing(box).tool).toBe(`stale ${box.home}/toolrc`)
})

test('an input that another step changes while the check runs makes it stale', async () => {
  const box = new Playground()
  const running = box.start(box.bin, [
    'check',
    'slow',
    '--',
    'sh',
    '-c',
    'cat lib/alpha; until [ -e /dev/shm/go ]; do sleep 0.1; done',
  ])
  await running.until('alpha')
  box.inside('echo changed > lib/alpha; touch /dev/shm/go')
  await running.ended
  expect(standing(box).slow).toBe('stale lib/alpha')
})

test('--stale runs only the stale and the external ones, and a check of pawl.yaml cannot be replaced', async () => {
  const box = new Playground(`${REPOSITORY}; printf 'checks:\\n  unit: grep -q alpha lib/alpha\\n' > pawl.yaml`)
  const port = await serve(box, 'server = http.createServer((_, response) => response.end())')
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  check(box, 'online', `curl -s localhost:${port}`)
  check(box, 'steady', 'cat numbers')
  expect(box.json('check', '--stale').map(({ name, status, external }) => [name, status, external])).toEqual([
    ['online', 'fresh', true],
    ['unit', 'fresh', false],
  ])
  expect(box.fails(125, 'check', 'unit', '--', 'true')).toContain('pawl.yaml says what the check unit runs')
  expect(box.fails(125, 'check', 'nothing')).toContain('there is no check named')
  box.inside('echo broken > lib/alpha')
  expect(box.pawl('check', '--stale').status).toBe(1)
  expect(standing(box).unit).toBe('failed')
  expect(box.pawl('check', 'seven', '--', 'sh', '-c', 'exit 7').status).toBe(7)
  box.host('printf \'checks:\\n  unit: "true"\\n\' > pawl.yaml')
  expect(standing(box).unit).toBe('stale')
})

test('results go with a fork and come back with a merge, and outlast a collection and the daemon', () => {
  const box = new Playground()
  check(box, 'old', 'cat lib/alpha')
  box.ok('fork', 'side')
  box.inside('echo new > lib/beta; pawl check new -- cat lib/beta', '-w', 'side')
  box.host('echo edited > lib/alpha')
  expect(standing(box, '-w', 'side')).toEqual({ old: 'fresh', new: 'fresh' })
  box.ok('merge', 'side')
  box.ok('rm', 'side', '--force')
  box.ok('gc')
  box.ok('daemon', 'stop')
  expect(standing(box)).toEqual({ old: 'stale lib/alpha', new: 'fresh' })
  box.ok('fsck')
})

test('a check is under the same rules and in the same world as any command', () => {
  const box = new Playground(`${REPOSITORY}; echo SECRET=1 > .env`)
  const world =
    'readlink /proc/self/ns/pid /proc/self/ns/mnt /proc/self/ns/net /proc/self/ns/ipc /proc/self/ns/uts; grep -E "Cap|NoNew" /proc/self/status; cat .env || :'
  expect(check(box, 'world', world)).toBe(box.inside(world))
})

test('touching an input does not hide it, and walking through .git does not make that one', () => {
  const box = new Playground()
  check(box, 'touching', 'touch lib/alpha cache/entry; cat lib/alpha cache/entry')
  check(box, 'walking', 'find . -size +0 > /dev/null')
  box.inside('git commit -q --allow-empty -m more; git status')
  expect(standing(box)).toEqual({ touching: 'fresh', walking: 'fresh' })
  box.inside('echo other | tee lib/alpha cache/entry')
  expect(standing(box).touching).toBe('stale lib/alpha cache/entry')
})

test("a check that asks another step's server is external, and one that starts its own is not", () => {
  const box = new Playground()
  const server = (port) => `node -e "http.createServer((_, response) => response.end()).listen(${port})"`
  const ask = (port) => `until curl -s localhost:${port}; do sleep 0.1; done`
  box.inside(`${server(4701)} & ${ask(4701)}`)
  check(box, 'others', ask(4701))
  check(box, 'own', `${server(4702)} & until grep -q :125E /proc/net/tcp*; do sleep 0.1; done; ${ask(4702)}; kill $!`)
  expect(box.json('check', '--list').map(({ external }) => external)).toEqual([true, false])
})
