// Templates that are saved from workspaces.
import { randomBytes } from 'node:crypto'
import { readdirSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, served, sh } from '../support/sdk.ts'

const RANDOM = 'od -An -N8 -tx8 /dev/urandom'

test('a template outlasts its workspace and a collection, and its workspaces outlast it', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const policy = { setup: [`${RANDOM} > id`], network: { default: 'deny' } }
  const seed = await pawl.workspaces.create({ project: null, name: 'seed', policy, env: { WORD: 'kept' } })
  const id = await sh(seed, 'printf "1\\n2\\n3\\n4\\n5\\n" > list; cat id')
  box.ok('template', 'save', 'tools', '--no-project', '-w', 'seed')
  box.ok('rm', 'seed', '--no-project', '--force', '--forget')
  box.ok('gc')
  box.ok('daemon', 'stop')

  box.ok('create', 'one', '--template', 'tools')
  const one = await pawl.workspaces.get('one', { project: null })
  const two = await pawl.workspaces.create({ template: 'tools' })
  const plain = await pawl.workspaces.create({ project: null, name: 'plain' })
  expect(await sh(one, 'cat id; echo $WORD')).toBe(`${id}kept\n`)
  expect(await sh(plain, 'ls; echo own > own')).toBe('')
  expect(box.ok('diff', '--no-project', '-w', 'one')).toBe('')
  expect(box.ok('rule', 'ls', '--no-project', '-w', 'one')).toMatch(/deny +any other host/)

  // Workspaces of one template merge from it, and one with another start takes nothing away.
  await sh(one, 'sed -i s/1/one/ list')
  await sh(two, 'sed -i s/5/five/ list')
  for (const other of [two.name, 'plain']) box.ok('merge', other, '--no-project', '-w', 'one')
  expect(await sh(one, 'cat id list own')).toBe(`${id}one\n2\n3\n4\nfive\nown\n`)

  const unused = await pawl.workspaces.create({ template: 'tools', start: false })
  await pawl.templates.save('tools', { workspace: plain })
  expect(await sh(await pawl.workspaces.create({ template: 'tools' }), 'ls')).toBe('own\n')
  await pawl.templates.remove('tools')
  await pawl.gc()
  expect(await sh(unused, 'cat id')).toBe(id)
  expect((await pawl.fsck()).problems).toEqual([])
  await unused.remove()
  await expect(pawl.workspaces.create({ template: 'tools' })).rejects.toThrow('there is no template "tools"')
  await expect(pawl.templates.save('a b', { workspace: plain })).rejects.toThrow('cannot be the name of a template')

  for (const each of await pawl.workspaces.list({ project: null })) box.ok('rm', each.name, '--no-project', '--force')
  box.ok('gc', '--removed')
  expect(readdirSync(`${box.env.PAWL_HOME}/deltas`)).toEqual([])
})

test('fsck finds damage to a file that only a template has, and a repair mends it from a good copy', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const content = randomBytes(200_000)
  const seed = await pawl.workspaces.create({ project: null, name: 'seed' })
  await seed.files.write('tool', content)
  await pawl.templates.save('tools', { workspace: seed })
  box.ok('rm', 'seed', '--no-project', '--force', '--forget')
  box.ok('gc')
  box.ok('daemon', 'stop')
  box.host('printf damage | dd of="$(ls -S "$PAWL_HOME"/packs/*.pack | head -1)" bs=1 seek=100000 conv=notrunc 2>&1')
  const { problems, notices } = await pawl.fsck({ repair: true })
  expect(problems).toEqual([expect.stringMatching(/^the template tools of the tenant local, .*tool: /)])
  expect(notices).toMatchObject([{ code: 'damaged', message: expect.stringContaining('the template tools') }])

  writeFileSync(`${box.project}/tool`, content)
  box.inside('true')
  expect((await pawl.fsck({ repair: true })).problems).toEqual([])
  expect(await sh(await pawl.workspaces.create({ template: 'tools' }), 'cksum < tool')).toBe(box.host('cksum < tool'))
})

test("a shared template gives away nothing private, and a tenant's own is unknown to the others", async () => {
  const box = new Playground(`${REPOSITORY}; echo KEY=PRIVATE-env > .env; head -c 3000000 /dev/zero > large
    git remote add origin https://me:PRIVATE-git@example.invalid/app`)
  const policy = {
    setup: [`${RANDOM} > cache/id`],
    checks: { test: 'true' },
    files: { '~/notes': 'allow', lib: 'read-only' },
    network: { default: 'deny', allow: ['localhost:5432', '10.1.2.3', 'example.invalid'] },
    sshAgent: 'allow',
    questions: { notify: 'true' },
    secrets: { API: { command: 'printf PRIVATE%s -command', hosts: ['example.invalid'] } },
  }
  writeFileSync(`${box.project}/pawl.yaml`, JSON.stringify(policy))
  box.ok('trust')
  const id = box.inside('echo PRIVATE-home > ~/file; cat cache/id')
  box.inside('mkdir -p .agent; echo PRIVATE-note > .agent/handoff.md')
  box.ok('template', 'save', 'project', '--shared')
  box.host('echo edited in place >> large')

  box.ok('create', 'bare', '--no-project', '--env', 'API_TOKEN=PRIVATE-variable', '--env', 'MODE=fast')
  const fill = `mkdir -p .ssh .claude/projects/-a app; echo ok > app/main; echo PRIVATE-1 | tee .ssh/id_rsa .bash_history /tmp/log
    echo PRIVATE-2 > .claude/projects/-a/chat.jsonl; echo //example.invalid/:_authToken=PRIVATE-3 > .npmrc
    echo 'export MY_TOKEN=PRIVATE-4' > .bashrc; echo '-----BEGIN PRIVATE KEY----- PRIVATE-5' > app/deploy`
  box.inside(fill, '--no-project', '-w', 'bare')
  box.ok('template', 'save', 'bare', '--shared', '--no-project', '-w', 'bare')
  box.ok('template', 'save', 'unshared', '--no-project', '-w', 'bare')
  box.ok('rm', 'default', '--force', '--forget')
  box.ok('gc')

  const { as } = await served(box)
  for (const name of ['a', 'b']) box.ok('tenant', 'create', name)
  const [a, b] = [await as('--tenant', 'a', '--role', 'admin'), await as('--tenant', 'b', '--role', 'admin')]
  const search = 'env | grep PRIVATE-; grep -rs PRIVATE- /home /tmp; true'
  const app = await a.workspaces.create({ template: 'project' })
  expect(await sh(app, `set +e; ${search}; cat cache/id; wc -c < large`)).toBe(`${id}3000000\n`)
  const rules = JSON.stringify(await a.rules.list({ workspace: app.name }))
  for (const kept of ['example.invalid:443', '"lib"']) expect(rules).toContain(kept)
  for (const gone of ['5432', '10.1.2.3', '~/notes', 'PRIVATE']) expect(rules).not.toContain(gone)
  const bare = await a.workspaces.create({ template: 'bare' })
  expect(await sh(bare, `set +e; ${search}; cat app/main; echo $MODE`)).toBe('ok\nfast\n')

  await expect(a.workspaces.create({ template: 'unshared' })).rejects.toMatchObject({ code: 'not-found' })
  await expect(a.templates.remove('bare')).rejects.toThrow('read-only')
  await expect(a.templates.save('mine', { workspace: app, shared: true })).rejects.toMatchObject({ code: 'forbidden' })
  await expect(b.templates.save('mine', { workspace: app })).rejects.toMatchObject({ code: 'not-found' })
  await a.templates.save('bare', { workspace: app })
  await a.templates.save('mine', { workspace: app })
  const listed = async (pawl) => (await pawl.templates.list()).map(({ tenant, name }) => `${tenant}/${name}`)
  expect(await listed(a)).toEqual(['a/bare', 'a/mine', 'local/project'])
  expect(await listed(b)).toEqual(['local/bare', 'local/project'])
  await expect(b.templates.remove('mine')).rejects.toMatchObject({ code: 'not-found' })

  box.ok('tenant', 'set', 'b', '--max-workspaces', '1', '--ttl', '600')
  await b.workspaces.create({ template: 'bare' })
  expect(await b.workspaces.list()).toMatchObject([{ expiresAt: expect.any(String) }])
  await expect(b.workspaces.create({ template: 'bare' })).rejects.toThrow('1 workspace')
  const agent = await as('--tenant', 'a')
  await expect(agent.workspaces.create({ template: 'mine', policy: { network: { default: 'web' } } })).rejects.toThrow(
    'allows more',
  )
})

test("the repositories in a local project's template have only what their refs reach", () => {
  const setup = `${REPOSITORY}; git clone -q --ref-format=reftable . nested; echo nested >> .git/info/exclude
    for each in . nested; do (cd $each; git branch kept; git tag -m tag v1
      echo PRIVATE-dropped > dropped; git add dropped; git commit -qm PRIVATE-subject; git reset -q --hard HEAD~
      echo PRIVATE-stashed > numbers; git stash -q; git gc -q
      echo PRIVATE-staged | tee numbers > staged; git add numbers staged; rm staged; echo edited > numbers)
    done`
  const git = pinnedGit({ refs: 'files', hash: 'sha1' })
  const box = new Playground(setup, (root) => ({ PATH: `${root}/bin:${git}:${process.env.PATH}` }))
  box.inside('true')
  box.ok('template', 'save', 'project')
  const search = `git cat-file --batch-all-objects --batch | grep -a PRIVATE-; git fsck 2>&1; git stash list; git reflog; git status -s`
  box.ok('create', 'copy', '--template', 'project')
  // The system's Git, which such a workspace has, may not read a reftable.
  box.host('mkdir ../copy; pawl run --no-project -w copy -- tar c . 2> /dev/null | tar x --no-same-owner -C ../copy')
  expect(box.host(`set +e; for each in ../copy nested; do cd $each; ${search}; git tag; done`)).toBe(
    ' M numbers\nv1\n'.repeat(2),
  )
  expect(box.inside('git stash list; git show :staged')).toMatch(/^stash@.*\nPRIVATE-staged\n$/)
})

test('a shared template has only the committed history of each repository, of whatever kind', () => {
  const box = new Playground(`${REPOSITORY}; printf '%s\\n' '/*.git' .jj >> .git/info/exclude
    lfs() { id=$(echo $1 | sha256sum | cut -c-64); at=.git/lfs/objects/$(echo $id | sed -E 's,(..)(..).*,\\1/\\2,')
      mkdir -p $at; echo $1 > $at/$id; printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 9\\n' $id > big; }
    dropped() { git add -A; git commit -qm PRIVATE-message; git update-ref $1 HEAD; git reset -q --hard HEAD~; }
    git clone -q --bare . fixture; git -C fixture update-ref refs/odd HEAD; git init -q sub; git -C sub commit -qm sub --allow-empty
    git submodule -q add ./sub; git submodule -q absorbgitdirs; lfs old-data; git add -A; git commit -qm more
    lfs new-data; git commit -qam newer
    lfs PRIVATE-lfs; dropped refs/original/refs/heads/main
    echo PRIVATE-bare > file; dropped refs/heads/gone; git clone -q --bare . cache.git
    git -C cache.git branch -qD gone; git -C cache.git remote set-url origin https://me:PRIVATE-login@example.invalid/app
    git worktree add -q --detach ../elsewhere gone; git branch -qD gone
    git init -q removed; git -C removed commit -qm PRIVATE-submodule --allow-empty
    git submodule -q add ./removed; git submodule -q absorbgitdirs; git rm -qf removed; git reset -q --hard
    echo PRIVATE-lost | git hash-object -w --stdin; git fsck --lost-found; git notes add -m PRIVATE-note
    mkdir -p .git/git-crypt/keys .jj/repo; echo PRIVATE-other | tee .git/git-crypt/keys/default .git/objects/pack/tmp_pack_a .jj/repo/op`)
  box.inside('true')
  box.ok('template', 'save', 'project', '--shared')
  box.ok('create', 'copy', '--template', 'project')
  const inCopy = (script) => box.inside(`set +e; ${script}; true`, '--no-project', '-w', 'copy')
  const search = `grep -rla PRIVATE- .; for each in $(find . -name objects -not -path '*/lfs/*'); do
    git --git-dir $each/.. cat-file --batch-all-objects --batch | grep -a PRIVATE-; git --git-dir $each/.. fsck 2>&1; done`
  expect(inCopy(search)).toBe('')
  expect(inCopy('git status -s; git -C sub log --format=%s; git -C cache.git log -1 --format=%s')).toBe('sub\nnewer\n')
  expect(inCopy('cat .git/lfs/objects/*/*/* | sort')).toBe('new-data\nold-data\n')
})
