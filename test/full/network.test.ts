// Every server here is the test's own: on the loopback, or in a network namespace with no way out.
import { userInfo } from 'node:os'
import { expect, test } from 'vitest'
import { DENIED, isRoot, Playground, REPOSITORY } from '../support/playground.ts'
import { certify, ownNetwork, serve } from '../support/servers.ts'
import { watchQuestions } from '../support/watcher.ts'

const GREETER = "server = http.createServer((request, reply) => reply.end('hello ' + request.headers.host))"
const PUBLIC = '203.0.113.7'
const connections = (box) =>
  box.json('show').effects.flatMap(({ op, host, outcome }) => (op === 'connect' ? `${host} ${outcome}` : []))

test('by default the web is open and the rest asks; a name counts as the private address that it has', async () => {
  const box = new Playground()
  await ownNetwork(box, {
    'site.example': PUBLIC,
    'db.example': PUBLIC,
    'inner.example': '10.9.8.7',
    'home.example': '127.0.0.1',
  })
  certify(box, 'site.example')
  for (const port of [80, 8080]) await serve(box, GREETER, { host: '0.0.0.0', port })
  await serve(box, "server = https.createServer(tls(), (_, reply) => reply.end('secure'))", { host: PUBLIC, port: 443 })
  const get = (...urls) =>
    box
      .inside(urls.map((url) => `curl -s ${url} || printf refused; echo`).join(';'))
      .trim()
      .split('\n')

  expect(
    get('site.example', 'https://site.example', 'site.example:8080', 'inner.example', 'home.example', 'absent.example'),
  ).toEqual([...['hello site.example', 'secure'], ...Array(4).fill('refused')])
  expect(connections(box)).toEqual([
    ...['site.example:80 ok', 'site.example:443 ok', 'site.example:8080 denied'],
    ...['10.9.8.7:80 denied', 'localhost:80 denied'],
  ])
  box.ok('rule', 'allow', '--host', '*.example')
  box.ok('rule', 'deny', '--host', 'db.example')
  expect(get('site.example:8080', 'inner.example', 'db.example')).toEqual([
    'hello site.example:8080',
    'refused',
    'refused',
  ])
  expect(box.ok('show')).toContain('→ pawl rule allow --host 10.9.8.7:80')
  expect(box.ok('rule', 'explain', '--host', 'inner.example:80')).toBe(
    'inner.example:80: ask, as 10.9.8.7:80 (default)\n',
  )

  const watcher = await watchQuestions(box)
  const { stdout, asked } = await watcher.answering('curl -s inner.example; curl -s inner.example > saved', 'always')
  expect([stdout, asked]).toMatchObject([
    'hello inner.example',
    [{ op: 'connect', host: '10.9.8.7:80', name: 'inner.example' }],
  ])
  expect(box.pawl('undo').stderr).toContain('also used the network (inner.example:80)')
})

test('where every host asks, a name is not looked up until it is allowed, and its private address asks again', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'network: { default: ask }' > pawl.yaml`)
  await ownNetwork(box, { 'site.example': PUBLIC, 'inner.example': '10.9.8.7' })
  box.ok('rule', 'allow', '--host', 'localhost')
  await serve(box, GREETER, { host: '0.0.0.0', port: 80 })
  box.inside('curl -s inner.example || true')
  expect(connections(box)).toEqual(['inner.example:80 denied'])
  const watcher = await watchQuestions(box)
  expect(await watcher.answering('curl -s site.example', 'once')).toMatchObject({
    stdout: 'hello site.example',
    asked: [{ host: 'site.example:80' }],
  })
  expect(await watcher.answering('curl -s inner.example', 'once', 'once')).toMatchObject({
    stdout: 'hello inner.example',
    asked: [{ host: 'inner.example:80' }, { host: '10.9.8.7:80', name: 'inner.example' }],
  })
})

test("connections go through the caller's proxy, whose password stays outside", async () => {
  const box = new Playground()
  await ownNetwork(box, { 'site.example': PUBLIC, 'near.example': PUBLIC })
  certify(box, 'far.example')
  await serve(box, GREETER, { host: PUBLIC, port: 80 })
  const secure = await serve(box, "server = https.createServer(tls(), (_, reply) => reply.end('secure '))")
  const proxy = await serve(
    box,
    `const who = (request) => atob(request.headers['proxy-authorization'].slice(6))
    server = http.createServer((request, reply) => (note(request.url + ' ' + who(request)), reply.end('proxied ')))
    server.on('connect', (request, client) => {
      note(request.url + ' ' + who(request)); client.write('HTTP/1.1 200 OK\\r\\n\\r\\n'); client.pipe(net.connect(${secure}, '127.0.0.1')).pipe(client)
    })`,
  )
  Object.assign(box.env, {
    http_proxy: `http://me:pass@127.0.0.1:${proxy}`,
    HTTPS_PROXY: `me:pass@127.0.0.1:${proxy}`,
    no_proxy: '.near.example',
  })
  expect(
    box.inside(
      'curl -s site.example/a; curl -s https://far.example; curl -s near.example; env | grep -i proxy || true',
    ),
  ).toBe('proxied secure hello near.example')
  expect(box.host(`cat '${box.root}/seen'`)).toBe('http://site.example/a me:pass\nfar.example:443 me:pass\n')
})

test('the relay carries bulk both ways, half-closes, and keeps blocking sockets and their options', async () => {
  const box = new Playground()
  const port = await serve(box, 'server = net.createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket))')
  box.ok('rule', 'allow', '--host', `127.0.0.1:${port}`)
  const script = `import os, socket, threading
s = socket.socket(); s.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1); s.connect(('localhost', ${port}))
data = os.urandom(40_000_000)
threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
print(s.makefile('rb').read() == data, s.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))`
  expect(box.ok('run', '/usr/bin/python3', '-c', script)).toBe('True 1\n')
})

test("a workspace's servers are its own, need no rule, and reach the host by forward", async () => {
  const box = new Playground()
  const port = await serve(box, GREETER)
  const own = `node -e 'http.createServer((_, reply) => reply.end("inner")).listen(${port}, "localhost", () => fs.writeFileSync("/dev/shm/up", ""))'`
  const step = await box.pausedStep(
    `${own} & until [ -e /dev/shm/up ]; do sleep 0.1; done`,
    `curl -s localhost:${port}`,
  )
  expect(box.fails(1, 'forward', String(port))).toContain('it is in use')
  const { url } = box.json('forward', `${port}:0`)
  expect(box.host(`curl -s ${url}; curl -s localhost:${port}`)).toBe(`innerhello localhost:${port}`)
  expect(await step.finish()).toBe('inner')
  box.ok('forward', '--stop', String(port))
  expect(box.exec('curl', ['-s', url]).status).toBe(7)
  box.refuses(`curl -sv ${url}`, 'Connection refused')
  expect(box.json('question', 'ls')).toEqual([])
})

test("npm, pip and Git reach the user's own mirror with its CA, and get none of its credentials", async () => {
  const box = new Playground()
  certify(box, 'localhost')
  box.host(`mkdir -p ~/mirror/package ~/mirror/simple/tiny ~/.config/pip; git clone -q --bare . ~/mirror/app.git; cd ~/mirror; git -C app.git update-server-info
    echo '{"name":"tiny","version":"1.0.0"}' > package/package.json; tar -czf tiny.tgz package
    mkdir tiny-1.0.dist-info; cd tiny-1.0.dist-info; printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n' > METADATA; echo 'Wheel-Version: 1.0' > WHEEL; touch RECORD; cd ..
    /usr/bin/python3 -m zipfile -c tiny-1.0-py3-none-any.whl tiny-1.0.dist-info; echo '<a href="/tiny-1.0-py3-none-any.whl">tiny</a>' > simple/tiny/index`)
  const port = await serve(
    box,
    `server = https.createServer(tls(), (request, reply) => fs.readFile('${box.home}/mirror' + request.url.replace(/\\?.*/, '').replace(/\\/$/, '/index'),
      (error, bytes) => reply.writeHead(error ? 404 : 200, { 'content-type': 'text/html' }).end(bytes)))`,
  )
  const [mirror, ca] = [`https://localhost:${port}`, `${box.root}/cert.pem`]
  const listing = {
    name: 'tiny',
    'dist-tags': { latest: '1.0.0' },
    versions: { '1.0.0': { name: 'tiny', version: '1.0.0', dist: { tarball: `${mirror}/tiny.tgz` } } },
  }
  box.host(`echo '${JSON.stringify(listing)}' > ~/mirror/tiny; echo '{}' > package.json; git remote add origin ${mirror}/app.git; git config --global http.sslCAInfo ${ca}
    printf 'registry=${mirror}\\n//localhost:${port}/:_authToken=canary\\ncafile=${ca}\\naudit=false\\nupdate-notifier=false\\n' > ~/.npmrc
    printf '[global]\\nindex-url = https://me:canary@localhost:${port}/simple\\ncert = ${ca}\\ndisable-pip-version-check = 1\\n' > ~/.config/pip/pip.conf`)
  const work = 'npm install tiny; git fetch -q; /usr/bin/python3 -m venv /var/tmp/v; /var/tmp/v/bin/pip install tiny'
  expect(box.inside(`${work}; git branch -r; cat ~/.npmrc ~/.config/pip/pip.conf`)).toMatch(
    /^(?![\s\S]*canary)[\s\S]*added 1 package[\s\S]*installed tiny-1.0[\s\S]*origin\/main/,
  )
  expect(box.json('question', 'ls')).toEqual([])
})

test('a secret is swapped in only for its hosts and its step, is revoked, and is nowhere inside or in the store', async () => {
  const box = new Playground(REPOSITORY, () => ({ API_TOKEN: 'real-from-env', INNOCENT: 'real-from-env' }))
  certify(box, 'localhost')
  const echo = `server = https.createServer(tls(), (request, reply) => {
    if (request.url === '/garbled') return request.socket.end('HTTP/1.1 099 O\\x01K\\r\\n\\r\\n')
    const said = request.url + ' ' + request.headers.authorization; note(said)
    reply.writeHead(200, { 'content-encoding': 'gzip', 'x-echo': said }).end(zlib.gzipSync(said + '\\n'))
  })`
  const [named, other] = [await serve(box, echo), await serve(box, echo)]
  box.host(`cat > pawl.yaml << 'END'
network: { allow: [localhost] }
secrets:
  API_TOKEN: { env: API_TOKEN, hosts: ["localhost:${named}"] }
  MINTED: { command: echo real-$((40 + 2))-minted, revoke: echo "$MINTED" >> ~/revoked, hosts: ["localhost:${named}"] }
END`)
  expect(box.fails(125, 'run', 'true')).toContain('on the host')
  box.ok('trust')
  const url = `https://localhost:${named}`
  const printed = box.inside(`echo $API_TOKEN > placeholder; env > environment
    curl -si -H "Authorization: Bearer $API_TOKEN" "${url}/curl?key=$MINTED"; curl -s -u "me:$MINTED" ${url}/basic
    node -e 'fetch("${url}/node", { headers: { authorization: process.env.MINTED } }).then((reply) => reply.text()).then(console.log)'
    /usr/bin/python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request("${url}/python", headers={"Authorization": os.environ["MINTED"]})).read())'
    curl -s --compressed -H "Authorization: $API_TOKEN" https://localhost:${other}/other
    curl -s --compressed -H "Host: elsewhere.example" -H "Authorization: $API_TOKEN" ${url}/fronted`)
  const placeholder = box
    .inside(`curl -s -o /dev/null -H "Authorization: $(cat placeholder)" ${url}/stale; cat placeholder`)
    .trim()
  expect(printed).toContain(`Bearer ${placeholder}`)
  const basic = btoa('me:real-42-minted')
  expect(box.host(`cat '${box.root}/seen'`).trim().split('\n')).toEqual([
    ...[
      '/curl?key=real-42-minted Bearer real-from-env',
      `/basic Basic ${basic}`,
      '/node real-42-minted',
      '/python real-42-minted',
    ],
    ...['/other', '/fronted', '/stale'].map((path) => `${path} ${placeholder}`),
  ])
  expect(box.host('cat ~/revoked')).toBe('real-42-minted\n'.repeat(2))
  const kept = printed + box.ok('diff') + box.ok('show', '1', '--output') + box.ok('show', '1', '--json')
  expect(kept).not.toMatch(new RegExp(`real-from-env|real-42|${basic}`))
  expect(box.host('grep -rlaE "real-from-env|real-42" "$PAWL_HOME" 2> /dev/null || true')).toBe('')

  const { pid } = box.json('daemon', 'status')
  box.refuses(`curl -sSf ${url}/garbled`, 'Empty reply from server')
  expect(box.json('daemon', 'status').pid).toBe(pid)

  box.host("sed -i 's/command: echo[^,]*/command: exit 3/' pawl.yaml")
  box.ok('trust')
  expect(box.fails(125, 'run', 'true')).toContain('cannot get the secret MINTED: `exit 3` exited with 3')
})

test('Git pushes over SSH and signs a commit through the agent, while the private key stays closed', async () => {
  const box = new Playground(`${REPOSITORY}; mkdir -m 700 ~/.ssh; git init -q --bare ~/remote.git
    for key in ~/.ssh/id_ed25519 ../../host_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done`)
  const { root, home } = box
  const key = `${home}/.ssh/id_ed25519`
  const options = `-f /dev/null -h ${root}/host_key -o AuthorizedKeysFile=${key}.pub -o StrictModes=no -o UsePAM=no`
  // As root, sshd wants a directory in /run.
  const sshd = isRoot
    ? `exec unshare -m sh -c 'mount -n -t tmpfs none /run; mkdir /run/sshd; exec /usr/sbin/sshd -i ${options}'`
    : `exec /usr/sbin/sshd -i ${options}`
  const port = await serve(
    box,
    `server = net.createServer({ pauseOnConnect: true }, (socket) =>
      require('child_process').spawn('sh', ['-c', ${JSON.stringify(sshd)}], { stdio: [socket, socket, 'ignore'] }).on('exit', () => socket.destroy()))`,
  )
  box.env.SSH_AUTH_SOCK = `${root}/agent.sock`
  await box.start('ssh-agent', ['-D', '-a', box.env.SSH_AUTH_SOCK]).until('Agent pid')
  // ssh takes its home from the user database, so it is told of this one's files.
  box.host(`ssh-add -q ${key}; echo "[localhost]:${port} $(cat ${root}/host_key.pub)" > ~/.ssh/known_hosts
    printf 'IdentityFile ${key}\\nUserKnownHostsFile ${home}/.ssh/known_hosts\\nBatchMode yes\\n' > ~/.ssh/config
    git config core.sshCommand "ssh -F ${home}/.ssh/config"; git config gpg.format ssh; git config user.signingKey ${key}.pub
    git remote add origin ssh://${userInfo().username}@localhost:${port}${home}/remote.git`)

  expect(box.pawl('run', 'git', 'push', 'origin', 'main').stderr).toMatch(
    /denied +sign with the SSH agent by ssh +→ pawl rule allow --ssh-agent/,
  )
  const watcher = await watchQuestions(box)
  const { status, stderr, asked } = await watcher.answering(
    'git commit -qS --allow-empty -m signed; git push -q origin main',
    'once',
    'always',
  )
  expect(status, stderr).toBe(0)
  expect(stderr).not.toContain('denied')
  expect(asked.map(({ op, exe }) => `${op} ${exe.split('/').at(-1)}`)).toEqual(['sign ssh-keygen', 'sign ssh'])
  expect(box.host('git -C ~/remote.git cat-file commit main')).toContain('BEGIN SSH SIGNATURE')
  watcher.child.stdin.end()
  await watcher.ended
  box.refuses(`cat ${key}`, DENIED)
  box.refuses('ssh-add -qD', 'Failed to remove all identities')
  expect(box.host('ssh-add -l')).toContain('ED25519')
})

test('a failure says when a credential was kept from a mirror, or the proxy did not connect', async () => {
  const box = new Playground()
  await ownNetwork(box, { 'far.example': '192.0.2.9' })
  const port = await serve(box, "server = http.createServer((_, reply) => reply.writeHead(401).end('{}'))")
  box.host(`printf 'registry=http://localhost:${port}/\\n//localhost:${port}/:_authToken=dummy\\n' > ~/.npmrc`)
  expect(box.pawl('run', 'npm', 'view', 'tiny').stderr).toContain('pawl rule allow ~/.npmrc')
  const refusing =
    "server = http.createServer().on('connect', (_, client) => client.end('HTTP/1.1 407 No\\r\\n\\r\\n'))"
  box.env.HTTPS_PROXY = `127.0.0.1:${await serve(box, refusing)}`
  box.ok('rule', 'allow', '--host', 'far.example')
  box.ok('rule', 'allow', '--host', '192.0.2.9')
  expect(box.pawl('run', 'curl', '-s', 'https://far.example').stderr).toContain('the proxy answered 407')
})
