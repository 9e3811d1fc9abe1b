// The logins in a project's Git config and .npmrc work inside through placeholders, against a server that wants them.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { SECRET } from '../support/secrets.ts'
import { certify, serve } from '../support/servers.ts'
import { watchQuestions } from '../support/watcher.ts'

/** Real `git http-backend` below /git, and a registry with one package. Both answer 401 without the secret. */
async function withServer() {
  const box = new Playground(`${REPOSITORY}; mkdir -p ../../served/package; cd ../../served
    for name in app other; do git clone -q --bare ../home/app $name.git; git -C $name.git config http.receivepack true; done
    echo '{"name":"tiny","version":"1.0.0"}' > package/package.json; tar -czf tiny.tgz package`)
  certify(box, 'localhost')
  box.env.GIT_SSL_CAINFO = box.env.CURL_CA_BUNDLE
  const port = await serve(
    box,
    `server = https.createServer(tls(), (request, reply) => {
      const [scheme, value = ''] = (request.headers.authorization ?? '').split(' ')
      const given = /basic/i.test(scheme) ? Buffer.from(value, 'base64').toString().split(':')[1] : value
      if (given !== '${SECRET}') return reply.writeHead(401, { 'www-authenticate': 'Basic realm=x' }).end('{}')
      note(request.method + ' ' + request.url)
      const [path, query = ''] = request.url.split('?')
      const dist = { tarball: 'https://' + request.headers.host + '/tiny.tgz' }
      if (path === '/tiny.tgz') return reply.end(fs.readFileSync('${box.root}/served/tiny.tgz'))
      if (!path.startsWith('/git/'))
        return reply.end(JSON.stringify({ name: 'tiny', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': { name: 'tiny', version: '1.0.0', dist } } }))
      const env = { ...process.env, GIT_PROJECT_ROOT: '${box.root}/served', GIT_HTTP_EXPORT_ALL: '1', PATH_INFO: path.slice(4),
        QUERY_STRING: query, REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers['content-type'] ?? '' }
      const git = require('child_process').execFile('git', ['http-backend'], { env, encoding: 'latin1' }, (_, output) => {
        const [head, ...body] = output.split('\\r\\n\\r\\n')
        reply.writeHead(200, head.split('\\r\\n').flatMap((line) => line.split(': '))).end(body.join('\\r\\n\\r\\n'), 'latin1')
      })
      request.pipe(git.stdin)
    })`,
  )
  return { box, host: `localhost:${port}`, stored: () => box.host(`grep -rls ${SECRET} "$PAWL_HOME" || true`) }
}

test.for([
  ['a URL', (host) => `git remote add origin https://me:${SECRET}@${host}/git/app.git`],
  [
    'a header',
    (host) => `git remote add origin https://${host}/git/app.git
      git config http.https://${host}/git/app.git.extraheader "AUTHORIZATION: basic $(printf me:${SECRET} | base64)"`,
  ],
])('with a login in %s, Git fetches, a push asks once, and apply keeps the login', async ([, configure]) => {
  const { box, host, stored } = await withServer()
  box.host(configure(host))
  const config = box.host('cat .git/config')
  expect(box.inside('git fetch -q; git branch -r --list origin/main')).toBe('  origin/main\n')
  expect(box.inside('cat .git/config')).not.toMatch(new RegExp(`${SECRET}|${btoa(`me:${SECRET}`)}`))

  const push = 'git push -q -u origin main:one; git push -q origin main:two'
  expect(box.pawl('run', 'sh', '-ec', push).stderr).toMatch(
    /denied +push with the project's login.*→ pawl rule allow --push/,
  )
  const person = await watchQuestions(box)
  const { status, asked } = await person.answering(push, 'once')
  expect([status, person.count(), asked[0]]).toMatchObject([0, 1, { op: 'push', host: `${host}/git/app.git` }])
  expect(box.host('git ls-remote --heads origin | cut -f2')).toBe('refs/heads/main\nrefs/heads/one\nrefs/heads/two\n')

  box.ok('apply')
  expect(box.host('cat .git/config')).toBe(`${config}[branch "main"]\n\tremote = origin\n\tmerge = refs/heads/one\n`)
  box.ok('undo')
  expect(box.host('cat .git/config')).toBe(config)
  box.ok('fsck')
  expect(stored()).toBe('')
})

test("Git's placeholder opens neither another repository nor the server's API", async () => {
  const { box, host } = await withServer()
  box.host(`git remote add origin https://me:${SECRET}@${host}/git/app.git`)
  box.refuses(
    'git ls-remote "$(git remote get-url origin | sed s/app.git/other.git/)"',
    'pawl: this request may not use the login',
  )
  box.refuses('curl -fsS "$(git remote get-url origin | sed s,git/app.git,api/user,)"', 'returned error: 403')
  box.host('test ! -e ../../seen')
})

test('npm installs with the login in .npmrc, cannot publish unasked, and cannot lose the login', async () => {
  const { box, host, stored } = await withServer()
  const npmrc = `registry=https://${host}/\n//${host}/:_authToken=${SECRET}\nupdate-notifier=false\naudit=false\n`
  box.host(`printf '${npmrc}' > .npmrc; echo '{"name":"app","version":"2.0.0"}' > package.json`)
  box.ok('rule', 'allow', '--host', host)
  expect(box.inside('npm install --silent tiny; ls node_modules; grep -c pawl_placeholder .npmrc')).toBe('tiny\n1\n')
  expect(box.pawl('run', 'npm', 'publish').stderr).toContain('pawl rule allow --push')
  expect(box.host('cat ../../seen')).not.toContain('PUT')

  box.inside('echo fund=false >> .npmrc', '--apply')
  expect(box.host('cat .npmrc')).toBe(`${npmrc}fund=false\n`)
  box.inside('sed -i s/localhost/elsewhere.invalid/ .npmrc')
  expect(box.json('apply').heldBack[0].reason).toContain('a login in it would be lost')
  expect(stored()).toBe('')
  box.ok('discard')
  box.ok('rule', 'allow', '.npmrc')
  expect(box.inside('cat .npmrc')).toContain(SECRET)
})

test.for([
  ['.npmrc', `echo //example.com/:_authToken=${SECRET} > .npmrc`],
  ['.git', `git init -q; git commit -q --allow-empty -m one; git remote add origin https://me:${SECRET}@example.com/r`],
])('when a directory moves, its %s with a login waits in both places', ([name, make]) => {
  const box = new Playground()
  box.host(`mkdir sub; cd sub; echo 1 > file; ${make}`)
  box.inside('mv sub moved')
  const held = box.json('apply').heldBack.map(({ path }) => path)
  expect(held).toContain(`moved/${name}`)
  expect(box.host('ls -A moved')).toBe('file\n')
  box.host(`mv sub/${name} moved; rm -r sub`)
  box.ok('discard', ...held)
  box.ok('apply')
  expect(box.host(`grep -rl ${SECRET} . | wc -l; grep -rl pawl_placeholder . | wc -l`)).toBe('1\n0\n')
})

test('a config that would lose a login and run a program is held back for both', () => {
  const box = new Playground()
  box.host(`git remote add origin https://me:${SECRET}@example.com/r`)
  box.inside('git remote set-url origin https://example.com/other; git config core.fsmonitor ./watch')
  expect(box.json('apply').heldBack[0].reason).toMatch(/^it can make Git run programs, and a login in it would be lost/)
})

test.for([
  ['mv sub/.npmrc .npmrc', [], '.npmrc'],
  ['mv sub/.npmrc sub/backup; echo fund=false >> sub/backup', [], 'sub/backup'],
  ['mv sub moved', ['moved'], 'moved/.npmrc'],
])('after `%s`, no placeholder reaches the host', ([move, paths, target]) => {
  const box = new Playground()
  box.host(
    `echo fund=false > .npmrc; mkdir sub; echo 1 > sub/file; echo //example.com/:_authToken=${SECRET} > sub/.npmrc`,
  )
  box.inside(move)
  expect(box.json('apply', ...paths).heldBack.map(({ path }) => path)).toContain(target)
  expect(box.host(`grep -rl ${SECRET} .; grep -rl pawl_placeholder . | wc -l`)).toBe('./sub/.npmrc\n0\n')
})
