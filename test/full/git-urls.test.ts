// Workspaces from a Git URL, against real Git servers. The playground's project is a person's clone of the repository.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { withinRoom } from '../../src/git/enclosure.ts'
import { gitEnclosure, gitIn, NO_USER } from '../../src/git/index.ts'
import { gitOverHttp, gitOverSsh, ORIGIN, PASSWORD, TREE_BOMB } from '../support/git-servers.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { served, sh } from '../support/sdk.ts'
import { certify, ownNetwork } from '../support/servers.ts'

const AUTHOR = 'Ada <ada@example.invalid>'
const fails = (call, message) => expect(call).rejects.toThrow(message)
const onServer = (box, command) => box.host(`git -C ../../srv/app.git ${command}`)
const pushAsPerson = (box, branch, script) =>
  box.host(`git fetch -q; git checkout -qB ${branch} origin/${branch}; ${script}
    git add -A; git commit -qm person; git push -q origin ${branch}; git checkout -q --detach`)

/** Serves the playground. Each tenant may reach `host`, and has `secret` as `login`. */
async function tenants(box, host, secret, ...names) {
  const { as } = await served(box)
  const operator = await as('--role', 'admin')
  const clients = []
  for (const name of names) {
    await operator.tenants.create(name)
    await operator.tenants.allowGit(name, [host])
    clients.push(await as('--tenant', name, '--role', 'admin'))
    await clients.at(-1).secrets.set('login', secret, { hosts: [host] })
  }
  return [operator, ...clients]
}

test('over HTTP, a workspace syncs, pushes with its checks, and takes in what a person pushes', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'checks: { test: wc numbers }' > pawl.yaml
    echo 'setup: [mkdir cache; echo ready > cache/setup]' >> pawl.yaml; git add .; git commit -qm policy; ${ORIGIN}`)
  const host = `localhost:${await gitOverHttp(box)}`
  const [operator, acme] = await tenants(box, host, PASSWORD, 'acme')
  const git = { url: `http://${host}/app.git`, secret: 'login' }
  const job = await acme.workspaces.create({ name: 'job', git })
  expect(await sh(job, 'pwd; echo ~; touch ~/own; cat cache/setup; git status -sb')).toBe(
    '/project\n/home/user\nready\n## main...origin/main\n',
  )
  await fails(acme.workspaces.create({ name: 'job' }), 'already is a workspace named job')
  await fails(job.apply(), 'comes from a Git URL')
  await fails(job.commit(), 'only a push keeps a commit')

  const round = { branch: 'fix', author: AUTHOR, push: true }
  await sh(job, 'sed -i s/^2$/two/ numbers')
  await fails(job.commit({ ...round, approved: true }), 'approv')
  await job.checks.run('test')
  await job.approve()
  await job.commit({ ...round, message: 'one', require: ['test'], approved: true })
  expect(onServer(box, 'log -1 --format="%an <%ae>%n%B" fix')).toMatch(
    new RegExp(`^${AUTHOR}\none\n[^]*Pawl-Check: test fresh\nPawl-Approved-By`),
  )
  await job.checkpoint('pushed')

  // Their change to a file that the check read makes it stale. Ignored files and submodules stay on the branch.
  const submodule = `git update-index --add --cacheinfo 160000,${'1'.repeat(40)},sub; mkdir sub`
  pushAsPerson(box, 'fix', `sed -i s/^20$/person/ numbers; git add -f cache/entry; git rm -q lib/beta; ${submodule}`)
  await fails(job.commit({ ...round, require: ['test'] }), /took in new commits from fix, and then: .*test/)
  await job.restore('pushed')
  await sh(job, 'echo more >> lib/alpha; grep -qx 20 numbers')
  expect((await job.commit({ ...round, message: 'two' })).notices).toMatchObject([{ code: 'commits-taken-in' }])
  expect(onServer(box, 'log --format=%s main..fix')).toBe('two\nperson\none\n')
  expect(onServer(box, 'diff --name-only fix~ fix')).toBe('lib/alpha\n')

  pushAsPerson(box, 'fix', 'sed -i s/^two$/theirs/ numbers')
  await sh(job, 'sed -i s/^two$/ours/ numbers')
  await expect(job.commit(round)).rejects.toMatchObject({ code: 'conflict', hint: expect.stringContaining('markers') })
  await job.sync({ branch: 'fix', markers: true })
  await fails(job.commit(round), 'numbers')
  await sh(job, "sed -i '/^[<=>|]/d; /^theirs/d; /^two/d' numbers")

  // Main is merged with the workspace's commits, because some of those were pushed.
  pushAsPerson(box, 'main', 'echo new > upstream')
  await sh(job, 'echo own > own; git add own; git -c user.name=A -c user.email=a@example.invalid commit -qm own')
  await job.sync()
  expect(await sh(job, 'git log -2 --first-parent --format=%s')).toBe("Merge the host's commits on main\nown\n")
  await job.commit({ ...round, message: 'three' })
  expect(onServer(box, 'log --first-parent --format=%s main..fix')).toBe(
    "three\nMerge the host's commits on main\nown\nperson\ntwo\nperson\none\n",
  )
  expect(onServer(box, 'diff --name-only fix~3 fix')).toBe('numbers\nown\nupstream\n')
  expect((await job.commit(round)).commit).toBeUndefined()

  pushAsPerson(box, 'fix', 'echo review > review')
  await job.sync()
  expect(await sh(job, 'cat review')).toBe('review\n')

  const other = await acme.workspaces.create({ name: 'other', git })
  await sh(other, 'rm -r cache; head -c 3M /dev/urandom > large')
  await fails(other.commit(round), 'did not make')
  await fails(other.remove(), 'pending change')
  await other.commit({ push: true })
  await other.remove()

  // The daemon's clone is only a cache.
  box.host('rm -rf "$PAWL_HOME"/clones/*')
  pushAsPerson(box, 'main', 'echo newer > upstream')
  await job.sync()
  expect(await sh(job, `cat upstream; grep -rl 'git-pass[w]ord' /project ~ /proc/self/environ || true`)).toBe('newer\n')
  expect(box.host(`grep -rl ${PASSWORD} "$PAWL_HOME" || true`)).toBe('')
  expect(await acme.workspaces.list()).toMatchObject([{ name: 'job', git }])
  await operator.gc()
  expect((await operator.fsck()).problems).toEqual([])
})

test('a tenant reaches only what it may, and its secret goes only to its own hosts', async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const [host, second] = [`localhost:${await gitOverHttp(box)}`, `localhost:${await gitOverHttp(box)}`]
  const [operator, acme, zeta] = await tenants(box, host, `me:${PASSWORD}`, 'acme', 'zeta')
  const create = (client, url, more = {}) => client.workspaces.create({ git: { url, ...more }, start: false })
  const [url, login] = [`http://${host}/app.git`, { secret: 'login' }]
  const seen = () => readFileSync(`${box.root}/seen`, 'utf8')

  await create(acme, url, login)
  await fails(create(acme, url), 'wants a login')
  await zeta.secrets.set('login', 'wrong', { hosts: [host] })
  await expect(create(zeta, url, login)).rejects.toMatchObject({
    code: 'login-failed',
    message: expect.stringContaining('refused the secret login'),
  })
  await fails(create(acme, `http://${host}/none.git`, login), 'no such repository')
  await fails(create(acme, url, { ...login, ref: 'none' }), 'no branch, tag or commit named none')
  await fails(create(acme, url, { ref: '--upload-pack=x' }), 'cannot be the name')
  await fails(create(acme, `http://me:${PASSWORD}@${host}/app.git`), /^the Git URL has a password in it, [^:]*$/)
  await fails(create(acme, `http://${host}/echo/app.git`, login), /bad login me:\[secret\] Basic \[secret\]/)
  for (const local of [`${box.root}/srv/app.git`, `file://${box.root}/srv/app.git`])
    await fails(create(acme, local), 'only the operator')
  for (const odd of ['ext::sh -c id', '-oProxyCommand=id:x', 'git://localhost/app.git', "host:it's", '../srv/app.git'])
    await fails(create(acme, odd), 'not the URL')

  const redirect = `http://${host}/to/${encodeURIComponent(`http://${second}`)}`
  await fails(create(acme, `http://${second}/open/app.git`), 'not a public server')
  await fails(create(acme, `${redirect}/open/app.git`, login), 'not a public server')
  await fails(create(acme, `http://${second}/app.git`, login), 'and not for')
  expect(seen()).not.toContain(second)
  await operator.tenants.allowGit('acme', [second])
  await create(acme, `${redirect}/open/app.git`, login)
  await fails(create(acme, `${redirect}/app.git`, login), 'wants a login')
  expect(seen()).not.toContain(`${second} me`)
  for (const odd of ['/page?x=', '/#'])
    await fails(create(acme, `${redirect}${encodeURIComponent(odd)}/app.git`), 'to what is no repository')
  await fails(create(zeta, `http://${second}/open/app.git`), 'not a public server')
  await acme.rules.set({ host: second, rule: 'deny' })
  await fails(create(acme, `http://${second}/open/app.git`), 'a network rule')

  // The tenant's rule holds inside too, although the repository's pawl.yaml is more specific.
  pushAsPerson(box, 'main', "echo 'network: { default: deny, allow: [a.example.test, b.other.test] }' > pawl.yaml")
  const { name } = await create(acme, url, login)
  await acme.rules.set({ host: '*.example.test', rule: 'deny' })
  const rules = (await acme.rules.list({ workspace: name })).rules.map(({ subject, rule }) => `${subject} ${rule}`)
  expect(rules.filter((rule) => rule.includes('.test'))).toEqual([
    'b.other.test:80 allow',
    'b.other.test:443 allow',
    '*.example.test deny',
  ])
})

test('a fetch is cut off when it takes too long, or brings more than the tenant has room for', async () => {
  const box = new Playground(
    `${REPOSITORY}; head -c 20M /dev/urandom > large; git add .; git commit -qm large; ${ORIGIN}`,
  )
  const host = `localhost:${await gitOverHttp(box)}`
  const [operator, acme, zeta] = await tenants(box, host, PASSWORD, 'acme', 'zeta')
  await operator.tenants.set('acme', { disk: 16 * 2 ** 20 })
  await fails(acme.workspaces.create({ git: { url: `http://${host}/open/app.git` } }), 'there is room for 16')
  expect(box.host('ls "$PAWL_HOME/clones"')).toBe('')

  // The repository and its checkout count as the tenant's disk space.
  box.host('head -c 3M /dev/urandom > large; git commit -qa --amend -m smaller; git push -qf origin HEAD:main')
  const job = await acme.workspaces.create({ git: { url: `http://${host}/open/app.git` }, start: false })
  const diskMiB = async () => {
    const [[from], [to]] = [await acme.tenants.usage(), await acme.tenants.usage()]
    const seconds = (Date.parse(to.until) - Date.parse(from.until)) / 1000
    return Math.round((to.diskByteSeconds - from.diskByteSeconds) / seconds / 2 ** 20)
  }
  await expect.poll(diskMiB, { timeout: 20_000 }).toBe(6)

  // Each fetch fits, but together they do not.
  for (const branch of ['one', 'two']) {
    box.host(`git checkout -qB ${branch} origin/main; head -c 9M /dev/urandom > more; git add .; git commit -qm more
      git rm -q more; git commit -qm gone; git push -q origin ${branch}`)
  }
  await job.sync({ branch: 'one' })
  await fails(job.sync({ branch: 'two' }), 'there is room for 16')
  expect(box.host('find "$PAWL_HOME/clones" -size +1M')).toBe('')
  await job.remove({ force: true })
  await expect.poll(diskMiB, { timeout: 20_000 }).toBe(0)

  // Two clones at once share the room. Each has 11 MiB with its checkout.
  box.host(`git checkout -q --orphan single; head -c 5500K /dev/urandom > large; git commit -qam single
    for name in left right; do git init -q --bare ../../srv/$name.git; git push -q ../../srv/$name.git HEAD:refs/heads/main; done`)
  await operator.tenants.set('zeta', { disk: 16 * 2 ** 20 })
  const clone = (name, ref = 'main') =>
    zeta.workspaces.create({ git: { url: `http://${host}/open/${name}.git`, ref }, start: false })
  const outcomes = await Promise.allSettled(['left', 'right'].map((name) => clone(name)))
  expect(outcomes.map(({ status, reason }) => reason?.code ?? status).sort()).toEqual(['fulfilled', 'too-large'])

  // No workspace of this tenant has run, so all its CPU time is Git's. Git cannot hold this object in 16 MiB.
  if ((await operator.tenants.defaults()).memory !== null) {
    expect((await zeta.tenants.usage())[0].cpuSeconds).toBeGreaterThan(0)
    await operator.tenants.set('zeta', { disk: null, memory: 16 * 2 ** 20 })
    box.host(
      'head -c 40M /dev/zero > large; git commit -qam zeros; git push -q ../../srv/left.git HEAD:refs/heads/zeros',
    )
    await expect(clone('left', 'zeros')).rejects.toMatchObject({
      code: 'limit',
      message: expect.stringContaining('memory'),
    })
  }

  box.ok('daemon', 'stop')
  box.env.PAWL_GIT_TIMEOUT_SECONDS = '1'
  expect(box.fails(1, 'create', 'job', '--git', `http://${host}/stall/app.git`)).toContain('within 1 second')
})

test('a name is judged by its address, and a public server gets the secret only over HTTPS', async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  certify(box, 'public.test')
  await ownNetwork(box, { 'public.test': '203.0.113.5', 'other.test': '203.0.113.5', 'inner.test': '10.9.8.7' })
  await gitOverHttp(box, { host: '0.0.0.0', port: 443, isSecure: true })
  await gitOverHttp(box, { host: '0.0.0.0', port: 80 })
  box.host(`echo ${PASSWORD} | pawl secret set login --host public.test --host other.test`)
  let made = 0
  const create = (url) => ['create', `job-${++made}`, '--no-setup', '--git', url, '--secret', 'login']
  box.ok(...create('https://public.test/app.git'))
  expect(box.fails(1, ...create('http://public.test/app.git'))).toContain('unencrypted')
  expect(box.fails(1, ...create('https://other.test/app.git'))).toContain('altnames')
  const redirected = (to) => box.fails(1, ...create(`https://public.test/to/${encodeURIComponent(to)}/open/app.git`))
  expect(redirected('https://inner.test')).toContain('not a public server')
  expect(redirected('http://public.test')).toContain('away from HTTPS')
  expect(new Set(readFileSync(`${box.root}/seen`, 'utf8').match(/^\S+/gm))).toEqual(new Set(['public.test']))
})

test("over SSH, a tenant's key logs in, and the server's key must stay the same", async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const { host, url, fingerprint } = await gitOverSsh(box)
  const key = (name) => readFileSync(`${box.root}/${name}`, 'utf8')
  const [, acme, zeta] = await tenants(box, host, key('key'), 'acme', 'zeta')
  const git = { url, secret: 'login' }
  const job = await acme.workspaces.create({ name: 'job', git })
  expect(job.notices).toMatchObject([{ code: 'host-key-trusted', message: expect.stringContaining(fingerprint()) }])
  await sh(job, 'head -c 3M /dev/urandom > large')
  await job.commit({ push: true })
  expect(onServer(box, 'cat-file -s pawl/job:large')).toBe(`${3 * 2 ** 20}\n`)
  await fails(acme.workspaces.create({ git: { ...git, url: `${url}x` } }), 'does not appear to be a git repository')

  const old = fingerprint()
  box.host(`cd '${box.root}'; rm host-key*; ssh-keygen -qt ed25519 -N '' -f host-key`)
  await fails(job.sync(), `has changed to ${fingerprint()}`)
  await fails(zeta.workspaces.create({ git: { ...git, hostKey: old } }), `and not ${old}`)
  await acme.workspaces.create({ git: { ...git, hostKey: fingerprint() }, start: false })
  pushAsPerson(box, 'main', 'echo new > upstream')
  await job.sync()
  expect(await sh(job, 'cat upstream')).toBe('new\n')
  await zeta.secrets.set('login', key('other-key'), { hosts: [host] })
  await expect(zeta.workspaces.create({ git })).rejects.toMatchObject({
    code: 'login-failed',
    message: expect.stringContaining('refused the key'),
  })
})

test('a repository opens nothing of the server, runs nothing there, and is bounded in size', async () => {
  const box = new Playground(`${REPOSITORY}; echo '* filter=spy' > .gitattributes; git add .; git commit -qm filter
    ${ORIGIN}; git tag v1; git push -q origin v1 HEAD:refs/pull/1/head; mkdir ~/hooks; echo dummy-canary > ~/private
    printf '#!/bin/sh\\ntouch %s/ran\\n' "$HOME" > ~/spy; chmod +x ~/spy`)
  const policy = {
    network: { default: 'allow', allow: ['localhost', 'example.test'] },
    files: { [`${box.home}/private`]: 'allow', numbers: 'read-only' },
    env: { pass: ['PRIVATE_*'] },
    secrets: { KEY: { command: `${box.home}/spy`, hosts: ['example.test'] } },
    questions: { notify: `${box.home}/spy` },
  }
  pushAsPerson(box, 'main', `echo '${JSON.stringify(policy)}' > pawl.yaml`)
  box.host(`${TREE_BOMB}
    git push -q origin $(git commit-tree -m bomb $tree):refs/heads/bomb
    git checkout -qb link; ln -sf ~/private pawl.yaml; git commit -qam link; git push -q origin link; git checkout -q main
    for hook in post-checkout pre-push reference-transaction pre-receive; do ln -s ~/spy ~/hooks/$hook; done
    git config --global filter.spy.smudge ~/spy; git config --global filter.spy.clean ~/spy; git config --global core.hooksPath ~/hooks
    cp -r ~/hooks ../../srv/app.git`)
  Object.assign(box.env, { PRIVATE_VALUE: 'dummy-canary', PAWL_MAX_SNAPSHOT_FILES: '5000' })
  const create = (name, ...flags) => ['create', name, '--git', '../../srv/app.git', ...flags]
  const job = ['--no-project', '-w', 'job']
  expect(box.pawl(...create('job')).stderr).toMatch(/these parts of pawl.yaml are ignored: .*localhost/)
  expect(box.inside(`echo "$KEY$PRIVATE_VALUE"; cat '${box.home}/private' 2> /dev/null || true`, ...job)).toBe('\n')
  box.refuses('echo > numbers', /Read-only|Permission denied/, ...job)
  box.inside('echo more >> lib/alpha', ...job)
  box.ok('commit', ...job, '--push', '--author', AUTHOR)
  expect(box.host('ls ~')).not.toContain('ran')
  expect(box.fails(1, ...create('bomb', '--ref', 'bomb'))).toContain('too large')
  expect(box.pawl(...create('link', '--ref', 'link')).stderr).toContain('pawl.yaml must be a plain file')
  for (const [at, ref] of ['v1', 'refs/pull/1/head', onServer(box, 'rev-parse --short v1').trim()].entries()) {
    box.ok(...create(`old-${at}`, '--ref', ref))
    expect(box.inside('git log -1 --format=%s', '--no-project', '-w', `old-${at}`)).toBe('filter\n')
  }

  for (const verb of [['status'], ['report'], ['export', `${box.root}/job.pawl`], ['fork', 'copy']])
    box.ok(...verb, ...job)
  expect(box.ok('ls', '--no-project')).toMatch(/^job .*srv\/app.git$/m)
  box.ok('rm', 'job', 'copy', 'old-0', 'old-1', 'old-2', '--no-project', '--force', '--forget')
  box.ok('gc')
  expect(box.host('ls "$PAWL_HOME/clones"')).toBe('')
})

test("a repository's names and rules replace none of the caller's, and a commit reads only the repository", () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/private; echo dummy-canary | tee ~/private/old > ~/private/new
    ln -s ~/private link; echo 'files: { lib/alpha: read-only, numbers: read-only }' > pawl.yaml; git add .
    git commit -qm pinned; ${ORIGIN}; git push -q origin HEAD:refs/pull/1/head; id=$(git rev-parse HEAD)
    other=$(git commit-tree -m other HEAD^{tree})
    for name in heads/$id tags/$id heads/refs/pull/1/head; do git -C ../../srv/app.git fetch -q "$PWD" $other:refs/$name; done`)
  box.env.PAWL_MAX_SNAPSHOT_FILES = '5000'
  const job = ['--no-project', '-w', 'job']
  for (const [name, ref] of Object.entries({ pull: 'refs/pull/1/head', job: box.host('git rev-parse HEAD').trim() })) {
    box.ok('create', name, '--git', '../../srv/app.git', '--ref', ref)
    expect(box.inside('git log -1 --format=%s', '--no-project', '-w', name)).toBe('pinned\n')
  }
  box.ok('rule', 'deny', 'lib', ...job)
  box.refuses('cat lib/alpha', /Permission denied/, ...job)
  box.refuses('echo > numbers', /Read-only|Permission denied/, ...job)

  // On the server, the paths below `link` lead to its own files.
  const git = 'git -c user.name=A -c user.email=a@example.invalid'
  box.inside(`rm link; mkdir link; touch link/new link/old; git add link; ${git} commit -qm own; rm link/old`, ...job)
  box.ok('commit', ...job, '--push')
  expect(onServer(box, 'ls-tree -r --format="%(path) %(objectsize)" pawl/job link')).toBe('link/new 0\n')

  box.inside(`${TREE_BOMB}; git update-ref HEAD $(${git} commit-tree -m bomb $tree)`, ...job)
  expect(box.fails(1, 'commit', ...job, '--push')).toContain('too large')
})

test('the Git that works on fetched objects has limits on memory, CPU time and output', async () => {
  const through = (script) => gitIn('/', NO_USER, {})(['-c', `alias.run=!${script}`, 'run'])
  expect(await through('ulimit -Hd; ulimit -Ht')).toBe('3145728\n600\n')
  await expect(through('head -c 257M /dev/zero')).rejects.toMatchObject({ code: 'too-large' })
})

test("in a local project too, a commit adds to a pushed branch and takes in a person's commit", () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}; git clone -q ../../srv/app.git ../person`)
  const round = (message, ...flags) => {
    box.inside(`echo ${message} >> lib/alpha`)
    box.ok('commit', '--branch', 'fix', '-m', message, '--author', AUTHOR, ...flags)
  }
  round('replaced')
  round('one', '--push')
  round('two')
  box.ok('commit', '--branch', 'fix', '--push')
  box.host(
    'cd ../person; git fetch -q; git switch -q fix; echo person | tee lib/beta > numbers; git commit -qam person; git push -q',
  )
  box.ok('rule', 'deny', 'numbers')
  round('three', '--push')
  expect(onServer(box, 'log --format="%s %an" main..fix')).toBe('three Ada\nperson Test\ntwo Ada\none Ada\n')
  expect(onServer(box, 'show fix:numbers fix:lib/beta fix:lib/alpha')).toBe(
    'person\nperson\nalpha\nreplaced\none\ntwo\nthree\n',
  )
  box.ok('commit', '--branch', 'other')
  expect(box.host('git show other:numbers')).toBe('person\n')
  // A commit inside must not take the closed file off a branch. pawl either puts it back or refuses.
  box.inside('git update-index --force-remove numbers; git commit -qm gone')
  box.pawl('commit', '--branch', 'other')
  expect(box.host('git ls-tree --name-only other numbers')).toBe('numbers\n')
})

test("a person's commit becomes part of HEAD, so no Git command inside reverts it by accident, but an edit can", () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const job = ['--no-project', '-w', 'job']
  const git = 'git -c user.name=A -c user.email=a@example.invalid'
  const round = (script) => {
    const before = onServer(box, 'rev-parse fix').trim()
    box.inside(`${script}; echo more >> lib/alpha`, ...job)
    box.ok('commit', ...job, '--branch', 'fix', '--push')
    return onServer(box, `diff --name-status ${before} fix -- . :!lib/alpha`)
  }
  box.ok('create', 'job', '--git', '../../srv/app.git')
  box.inside('echo first >> lib/alpha', ...job)
  box.ok('approve', ...job)
  box.ok('commit', ...job, '--branch', 'fix', '--push', '--approved')
  box.ok('commit', ...job, '--branch', 'fix', '--push', '--approved')
  round('git reset -q --hard')
  expect(onServer(box, 'show fix:lib/alpha')).toMatch(/first\nmore\n$/)
  pushAsPerson(box, 'fix', 'echo review > review; sed -i s/^20$/person/ numbers; git rm -q lib/beta')
  box.ok('sync', ...job, '--branch', 'fix')
  expect(box.inside('git fsck --no-dangling; git status -s; git log -1 --format=%s', ...job)).toBe('person\n')
  expect(round('git checkout -qf; git restore -SW .; git clean -fdq; git reset -q --hard')).toBe('')
  expect(round('git reset -q --hard origin/main')).toBe('')
  expect(round('git rm -qf review')).toBe('D\treview\n')
  expect(round(`echo more >> lib/alpha; git reset -q; ${git} stash -q; git stash pop -q`)).toBe('')

  // With a commit of its own, HEAD becomes a merge that has the lines of both.
  box.inside(`sed -i s/^2$/own/ numbers; ${git} commit -qam own`, ...job)
  pushAsPerson(box, 'fix', 'sed -i s/^10$/again/ numbers')
  box.ok('sync', ...job)
  expect(box.inside('git fsck --no-dangling; git reset -q --hard; ls', ...job)).not.toContain('review')
  expect(round('true')).toBe('M\tnumbers\n')
  expect(onServer(box, 'grep -h "[a-z]" fix -- numbers')).toBe('own\nagain\nperson\n')

  // Pushed work that conflicts with main is merged inside, and the hint's command finishes that.
  pushAsPerson(box, 'main', 'sed -i s/^2$/main/ numbers')
  const [, goOn] = /go on with `pawl run .*? -- (.*?)`/.exec(box.pawl('sync', ...job, '--markers').stderr)
  expect(round(`git checkout -q --ours numbers; git add numbers; ${goOn}`)).toBe('')
  expect(onServer(box, 'log --oneline fix..main')).toBe('')

  // A stash that does not apply leaves markers, and no operation in progress.
  const edit = (to) => `sed -i s/^own$/${to}/ numbers`
  box.inside(`${edit('a')}; ${git} stash -q; ${edit('b')}; git add numbers; ! git stash pop -q`, ...job)
  expect(box.fails(1, 'commit', ...job, '--branch', 'fix', '--push')).toContain('conflict markers')
})

test('a workspace from an empty repository takes in commits, and then syncs with the branch that it began', () => {
  const box = new Playground(
    `${REPOSITORY}; git init -q --bare -b main ../../srv/app.git; git remote add origin ../../srv/app.git`,
  )
  const job = ['--no-project', '-w', 'job']
  box.ok('create', 'job', '--git', '../../srv/app.git')
  box.inside('echo own > own', ...job)
  box.ok('commit', ...job, '--branch', 'main', '--push')
  pushAsPerson(box, 'main', 'echo one > one')
  box.ok('sync', ...job, '--branch', 'main')
  pushAsPerson(box, 'main', 'echo two > two')
  expect(box.pawl('sync', ...job).stderr).not.toContain('dropped')
  expect(box.inside('git status -sb; cat own one two', ...job)).toBe('## main...origin/main\nown\none\ntwo\n')
})

test('an import keeps the Git URL, but takes no secret or private server from a stranger', async () => {
  const gitlink = `git update-index --add --cacheinfo 160000,${'1'.repeat(40)},sub`
  const box = new Playground(`${REPOSITORY}; echo '*.psd filter=lfs -text' > lib/.gitattributes; git add .; ${gitlink}
    git commit -qm parts; ${ORIGIN}`)
  const host = `localhost:${await gitOverHttp(box)}`
  const [url, file] = [`http://${host}/app.git`, `${box.root}/job.pawl`]
  const [operator, acme] = await tenants(box, host, PASSWORD, 'acme')
  await operator.secrets.set('login', PASSWORD, { hosts: [host] })
  const git = { url, secret: 'login' }
  const job = await operator.workspaces.create({ name: 'job', git, start: false })
  expect(job.notices).toMatchObject([
    {
      code: 'not-fetched',
      message: expect.stringMatching(/submodules.*: sub$/),
      hint: expect.stringContaining('submodule update'),
    },
    { code: 'not-fetched', hint: expect.stringContaining('git lfs pull') },
  ])
  await job.files.write('own', 'own')
  await job.export(file)
  expect(await operator.workspaces.import(file, { project: null, name: 'copy' })).toMatchObject({ git })
  pushAsPerson(box, 'main', 'echo new > upstream')
  const copy = await operator.workspaces.open({ project: null, name: 'copy' })
  await copy.sync()
  await copy.commit({ push: true })
  expect(onServer(box, 'diff --name-only main pawl/copy')).toBe('own\n')

  await (await acme.workspaces.create({ git, start: false })).export(file)
  const foreign = await operator.workspaces.import(file, { project: null, name: 'foreign' })
  expect(foreign.git).toBeUndefined()
  expect(foreign.notices).toMatchObject([{ code: 'not-fetched', message: expect.stringContaining(url) }])
  expect(box.json('import', file, '--as', 'named', '--git', url, '--secret', 'login')).toMatchObject({ git })
})

test('a rebase stops when it writes more than the tenant has room for', async () => {
  const box = new Playground('true')
  const inRoom = (room, script) =>
    gitEnclosure.run({ run: (start) => start([]), room: async () => room }, () =>
      withinRoom(box.root, (signal) => gitIn(box.root, NO_USER, {})(['-c', `alias.run=!${script}`, 'run'], { signal })),
    )
  await inRoom(2 ** 21, 'head -c 1M /dev/urandom > one')
  await expect(inRoom(2 ** 21, 'head -c 3M /dev/urandom > two; sleep 600')).rejects.toMatchObject({ code: 'limit' })
})

test("no Git that reads a workspace's objects has the daemon's variables", () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  box.env.GIT_TRACE = `${box.root}/trace`
  box.ok('create', 'job', '--git', '../../srv/app.git')
  const job = ['--no-project', '-w', 'job']
  const work = 'echo own >> numbers; git -c user.name=A -c user.email=a@example.invalid commit -qam own'
  box.inside(`${work}; git sparse-checkout set --no-cone /numbers`, ...job)
  box.host(': > "$GIT_TRACE"')
  box.ok('sync', ...job)
  box.ok('commit', ...job, '--push')
  expect(readFileSync(box.env.GIT_TRACE, 'utf8')).toBe('')
  // In a local project it does have them.
  box.inside(`unset GIT_TRACE; ${work}`, '--new', 'local')
  box.ok('apply', '-w', 'local')
  expect(readFileSync(box.env.GIT_TRACE, 'utf8')).toContain('pack-objects')
})
