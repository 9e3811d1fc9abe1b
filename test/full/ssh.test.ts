// A workspace's SSH endpoint, with real OpenSSH, rsync and Vim.
import { existsSync, lstatSync, writeFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { DENIED, describe, FINGERPRINT, Playground, REPOSITORY, USER_ONLY } from '../support/playground.ts'
import { served } from '../support/sdk.ts'
import { serve } from '../support/servers.ts'
import { ask, installSsh, sftp, shouting } from '../support/ssh.ts'

const changing = (box) => box.json('log').filter(({ changes }) => changes.length > 0)

test('a command gets its streams, status and variables, obeys the rules, and is a step by the person', () => {
  const box = new Playground(`${REPOSITORY}; echo TOKEN=hush > .env`, () => ({ MY_API_TOKEN: 'hush-0123456789' }))
  const host = installSsh(box)
  const script = `pwd; echo "$GREETING,$MY_API_TOKEN"; cat > app/typed; echo oops >&2; exit 7`
  const result = box.exec('ssh', ['-o', 'SetEnv=GREETING=hello', host, script], { input: 'text\n' })
  expect(result).toMatchObject({ status: 7, stderr: expect.stringContaining('oops\n') })
  expect(result.stdout).toContain(`${box.home}\nhello,`)
  expect(result.stdout).not.toContain('hush')
  expect(changing(box)).toMatchObject([{ kind: 'run', actor: userInfo().username, trigger: 'ssh', exitCode: 7 }])
  expect(box.pending()).toEqual(['added typed'])
  expect(existsSync(join(box.project, 'typed'))).toBe(false)

  const denied = box.exec('ssh', [host, 'cat app/.env'])
  expect(denied.stdout).not.toContain('hush')
  expect(denied.stderr).toMatch(/pawl: denied: read \.env\nhint: allow it with `pawl rule allow/)
  expect(sftp(box, host, `get app/.env ${box.root}/stolen`).stderr).toContain(DENIED)

  // More than SSH's window on each stream, to a reader that falls behind.
  const sums = box.host(`ssh ${host} 'seq 900000; seq 900000 >&2; seq 900000 & seq 900000 >&2; wait' 2>&1 > ../out |
    { sleep 0.5; cksum; }; cksum < ../out; { seq 900000; seq 900000; } | cksum; seq 900000 | ssh ${host} 'cat; seq 900000' | cksum`)
  expect(new Set(sums.trim().split('\n')).size).toBe(1)
})

test('a terminal has its size and its signals, each pause in the work is a step, and a lost client hangs up', async () => {
  const box = new Playground(REPOSITORY, () => ({ TERM: 'vt100', SHELL: '/bin/bash' }))
  const host = installSsh(box)
  const { child, until } = box.start('ssh', ['-tt', host])
  child.stdin.write('echo "$TERM $(stty size) $PWD."; echo one > first\n')
  await until(`vt100 24 80 ${box.project}.`)
  await expect.poll(() => changing(box).filter(({ kind }) => kind === 'activity')).toMatchObject([{ trigger: 'ssh' }])
  child.stdin.write("sh -c 'echo sleep$((1+1)); exec sleep 600'\n")
  await until('sleep2')
  child.stdin.write("\x03setsid sh -c 'echo kept$((1+1)); exec sleep 700' & sleep 800\n")
  await until('kept2')
  child.kill('SIGKILL')
  await expect.poll(() => box.json('ps').map(({ command }) => command.join(' '))).toEqual(['sleep 700'])
})

test('sftp, scp, rsync and Vim save into the workspace, and leave the host as it was', () => {
  const box = new Playground(`${REPOSITORY}
    mkdir -p ../../tree/deep; cd ../../tree; head -c 3000000 /dev/urandom > deep/big; echo odd > "$(printf 'caf\\351 x')"
    echo '#!/bin/sh' > run; chmod 750 run; touch -d 2020-02-02 run`)
  const host = installSsh(box)
  const before = box.host(FINGERPRINT)
  const { status, stdout, stderr } = sftp(
    box,
    host,
    `cd app\nput -pR ../../tree put\nmkdir made\nrename lib/alpha lib/beta\nln -s beta lib/link\nchmod 600 numbers
    rmdir made\nrm .gitignore\nls -l lib\nget -pR put ../../back\n`,
  )
  expect(status, stderr).toBe(0)
  expect(stdout).toMatch(/^lrwxrwxrwx .* (lib\/)?link$/m)
  expect(sftp(box, host, 'get app/absent').stderr).toContain('not found')
  box.host(`scp -qrp ../../tree ${host}:app/copied; rsync -a ../../tree/ ${host}:app/synced`)
  const expected = box.host(`cd ../../tree; ${FINGERPRINT}`)
  expect(box.host(`cd ../../back; ${FINGERPRINT}`)).toBe(expected)
  for (const name of ['put', 'copied', 'synced']) expect(box.inside(`cd ${name}; ${FINGERPRINT}`)).toBe(expected)
  expect(box.inside('date -r put/run +%F; stat -c %a numbers; cat lib/link')).toBe('2020-02-02\n600\nalpha\n')

  box.host(`vim -es -N -u NORC -i NONE -c 'e scp://${host}/app/numbers' -c '%s/^7$/seven/' -c wq`)
  expect(box.inside('sed -n 7p numbers')).toBe('seven\n')
  expect(box.host(FINGERPRINT)).toBe(before)
  expect(new Set(changing(box).map(({ trigger }) => trigger))).toEqual(new Set(['ssh']))
})

test('one connection carries several sessions and forwards, which lead only into the workspace', async () => {
  const box = new Playground()
  const host = installSsh(box)
  const hostPort = await serve(box, "server = net.createServer((socket) => socket.end('host'))")
  const hostSocket = join(box.project, 'host.sock')
  await box.start(process.execPath, ['-e', shouting(hostSocket)]).until('listening')
  const targets = {
    tcp: 'localhost:7001',
    unix: '/tmp/own.sock',
    unused: '/tmp/absent.sock',
    hostPort: `127.0.0.1:${hostPort}`,
    otherName: 'elsewhere.invalid:7001',
    hostSocket,
    api: '/run/pawl/api.sock',
  }
  const forwards = Object.entries(targets).flatMap(([name, target]) => ['-L', `${box.root}/${name}:${target}`])
  const shared = ['-S', join(box.root, 'master')]
  writeFileSync(join(box.project, 'server.cjs'), shouting(7001, '/tmp/own.sock'))
  await box.start('ssh', [...shared, '-M', ...forwards, host, `${process.execPath} app/server.cjs`]).until('listening')

  const large = 'abc'.repeat(1_500_000)
  for (const name of ['tcp', 'unix', 'unix'])
    expect(ask(box, join(box.root, name), large) === large.toUpperCase()).toBe(true)
  for (const name of Object.keys(targets).slice(2))
    expect(ask(box, join(box.root, name), 'GET /v1/daemon HTTP/1.0\r\n\r\n'), name).toBe('')
  expect(box.json('log').filter(({ command }) => command?.[0] === 'forward')).toHaveLength(1)
  expect(box.host(`ssh ${shared.join(' ')} -o ProxyCommand=false ${host} echo second`)).toBe('second\n')

  for (const reverse of [`7002:localhost:${hostPort}`, `/tmp/out.sock:${hostSocket}`]) {
    const refused = box.exec('ssh', ['-o', 'ExitOnForwardFailure=yes', '-R', reverse, host, 'true'])
    expect(refused).toMatchObject({ status: 255, stderr: expect.stringContaining('forwarding failed') })
  }
  box.ok('pause')
  expect(ask(box, join(box.root, 'tcp'), 'awake')).toBe('AWAKE')
})

test('a stopped workspace starts with its services, and a failing setup does not lock the person out', () => {
  const services = `services: { web: ${process.execPath} server.cjs }`
  const box = new Playground(`${REPOSITORY}; printf 'setup: [test ! -e broken]\\n${services}\\n' > pawl.yaml`)
  writeFileSync(join(box.project, 'server.cjs'), shouting(7001))
  box.ok('trust')
  const host = installSsh(box)
  box.host(`ssh ${host} true`)
  box.ok('daemon', 'stop')
  expect(box.host(`ssh ${host} echo awake`)).toBe('awake\n')
  expect(box.json('ps').map(({ command }) => command.at(-1))).toContain('server.cjs')

  box.host("echo 'setup: [exit 3]' > pawl.yaml")
  box.ok('trust')
  box.ok('stop')
  expect(box.exec('ssh', [host, 'echo in'])).toMatchObject({ stdout: 'in\n', stderr: expect.stringMatching(/setup/) })
})

test('--install adds one line that covers later workspaces too, and `open` hands the host to an editor', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir ~/.ssh; printf 'Host other\\n  User me' > ~/dotfile; ln -s ../dotfile ~/.ssh/config`,
    (root) => ({ PAWL_HOME: join(root, "it's 100% [data]") }),
  )
  const host = installSsh(box)
  box.ok('ssh-config', '--install')
  expect(box.host('cat ~/dotfile')).toMatch(/^Include .*\nHost other\n {2}User me$/)
  expect(lstatSync(join(box.home, '.ssh/config')).isSymbolicLink()).toBe(true)
  box.ok('run', '--new', 'Later_1', 'touch', 'later')
  const later = box.json('ssh-config', '-w', 'Later_1')
  expect(box.host(`env -u PAWL_HOME ssh ${later.host} ls app/later`)).toBe('app/later\n')
  expect(box.ok('ssh-config', '-w', 'Later_1')).toBe(later.config)
  box.ok('rm', 'Later_1', '--force')
  expect(box.exec('ssh', [later.host, 'true']).stderr).toContain('no workspace has the host name')
  expect(box.pawl('run', 'pawl', 'ssh-config').stderr).toContain(USER_ONLY)
  const upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: ssh' http://pawl/v1/workspaces/1/ssh"
  expect(box.inside(`curl -s --unix-socket /run/pawl/api.sock ${upgrade}`)).toContain('forbidden')

  expect(box.fails(1, 'open', '--editor', 'notepad')).toContain('code, cursor and zed')
  for (const name of ['code', 'cursor', 'zed'])
    writeFileSync(join(box.root, 'bin', name), `#!/bin/sh\necho ${name} "$@" >> ~/opened`, { mode: 0o755 })
  box.host('pawl open; VISUAL="zed --wait" pawl open; pawl open --editor cursor')
  const folder = `--folder-uri vscode-remote://ssh-remote+${host}${box.project}`
  expect(box.host('cat ~/opened')).toBe(`code ${folder}\nzed ssh://${host}${box.project}\ncursor ${folder}\n`)
})

test('--install moves a line that has come to lie below a host, and leaves alone what it cannot or need not change', () => {
  const box = new Playground(REPOSITORY, (root) => ({ PAWL_HOME: `${root}/home/100% \${data}` }))
  const host = installSsh(box)
  const line = box.host('cat ~/.ssh/config')
  // OpenSSH 9.9 and later would fail for every host.
  expect(line).not.toMatch(/%|\$\{/)
  const config = join(box.home, '.ssh/config')
  writeFileSync(config, `Host other\r\n  User me\r\n${line.trim()}\r\n`)
  box.ok('ssh-config', '--install')
  expect(box.host('cat ~/.ssh/config')).toBe(`${line}Host other\r\n  User me\r\n`)
  expect(box.host(`ssh ${host} echo in`)).toBe('in\n')

  writeFileSync(config, `Host *\n  include=other ${line.replace(`Include "${box.home}`, '"~')}`)
  box.host('chmod 400 ~/.ssh/config; pawl ssh-config --install')
  box.host('ln -sf ../unmounted/config ~/.ssh/config')
  expect(box.fails(1, 'ssh-config', '--install')).toContain(`add this as its first line: ${line}`)
  expect(lstatSync(config).isSymbolicLink()).toBe(true)
})

test("through `pawl serve`, the token's role, scope, disk limit and end all hold", async () => {
  const box = new Playground()
  box.ok('create', 'other')
  box.ok('run', 'true')
  const { url, token } = await served(box, '--disk', '4MiB')
  const client = new Playground('', () => ({ PAWL_URL: url }))
  const installWith = (...options) => {
    client.env.PAWL_TOKEN = token(...options)
    const host = installSsh(client, '--project', box.project)
    delete client.env.PAWL_TOKEN
    return host
  }
  expect(client.exec('ssh', [installWith('--role', 'viewer'), 'true']).stderr).toContain('needs the role agent')
  const host = installWith('--role', 'agent', '--name', 'ada', '-w', 'default')
  expect(client.host('cat "$PAWL_HOME"/ssh/*.conf ~/.ssh/config')).not.toContain(
    client.host('cat "$PAWL_HOME"/ssh/*.token'),
  )
  expect(client.host('stat -c %a "$PAWL_HOME"/ssh/*.token')).toBe('600\n')
  expect(sftp(client, host, `put ${client.home}/.gitconfig app/saved`).status).toBe(0)
  expect(changing(box)).toMatchObject([{ actor: 'ada#2', trigger: 'ssh' }])
  const other = box.json('ssh-config', '-w', 'other').host.replace(/[^.]*$/, host.split('.').at(-1))
  expect(client.exec('ssh', [other, 'true']).stderr).toContain('no workspace has the host name')

  const shared = ['-S', join(client.root, 'master'), host]
  const master = client.start('ssh', ['-M', ...shared, 'echo up; cat'])
  await master.until('up')
  client.exec('ssh', [...shared, 'head -c 6000000 /dev/urandom > app/big'])
  expect(client.exec('ssh', [...shared, 'true'])).toMatchObject({
    status: 255,
    stderr: expect.stringContaining('limit'),
  })
  box.ok('discard', 'big')

  const held = client.start('ssh', [installWith('--role', 'agent'), 'echo up; cat'])
  await held.until('up')
  box.ok('token', 'revoke', '3')
  expect((await held.ended).status).toBe(255)
})

test("as the process wrapper of Claude Code's extension, pawl holds back its work and tells it of a save over SSH", async () => {
  const { box, script, requests } = await withAgent('claude')
  const host = installSsh(box)
  const program = join(
    box.home,
    '.vscode/extensions/anthropic.claude-code-2.1.0-linux-x64/resources/native-binary/claude',
  )
  box.host(
    `mkdir -p "$(dirname ${program})"; real=$(realpath "$(command -v claude)"); ln "$real" ${program} || cp "$real" ${program}`,
  )
  box.env.CLAUDE_CODE_SSE_PORT = '7003'
  const waiting = 'touch /dev/shm/waiting; until [ -e /dev/shm/go ]; do sleep 0.05; done'
  script({ PLAY: [{ shell: `echo "port=$CLAUDE_CODE_SSE_PORT" > made; ${waiting}` }, { shell: 'true' }] })
  const formats = ['--output-format', 'stream-json', '--input-format', 'stream-json', '--verbose']
  const { child, until, ended } = box.start(box.bin, [program, ...formats, '--permission-prompt-tool', 'stdio'])
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`)
  createInterface(child.stdout).on('line', (line) => {
    const { type, request_id, request } = JSON.parse(line)
    const response = { subtype: 'success', request_id, response: { behavior: 'allow', updatedInput: request?.input } }
    if (type === 'control_request') send({ type: 'control_response', response })
  })
  send({ type: 'user', message: { role: 'user', content: 'PLAY' } })
  await until('"control_request"')
  await expect.poll(() => box.exec('ssh', [host, 'test -e /dev/shm/waiting']).status).toBe(0)

  // One save comes over a connection that stays open, as an editor's does.
  const editor = box.start('sftp', ['-b', '-', host])
  editor.child.stdin.write('put numbers app/lib/alpha\npwd\n')
  await editor.until('Remote working directory')
  // Another comes from a server whose own session has ended.
  const server = 'read order < /dev/shm/orders; echo late > app/lib/beta; touch /dev/shm/go'
  box.host(`ssh ${host} 'mkfifo /dev/shm/orders; (${server}) > /dev/null 2>&1 &'; ssh ${host} 'echo > /dev/shm/orders'`)
  await until('The script has ended.')
  child.stdin.end()
  expect(await ended).toMatchObject({ status: 0, stderr: '' })
  for (const name of ['alpha', 'beta'])
    expect(requests().at(-1).split(`the user saved over SSH, which changed lib/${name}`)).toHaveLength(2)
  expect(box.pending()).toEqual(expect.arrayContaining(['added made', 'modified lib/alpha']))
  expect(box.inside('cat made')).toBe('port=\n')
  expect(existsSync(join(box.project, 'made'))).toBe(false)
})

test("an editor's server makes steps of what it saves, and none of its own files", async () => {
  const box = new Playground()
  const host = installSsh(box)
  const { child, until, ended } = box.start('ssh', ['-T', host, 'sh'])
  for (const name of ['.vscode-server', '.cursor-server', '.zed_server']) {
    child.stdin.write(`mkdir ${name}; cp /bin/echo ${name}; ${name}/echo ran ${name} | tee ${name}/log\n`)
    await until(`ran ${name}`)
    expect(box.pending()).toEqual([])
  }
  child.stdin.write('echo saved | tee app/lib/alpha .zed_server/log\n')
  await until('saved')
  expect(box.pending()).toEqual(['modified lib/alpha'])
  // The server outlives its connection, and the next one finds it.
  child.stdin.end(`mkfifo /tmp/orders; (sh 0<> /tmp/orders > /dev/null 2>&1 &)\n`)
  await ended
  box.ok(
    'run',
    'sh',
    '-c',
    'echo "echo more > .zed_server/log" > /tmp/orders; until grep -q more ~/.zed_server/log; do :; done',
  )
  expect(box.kinds()).toEqual(['run', 'activity', 'run'])
  expect(describe(box.json('log')[1].changes)).toEqual(['modified lib/alpha'])

  // Most verbs would store a save by themselves. Following the log does not.
  const follower = box.start(box.bin, ['log', '--follow'])
  await follower.until('step 3')
  const editor = box.start('ssh', [host, 'cat > /tmp/orders'])
  for (const name of ['lib/beta', 'numbers']) {
    editor.child.stdin.write(`echo saved > app/${name}\n`)
    await follower.until(`activity  (${userInfo().username} over SSH)\n  modified  ${name}\n`)
  }
  box.ok('undo')
  expect(box.pending()).toEqual(['modified lib/alpha', 'modified lib/beta'])
})
