// What an apply would run into, the resolution of conflicts, and the commits that are pending, through the API.
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

async function reviewing(box) {
  const { url, token } = await served(box)
  const headers = { authorization: `Bearer ${token('--role', 'reviewer')}` }
  const call = async (path, body, id = 1) => {
    const request = body ? { method: 'POST', headers, body: JSON.stringify(body) } : { headers }
    return (await fetch(`${url}/v1/workspaces/${id}/${path}`, request)).json()
  }
  const conflict = (path) => call(`conflict?${new URLSearchParams({ path })}`)
  const resolve = async (path, resolution, version) =>
    call('conflict/resolve', { path, resolution, version: version ?? (await conflict(path)).version })
  const conflicts = async () => (await call('preflight')).conflicts.map(({ path }) => path).sort()
  return { call, conflict, resolve, conflicts }
}

test('each kind of conflict is listed, resolved without touching the host, undone, and then applied', async () => {
  const box = new Playground(
    `${REPOSITORY}; printf 'a\\r\\nb\\r\\n\\351\\r\\nc' > dos; printf '\\0a' > blob; seq 100 140 > moved`,
  )
  box.inside(`sed -i 's/^2$/agent/; s/^10$/only agent/; s/^20$/agent too/' numbers; echo agent > lib/alpha; rm lib/beta
    sed -i 's/^a/A/; s/^c/C/' dos; printf '\\0agent' > blob; mv moved to-agent; echo agent > new; echo 'follow: false' > pawl.yaml`)
  box.host(`sed -i 's/^2$/user/; s/^15$/only user/; s/^20$/user too/' numbers; rm lib/alpha; echo user > lib/beta
    sed -i 's/^a/1/; s/^c/3/' dos; printf '\\0user' > blob; mv moved to-user; echo user > new`)
  const { call, conflict, resolve, conflicts } = await reviewing(box)
  const steps = box.kinds().length
  expect(await conflicts()).toEqual(['blob', 'dos', 'lib/alpha', 'lib/beta', 'moved', 'new', 'numbers'])
  expect(await call('preflight')).toEqual({
    conflicts: expect.anything(),
    heldBack: [{ path: 'pawl.yaml', reason: 'it sets the rules for pawl' }],
    notices: [],
  })
  expect(box.kinds()).toHaveLength(steps)

  const numbers = await conflict('numbers')
  expect(numbers.clashes).toMatchObject([
    { line: 2, before: '1\n', base: '2\n', workspace: 'agent\n', host: 'user\n', after: '3\n4\n5\n' },
    { line: 20, workspace: 'agent too\n', host: 'user too\n' },
  ])
  expect((await resolve('numbers', ['host'])).error.message).toContain('give 2 choices')
  expect((await resolve('blob', ['host'])).error.message).toContain('take one side whole')
  expect((await conflict('../.gitconfig')).error.code).toBe('not-found')
  box.host('echo later >> numbers')
  expect((await resolve('numbers', 'host', numbers.version)).error.message).toContain('changed since you looked')

  const before = box.host('cksum numbers dos blob new lib/*; ls')
  await resolve('numbers', ['both', 'host'])
  await resolve('dos', [{ text: 'é\nx' }, 'both'])
  await resolve('blob', 'host')
  await resolve('lib/beta', 'host')
  await resolve('new', 'workspace')
  expect((await conflict('moved')).related.sort()).toEqual(['to-agent', 'to-user'])
  await resolve('moved', 'workspace')
  // This one changes no file of the workspace, and is a step all the same.
  const { step } = await resolve('lib/alpha', 'workspace')
  expect(await conflicts()).toEqual([])
  box.ok('undo', String(step.step))
  expect(await conflicts()).toEqual(['lib/alpha'])
  expect(box.pawl('run', 'true').stderr).not.toContain('not following')
  await resolve('lib/alpha', 'workspace')
  expect(box.host('cksum numbers dos blob new lib/*; ls')).toBe(before)

  box.ok('apply')
  expect(box.host('grep [a-z] numbers; cat lib/* new; ls to-*; tr -d "\\0" < blob')).toBe(
    'user\nagent\nonly agent\nonly user\nuser too\nlater\nagent\nuser\nagent\nto-agent\nuser',
  )
  box.host(`printf 'é\\r\\nx\\r\\nb\\r\\n\\351\\r\\n3\\r\\nC' | cmp - dos`)
  expect(box.pending()).toEqual(['added pawl.yaml'])
})

test('markers that a sync left are resolved too, as is a conflict with a commit, and a fork inherits a rejection', async () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha; echo agent > lib/beta')
  box.host('echo user > lib/alpha')
  box.ok('sync', '--markers')
  const { call, resolve, conflicts } = await reviewing(box)
  expect(await call('preflight')).toEqual({
    conflicts: [{ path: 'lib/alpha', kind: 'markers' }],
    heldBack: [],
    notices: [],
  })
  await resolve('lib/alpha', ['both'])
  box.host('echo user > lib/beta; git commit -qm mine lib/beta')
  expect(await conflicts()).toEqual(['lib/beta'])
  await resolve('lib/beta', 'workspace')

  // A command that read the file before it was resolved, and writes it after, has not seen the host's lines.
  const stale = await box.pausedStep('echo agent > late; old=$(cat late)', 'echo "$old again" > late')
  box.host('echo user > late')
  await resolve('late', ['both'])
  await stale.finish()
  expect(await conflicts()).toEqual(['late'])
  await resolve('late', 'host')
  box.host('rm late')

  box.ok('fork', 'other')
  await call('approvals', { reject: true, comment: 'no' })
  expect((await call('preflight')).rejection).toMatchObject({ comment: 'no', inherited: false })
  expect((await call('preflight', undefined, 2)).rejection).toMatchObject({ comment: 'no', inherited: true })
  box.ok('approve')
  box.ok('apply')
  expect(box.host('cat lib/*; git log --format=%s; git status -s')).toBe(
    'user\nagent\nagent\nmine\nfirst\n M lib/alpha\n M lib/beta\n',
  )
})

test('the commits that each ref gains and loses are those that Git lists, in nested repositories too', async () => {
  const box = new Playground(
    `${REPOSITORY}; git commit -q --allow-empty -m doomed; git branch old; git branch spare HEAD^`,
  )
  box.inside(`git reset -q --hard HEAD^; git branch -qD old spare; git switch -qc side; echo 1 > 'é f'; git rm -q numbers
    git add .; git commit -qm 'On the side' -m "$(git rev-parse HEAD)"; git switch -q main; echo 2 > lib/alpha; git commit -qam two
    git merge -q --no-edit side; git tag -am note v1; echo 3 > lib/beta; git add lib/beta; git config alias.x '!id'
    git init -q inner; git -C inner commit -q --allow-empty -m nested`)
  const { call } = await reviewing(box)
  const [own, inner] = (await call('git')).sort((a, b) => a.path.length - b.path.length)
  const refs = Object.fromEntries(own.refs.map((ref) => [ref.name.replace(/^refs\/\w+\//, ''), ref]))
  const subjects = (commits) => commits?.latest.map(({ message }) => message.split('\n')[0])
  expect(refs.main.gained.latest.map(({ id }) => `${id}\n`).join('')).toBe(
    box.inside(`git rev-list --topo-order ${refs.main.from}..main`),
  )
  expect(refs.main.gained.latest[0]).toMatchObject({ merge: true, files: [] })
  expect([refs.main.lost, refs.old.lost, refs.spare.lost].map(subjects)).toEqual([['doomed'], ['doomed'], undefined])
  expect(refs.side.gained.latest).toMatchObject([
    {
      message: expect.stringMatching(/^On the side\n\n[\da-f]{40}$/),
      files: [
        { path: 'numbers', kind: 'deleted' },
        { path: 'é f', kind: 'added' },
      ],
    },
  ])
  expect(refs.v1).toEqual({ name: 'refs/tags/v1', to: box.inside('git rev-parse v1').trim() })
  expect(await call('git?step=1')).toEqual(await call('git'))
  expect(own).toMatchObject({ staged: ['lib/beta'], files: [{ path: '.git/config', kind: 'modified' }] })
  expect(inner).toMatchObject({ path: 'inner/.git', kind: 'added', files: [] })
  expect(inner.refs.flatMap(({ gained }) => subjects(gained) ?? [])).toEqual(['nested'])
})

test('a conflict is resolved while real Claude Code runs, which then reads the result and cannot resolve one itself', async () => {
  const { box, script, headless, requests, calls } = await withAgent('claude')
  const file_path = join(box.project, 'lib/alpha')
  script({
    PLAY: [
      { shell: 'echo agent > lib/alpha; rm lib/beta' },
      { shell: 'cat lib/alpha; until [ -e /dev/shm/go ]; do sleep 0.05; done' },
      { tool: 'Read', input: { file_path } },
    ],
  })
  const running = box.start(box.bin, ['run', 'claude', ...headless('PLAY')])
  running.child.stdin.end()
  await expect.poll(() => requests().length > 1 && calls().length).toBe(2)
  box.host('echo MINE > lib/alpha')
  // The server is in the network that the agent was shut into, so the requests must start there.
  const { url, token } = await served(box)
  const tokens = Object.fromEntries(['viewer', 'agent', 'reviewer'].map((role) => [role, token('--role', role)]))
  const call = (role, path, body) => {
    const flags = ['-sH', `authorization: Bearer ${tokens[role]}`, ...(body ? ['-d', JSON.stringify(body)] : [])]
    return JSON.parse(box.exec('curl', [...flags, `${url}/v1/workspaces/1/${path}`]).stdout)
  }
  expect(call('viewer', 'preflight').conflicts).toEqual([{ path: 'lib/alpha', kind: 'host' }])
  const { version } = call('reviewer', 'conflict?path=lib/alpha')
  const choice = { path: 'lib/alpha', version, resolution: ['both'] }
  for (const role of ['viewer', 'agent']) {
    expect(call(role, 'conflict?path=lib/alpha').error.code).toBe('forbidden')
    expect(call(role, 'conflict/resolve', choice).error.code).toBe('forbidden')
  }
  const { step } = call('reviewer', 'conflict/resolve', choice)
  box.inside('touch /dev/shm/go')
  expect((await running.ended).status).toBe(0)

  expect(requests().at(-1)).toMatch(/1\S*MINE\\n\s*2\S*agent/)
  const changed = box.json('log').filter(({ changes, kind }) => kind !== 'run' && changes.length > 0)
  expect(changed.map(({ kind }) => kind)).toEqual(['tool', 'sync'])
  expect(changed[1].step).toBe(step.step)
  box.ok('apply')
  expect(box.host('cat lib/*')).toBe('MINE\nagent\n')
})
