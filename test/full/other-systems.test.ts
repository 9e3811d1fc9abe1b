// The CLI and the SDK as clients on macOS and Windows, with the platform faked.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { registrySettings } from '../support/registry.ts'
import { served } from '../support/sdk.ts'
import { installSsh } from '../support/ssh.ts'
import { inTmux } from '../support/tmux.ts'

const { files } = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'))
// So that each package is downloaded once.
const cache = mkdtempSync(join(tmpdir(), 'pawl-test-'))
afterAll(() => rmSync(cache, { recursive: true }))

/** A machine of that system, with the package installed as npm would install it there. */
function clientOn(platform, cpu) {
  const client = new Playground('', registrySettings)
  // `npm pack` would build again, while other tests use the build.
  client.host(`tar -czf ~/pawl.tgz -C '${CHECKOUT}' --transform 's,^,package/,S' package.json ${files.join(' ')}
    npm install --prefix ~ --os ${platform} --cpu ${cpu} --ignore-scripts --cache '${cache}' --prefer-offline ~/pawl.tgz
    ln -sf ~/node_modules/.bin/pawl ../../bin/pawl`)
  expect(client.host('ls ~/node_modules/@koromix')).toBe(`koffi-${platform}-${cpu}\n`)
  client.bin = join(client.root, 'bin/pawl')
  client.env.FAKE_PLATFORM = platform
  client.env.NODE_OPTIONS = `--require ${join(CHECKOUT, 'test/support/fake-platform.cjs')}`
  return client
}

async function connected(client) {
  const box = new Playground()
  box.ok('create', 'default')
  const { url, token } = await served(box)
  Object.assign(client.env, { PAWL_URL: url, PAWL_TOKEN: token('--role', 'admin', '-w', 'default') })
  return box
}

function expectRefusals(client, remedy) {
  for (const verb of [['status'], ['serve'], ['daemon', 'install']])
    expect(client.fails(1, ...verb)).toMatch(new RegExp(`needs Linux.*\nhint: .*${remedy}.*PAWL_URL`))
  const [guide] = /\S+\.md/.exec(client.pawl('doctor').stdout)
  expect(readFileSync(guide, 'utf8')).toContain(remedy)
  expect(client.host('ls -A ~')).not.toContain('.config')
}

function expectSdk(client) {
  client.host(`ln -s '${CHECKOUT}/node_modules/@langchain' '${CHECKOUT}/node_modules/deepagents' ~/node_modules`)
  const program = `import { connect } from 'pawl'
    import { PawlSandbox } from 'pawl/deepagents'
    import { PawlSaver } from 'pawl/langgraph'
    import { openState } from 'pawl/state'
    const workspace = await (await connect()).workspaces.open()
    const list = () => new PawlSandbox({ workspace }).execute('ls lib')
    const { output } = await openState().step('list', () => new PawlSaver({ workspace }).once('list', list))
    process.stdout.write(process.platform + ' ' + output)`
  expect(client.host(`node --input-type=module -e "${program}"`)).toBe(`${client.env.FAKE_PLATFORM} alpha\nbeta\n`)
}

test('a Mac works through a server, with its signals, its job control and a shared folder', async () => {
  const client = clientOn('darwin', 'arm64')
  expectRefusals(client, 'brew install lima')
  const box = await connected(client)
  expectSdk(client)
  expect(client.pawl('doctor').stdout).toMatch(/^failed +token: .*\nremedy: .*on the server's own machine/)

  const waiting = client.start(client.bin, ['run', 'sh', '-c', 'trap "exit 7" USR2; echo up; sleep 300 & wait'])
  await waiting.until('up')
  waiting.child.kill('SIGUSR2')
  expect(await waiting.ended).toMatchObject({ status: 7 })

  const terminal = await inTmux(client)
  terminal.type(`pawl run -q sh -c 'echo "up$?"; read line; echo "got $line"'`)
  await terminal.until(/up0/)
  terminal.keys('C-z')
  await terminal.until(/Stopped/)
  terminal.type('fg')
  await expect.poll(() => terminal.tmux('display', '-p', '#{pane_current_command}')).toBe('node\n')
  terminal.type('this')
  await terminal.until(/got this/)
  terminal.type('pawl run -q true & wait $!; echo "background $?"')
  await terminal.until(/background 0/)

  // Both machines have the project at one path, so a path is relative to the current directory, as it is locally.
  client.inside('echo new | tee lib/alpha numbers')
  client.host(`cd '${box.project}/lib'; pawl discard .`)
  expect(box.pending()).toEqual(['modified numbers'])

  const host = installSsh(client)
  expect(client.host(`ssh ${host} cat app/numbers`)).toBe('new\n')
})

test('Windows works through a server, with backslashes, and an OpenSSH that has no shell', async () => {
  const client = clientOn('win32', 'x64')
  expectRefusals(client, 'wsl --install')
  const box = await connected(client)
  expectSdk(client)

  expect(client.host('echo new | pawl run -q tee lib/alpha numbers')).toBe('new\n')
  expect(client.ok('diff', '--name-only', '--', '.\\lib\\alpha')).toBe('lib/alpha\n')
  client.ok('export', 'work.pawl')
  client.ok('apply', 'lib\\alpha')
  expect(box.host('cat lib/alpha')).toBe('new\n')

  const terminal = await inTmux(client)
  terminal.type(`pawl run -q sh -c 'echo "up$? é"; read line; echo "got $line"'`)
  await terminal.until(/up0 é/)
  terminal.keys('C-z')
  terminal.type('this')
  await terminal.until(/got this/)

  writeFileSync(join(client.root, 'bin/code.exe'), '#!/bin/sh\necho "$@" > ~/opened\n', { mode: 0o755 })
  const { host } = client.json('open')
  expect(client.host('cat ~/opened')).toBe(`--folder-uri vscode-remote://ssh-remote+${host}${box.project}\n`)
  installSsh(client)
  expect(client.host(`ssh ${host} cat app/numbers`)).toBe('new\n')
  // Without a shell, the quotes around the name reach pawl.
  const unquoted = `pawl ssh-proxy -- "'%h'"`
  expect(client.exec('ssh', ['-o', `ProxyCommand=${unquoted}`, host, 'echo in']).stdout).toBe('in\n')
})
