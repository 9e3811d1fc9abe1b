// What a guest sees, and what it can do.
import { expect, test } from 'vitest'
import { ABSENT, DENIED, FINGERPRINT } from '../support/playground.ts'
import { serve } from '../support/servers.ts'
import { vmPlayground } from '../support/vm.ts'
import { watchQuestions } from '../support/watcher.ts'

const TIMES = `find . -name .git -prune -o -type f -printf '%T@ %p\\n' | LC_ALL=C sort | cksum`

test('it has the project exactly, its own kernel, no network card and nothing else of the host', () => {
  const box = vmPlayground({
    setup: `mkdir many empty; for n in $(seq 400); do : > many/file-with-a-long-name-$n; done; echo odd > "$(printf 'caf\\351')"
      echo first > '!first'; ln -s nowhere dangling; chmod 750 lib; chmod 400 numbers; truncate -s 3M sparse; echo end >> sparse
      echo private > ~/diary`,
  })
  const made = box.pawl('create', 'vm')
  expect(made.stderr).toMatch(/QEMU (emulates|runs) the guest/)
  const inside = (script) => box.inside(script, '-w', 'vm')
  const [own, hosts] = [inside, (script) => box.host(script)].map((run) =>
    run(`(${FINGERPRINT}; ${TIMES}) | od -c | cksum`),
  )
  expect(own).toBe(hosts)
  expect(inside('id -u; echo $HOME; ls /sys/class/net; ls -A ..; git status --short lib')).toBe('0\n/root\nlo\napp\n')
  expect(inside('cat /proc/sys/kernel/random/boot_id')).not.toBe(box.host('cat /proc/sys/kernel/random/boot_id'))
  expect(box.pending('-w', 'vm')).toEqual([])
  expect(box.json('ls')).toMatchObject([
    { engine: 'vm', image: expect.stringMatching(/^default-/), accelerator: expect.any(String) },
  ])
})

test('the agent installs a package and works as another user; that stays on the disk, can be undone, and never reaches the host', () => {
  const box = vmPlayground()
  box.inside('(apt-get install -y hello || { apt-get update && apt-get install -y hello; }) > /dev/null 2>&1')
  expect(box.inside('useradd -m guest; su guest -c "hello; id -un; touch ~/own"')).toBe('Hello, world!\nguest\n')
  expect(box.json('show').effects).toContainEqual(expect.objectContaining({ op: 'create', path: '/home/guest/own' }))
  // No checkpoint holds a FIFO, so only the disk itself can keep one.
  box.inside('mkfifo /srv/fifo; rm /etc/debian_version')
  expect(box.pending()).toEqual(expect.arrayContaining(['added /usr/bin/hello', 'deleted /etc/debian_version']))
  expect(box.fails(1, 'apply', '/usr/bin/hello')).toContain("are not the host's")
  expect(box.json('apply').changes).toEqual([])
  box.ok('undo')
  expect(box.pawl('stop').stderr).toContain('their memory')
  box.host('echo host > lib/alpha')
  expect(box.inside('test -p /srv/fifo; test -s /etc/debian_version; stat -c %U /home/guest/own; cat lib/alpha')).toBe(
    'guest\nhost\n',
  )
  box.ok('gc')
  expect(box.inside('hello; stat -c %U /home/guest/own')).toBe('Hello, world!\nguest\n')
  box.ok('discard')
  box.refuses('ls /usr/bin/hello', ABSENT)
})

test('a closed file enters the guest only when it is allowed', async () => {
  const secret = (name) => `${name}-${'s3cr3t'.repeat(3)}`
  const box = vmPlayground({ setup: `echo ${secret('env')} > cache/moved; echo ${secret('own')} > cache/key` })
  const everywhere = (name) =>
    box.host(`grep -rlaF ${secret(name)} "$PAWL_HOME"/deltas/*/files "$PAWL_HOME"/workspaces/2/vm/saved/ram || :`)
  // The project's snapshot holds both: one under its old name, and one because this workspace has it open.
  box.ok('create', 'open', '--engine', 'native', '--no-setup')
  box.host('mv cache/moved .env')
  box.ok('status')
  box.ok('rule', 'deny', 'cache/key', '-w', 'default')
  box.refuses(['cat .env', 'cat cache/key'], DENIED)
  box.host(`echo ${secret('own')}-edited > cache/key`)
  box.inside('true')
  box.ok('pause')
  expect([everywhere('env'), everywhere('own')]).toEqual(['', ''])

  const watcher = await watchQuestions(box)
  expect(await watcher.answering('cat .env', 'once')).toMatchObject({
    stdout: `${secret('env')}\n`,
    asked: [{ path: '.env' }],
  })
  expect(await watcher.answering('cat .env', 'deny')).toMatchObject({ stdout: '', status: 1 })
  box.ok('rule', 'allow', 'cache/key', '-w', 'default')
  expect(box.inside('cat cache/key')).toBe(`${secret('own')}-edited\n`)
  box.ok('pause')
  expect(everywhere('env')).toContain('ram')
  expect(box.pending()).toEqual([])
})

test('the network is gated, a check knows when it is stale, and work leaves through merge and commit', async () => {
  const box = vmPlayground()
  const port = await serve(box, 'server = http.createServer((_, reply) => reply.end("host"))')
  box.refuses(`curl -sS localhost:${port}`, /^curl: \((7|52|56)\)/)
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  expect(box.inside(`curl -s localhost:${port}`)).toBe('host')

  box.ok('check', 'test', '--', 'cat', 'lib/alpha', '/etc/issue')
  box.inside('echo new > lib/new; git add lib/new; git commit -qm inside; touch /etc/unrelated')
  expect(box.json('check', '--list')).toMatchObject([{ status: 'fresh' }])
  box.inside('echo edited >> /etc/issue; echo uncommitted > lib/beta')
  expect(box.json('check', '--list')).toMatchObject([{ status: 'stale', changed: ['/etc/issue'] }])

  box.ok('commit', '-m', 'from a guest')
  expect(box.host('git log --format=%s:%an pawl/default')).toBe('from a guest:Test\ninside:Test\nfirst:Test\n')
  box.ok('create', 'native', '--engine', 'native')
  expect(box.pawl('merge', '-w', 'native', 'default').stderr).toContain('left out what default changed outside')
  expect(box.pending('-w', 'native')).toEqual(['added lib/new', 'modified lib/beta'])
})

test('resize starts it again with the new size and its files, and refuses a size that cannot work', () => {
  const box = vmPlayground()
  box.inside('echo kept > /var/tmp/file; sleep 600 > /dev/null 2>&1 &')
  expect(box.fails(1, 'resize', '--memory', '64MiB')).toContain('at least')
  expect(box.json('resize', '--cpus', '2', '--memory', '640MiB')).toMatchObject({
    state: 'running',
    preserved: { processes: false },
    notices: [{ message: expect.stringContaining('are kept in checkpoint') }],
  })
  expect(box.inside("cat /var/tmp/file; nproc; awk '/MemTotal/ { print ($2 > 512 * 1024) }' /proc/meminfo")).toBe(
    'kept\n2\n1\n',
  )
  box.ok('fork', 'kid')
  expect(box.inside('nproc', '-w', 'kid')).toBe('2\n')
})

test('a workspace with no project can be a virtual machine', () => {
  const box = vmPlayground()
  const [{ name }] = box.json('image', 'ls').filter(({ packages }) => packages?.includes('gdb'))
  box.ok('create', 'bare', '--no-project', '--image', name, '--no-setup')
  box.ok('resize', '-w', 'bare', '--no-project', '--memory', '512MiB')
  expect(box.inside('pwd; echo $HOME; echo a > file', '-w', 'bare', '--no-project')).toBe('/home/user\n/home/user\n')
  expect(box.pending('-w', 'bare', '--no-project')).toEqual(['added file'])
})

test('a skipped directory starts empty, Git does not take its files for deleted, and apply says what it leaves there', () => {
  const box = vmPlayground({ policy: 'skip: [lib]' })
  expect(box.inside('ls lib; echo own > lib/made; echo 31 >> numbers; git commit -qam edit')).toBe('')
  expect(box.pawl('apply').stderr).toContain('left out lib/made')
  expect(box.host('git status --short; git ls-files lib')).toBe('lib/alpha\nlib/beta\n')
  expect(box.fails(1, 'apply', 'lib/made')).toContain('`skip:`')
})
