import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, sh } from '../support/sdk.ts'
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
      opened: 'stale numbers',
      listed: 'stale lib',
      absent: 'stale config.local',
      statted: 'stale lib/beta',
      linked: 'stale link/alpha',
      ran: 'stale tool',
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

test('a check that passed on a version which came and went while it ran is stale', async () => {
  const box = new Playground()
  const script =
    'echo ready; until grep fixed lib/alpha; do sleep 0.05; done; until [ -e /dev/shm/go ]; do sleep 0.05; done'
  const running = box.start(box.bin, ['check', 'slow', '--', 'sh', '-c', `ls cache; ${script}`])
  await running.until('ready')
  box.inside('echo fixed > lib/alpha; touch cache/extra')
  await running.until('fixed')
  box.inside('echo alpha > lib/alpha; rm cache/extra; touch /dev/shm/go')
  expect((await running.ended).status).toBe(0)
  expect(standing(box).slow).toBe('stale lib/alpha cache')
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

test("a check depends on its variables, apart from the terminal's and from the values of secrets", () => {
  const box = new Playground(REPOSITORY, () => ({ MODE: 'fast', API_TOKEN: 'first-9f8e7d6c', TERM: 'xterm' }))
  check(box, 'outside', 'cat numbers')
  box.inside('pawl check inside -- cat numbers; EXTRA=1 pawl check chosen -- cat numbers')
  Object.assign(box.env, { API_TOKEN: 'second-1a2b3c4d', TERM: 'dumb', TMUX: '/tmp/t', VSCODE_PID: '7', SHLVL: '3' })
  expect(standing(box)).toEqual({ outside: 'fresh', inside: 'fresh', chosen: 'stale $EXTRA' })
  expect(box.inside('EXTRA=1 pawl check --list | grep -c fresh')).toBe('1\n')
  delete box.env.MODE
  expect(standing(box)).toMatchObject({ outside: 'stale $MODE', inside: 'stale $MODE' })
  expect(box.fails(1, 'apply', '--require', 'outside')).toContain('$MODE changed')
})

test('another PATH makes a check stale only if it leads to another program', () => {
  const box = new Playground(`${REPOSITORY}; mkdir -p ~/one/bin ~/two/bin ~/empty/bin; ln -s one ~/alias
    echo true | tee ~/one/bin/tool > ~/two/bin/tool; chmod +x ~/*/bin/tool`)
  const usual = box.env.PATH
  const along = (...names) => {
    box.env.PATH = [...names.map((name) => `${box.home}/${name}/bin`), usual].join(':')
    return standing(box).tool
  }
  along('one')
  check(box, 'tool', 'tool')
  expect([along('empty', 'alias', 'two'), along('two', 'one'), along()]).toEqual([
    'fresh',
    'stale $PATH',
    'stale $PATH',
  ])
})

test('a declared check runs with the variables of whoever started the session, however deep it is called', () => {
  const box = new Playground(`${REPOSITORY}; echo 'checks: { unit: printenv MODE }' > pawl.yaml`, () => ({
    MODE: 'full',
  }))
  const script = 'MODE=quick pawl check unit; MODE=quick pawl run -q -- pawl check unit; MODE=quick pawl check --list'
  expect(box.inside(script, '--unattended')).toMatch(/^full\nfull\n[\s\S]*unit +fresh/)
  expect(standing(box)).toEqual({ unit: 'fresh' })
})

test('a variable that a program gives a command is an input of the checks that the command runs', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'checks: { unit: printenv SKIP_SLOW }' > pawl.yaml`)
  const workspace = await (await connected(box)).workspaces.create({ project: box.project, name: 'w' })
  await sh(workspace, 'pawl check unit; pawl check --list | grep fresh', { env: { SKIP_SLOW: '1' } })
  expect(await workspace.exec(['pawl', 'check', '--list']).then(({ stdout }) => stdout)).toMatch(
    /unit +stale.*\$SKIP_SLOW/,
  )
})

test('a listing outside the project is an input, but not that of a cache which the check fills itself', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/plugins`).showing('~/plugins')
  check(box, 'plugins', 'ls ~/plugins')
  check(box, 'cached', 'mkdir -p ~/.cache/t; ls ~/.cache/t; touch ~/.cache/t/1')
  box.inside('touch ~/plugins/inside ~/.cache/t/2')
  expect(standing(box)).toEqual({ plugins: `stale ${box.home}/plugins`, cached: 'fresh' })
  box.ok('undo')
  expect(standing(box).plugins).toBe('fresh')
  box.host('touch ~/plugins/outside')
  expect(standing(box).plugins).toBe(`stale ${box.home}/plugins`)
})

const ADDRESSES = {
  'a port': ['4703', 'localhost:4703'],
  'a Unix socket': ["'cache/socket'", '--unix-socket cache/socket http://server'],
  'an abstract socket': [
    "'\\0name'.padEnd(108, 'x')",
    `--abstract-unix-socket ${'name'.padEnd(107, 'x')} http://server`,
  ],
}

test.each(Object.keys(ADDRESSES))('what a server behind %s has read is an input of the check that asks it', (kind) => {
  const [address, target] = ADDRESSES[kind]
  const box = new Playground(`${REPOSITORY}; cat > server.js <<'END'
const fs = require('fs'), first = fs.readFileSync('lib/alpha')
require('http').createServer((_, reply) => {
  fs.appendFileSync('cache/log', 'asked')
  reply.end(first + fs.readFileSync('lib/beta'))
}).listen(${address})
END`)
  box.ok('run', '--detach', 'node', 'server.js')
  box.inside(`until curl -s ${target}; do sleep 0.1; done`)
  check(box, 'e2e', `curl -s ${target}`)
  box.inside(`curl -s ${target}; echo 31 >> numbers`)
  expect(box.json('check', '--list')).toMatchObject([{ status: 'fresh', external: true }])
  box.inside('echo broken | tee -a lib/alpha lib/beta')
  expect(standing(box).e2e).toBe('stale lib/alpha lib/beta')
  // The server reads one file for each request, and the other only at its start.
  expect(box.pawl('check', 'e2e').stderr).toContain('has only read an earlier version of lib/alpha\n')
  expect(standing(box).e2e).toBe('stale lib/alpha')
})

test('the order of a read and a write within one step decides whether a server is out of date, also behind another', () => {
  const box = new Playground()
  const back = `let kept = ''; http.createServer((asked, reply) => reply.end(kept = asked.url == '/load' ? fs.readFileSync('lib/alpha') : kept)).listen(4704)`
  const front = `http.createServer((_, reply) => http.get('http://localhost:4704', (answer) => answer.pipe(reply))).listen(4705)`
  for (const source of [back, front]) box.ok('run', '--detach', 'node', '-e', source)
  const load = 'curl -s localhost:4704/load'
  box.inside(`until ${load} && curl -s localhost:4705; do sleep 0.1; done`)
  const after = (script) => {
    box.inside(script)
    check(box, 'e2e', 'curl -s localhost:4705')
    return standing(box).e2e
  }
  expect(after(`echo one > lib/alpha; ${load}`)).toBe('fresh')
  expect(after(`${load}; echo two > lib/alpha`)).toBe('stale lib/alpha')
})
