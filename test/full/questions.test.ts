import { userInfo } from 'node:os'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { DENIED, Playground, REPOSITORY } from '../support/playground.ts'
import { serve } from '../support/servers.ts'
import { installSsh } from '../support/ssh.ts'
import { watchQuestions } from '../support/watcher.ts'

const SET_UP = `${REPOSITORY}; echo canary > .env; mkdir -p ~/papers/old; for n in 1 2 3 4 5 6; do echo $n > ~/papers/old/$n; done
  echo top > ~/papers/top; printf 'files: { ~/papers: ask, lib: ask-write }\\n' > pawl.yaml`

test('once covers one access, always makes a rule, and each answer is recorded with who gave it', async () => {
  const box = new Playground(SET_UP)
  const watcher = await watchQuestions(box)
  const { stdout, asked } = await watcher.answering(
    'for n in 1 2 3 4; do cat .env 2>&1 || :; done',
    'once',
    'deny',
    'always',
  )
  expect(stdout).toBe(`canary\ncat: .env: ${DENIED}\ncanary\ncanary\n`)
  expect(asked[0]).toMatchObject({ op: 'read', path: '.env', exe: expect.stringMatching(/cat$/), step: 1 })
  const { answers, effects } = box.json('show')
  expect(answers.map(({ answer, by }) => `${answer} ${by}`)).toEqual(
    ['once', 'deny', 'always'].map((answer) => `${answer} ${userInfo().username}`),
  )
  expect(effects.filter(({ path }) => path === '.env').map(({ outcome }) => outcome)).toEqual([
    'ok',
    'denied',
    'ok',
    'ok',
  ])
  expect(box.json('rule', 'ls')).toContainEqual(expect.objectContaining({ subject: '.env', rule: 'allow' }))
})

test("an approved read gets the host's present file, and cannot be turned into a write", async () => {
  const box = new Playground(SET_UP)
  box.inside('true')
  box.host('for file in .env ~/papers/top; do echo newer > ~/new; mv ~/new $file; done')
  const watcher = await watchQuestions(box)
  const abuse = (file) =>
    `node -e 'const fd = fs.openSync(process.argv[1]); console.log(String(fs.readFileSync(fd)).trim())
    const tries = [() => fs.writeFileSync("/proc/self/fd/" + fd, "x"), () => fs.fchmodSync(fd, 0o777), () => fs.linkSync("/proc/self/fd/" + fd, "h")]
    for (const attempt of tries) try { attempt(); console.log("changed") } catch {}' ${file}`
  for (const file of ['.env', '~/papers/top']) {
    const step = box.start(box.bin, ['run', 'sh', '-c', abuse(file)])
    watcher.reply((await watcher.next()).id, 'once')
    // The write through /proc is a new access.
    watcher.reply((await watcher.next()).id, 'deny')
    expect((await step.ended).stdout).toBe('newer\n')
  }
  expect(box.host('cat .env ~/papers/top')).toBe('newer\nnewer\n')
})

test('a write after approval is held back like any other', async () => {
  const box = new Playground(SET_UP)
  const watcher = await watchQuestions(box)
  const script =
    'cat lib/beta; echo more >> lib/alpha; mkdir lib/sub; echo new > new; mv new lib/sub/; rm lib/beta; echo x > lib/no || true'
  const { stdout, asked } = await watcher.answering(script, 'once', 'once', 'once', 'once', 'deny')
  expect(stdout).toBe('beta\n')
  expect(asked.map(({ op }) => op)).toEqual(['write', 'create', 'rename', 'delete', 'create'])
  expect(box.pending()).toEqual(['added lib/sub/new', 'deleted lib/beta', 'modified lib/alpha'])
  expect(box.host('cat lib/*')).toBe('alpha\nbeta\n')

  expect((await watcher.answering('echo added >> .env; cat .env', 'once', 'once')).stdout).toBe('canary\nadded\n')
  expect(box.ok('diff')).not.toContain('canary')
  expect(box.json('apply').heldBack).toMatchObject([{ path: '.env' }])
  expect(box.host('cat .env lib/alpha')).toBe('canary\nalpha\nmore\n')
  box.ok('rule', 'allow', '.env')
  box.ok('apply')
  expect(box.host('cat .env')).toBe('canary\nadded\n')
})

test('copying a large file up, for an approved write or a rename, is not broken off', async () => {
  const box = new Playground(`${SET_UP}; head -c 200000000 /dev/urandom | tee lib/large > cache/large`)
  const watcher = await watchQuestions(box)
  const script = `node -e 'fs.appendFileSync("lib/large", "x"); fs.renameSync("cache", "moved")'; stat -c %s lib/large moved/large`
  expect(await watcher.answering(script, 'once')).toMatchObject({ status: 0, stdout: '200000001\n200000000\n' })
  expect(watcher.count()).toBe(1)
})

test('a burst is one question that names every path, and always can hold for the directory', async () => {
  const box = new Playground(SET_UP)
  const watcher = await watchQuestions(box)
  const burst = `node -e 'Promise.all([1, 2, 3, 1].map((n) => fs.promises.readFile(os.homedir() + "/papers/old/" + n))).then((all) => console.log(all.join("")))'`
  const { stdout, asked } = await watcher.answering(burst, 'once')
  expect(stdout).toBe('1\n2\n3\n1\n\n')
  expect(asked[0].paths).toHaveLength(3)

  const all = await watcher.answering(
    'cd; for n in 4 5 6; do cat papers/old/$n; done; ls papers; cat papers/top || true',
    ['always', { directory: true }],
    'once',
    'deny',
  )
  expect(all.stdout).toBe('4\n5\n6\nold\ntop\n')
  expect(all.asked.map(({ op }) => op)).toEqual(['read', 'list', 'read'])
  expect(watcher.count()).toBe(4)
})

test('with nobody there an access is denied at once, and can be answered for next time, also through the SDK', async () => {
  const box = new Playground(SET_UP)
  box.refuses(['cat .env', 'cat .env'], DENIED)
  box.ok('daemon', 'stop')
  const [{ id, ...missed }, ...others] = box.json('question', 'ls')
  expect([missed, ...others]).toMatchObject([{ state: 'missed', path: '.env' }])
  box.ok('question', 'answer', String(id), 'once')
  expect(box.fails(1, 'question', 'answer', String(id), 'once')).toContain('no open question')
  expect(box.inside('cat .env; cat .env 2>&1 || :')).toBe(`canary\ncat: .env: ${DENIED}\n`)

  const pawl = await connect({ home: box.env.PAWL_HOME })
  let step = null
  for await (const [question] of pawl.questions.watch({ project: box.project })) {
    step ??= box.start(box.bin, ['run', 'cat', '.env'])
    if (question && (await pawl.questions.answer(question.id, 'once'))) break
  }
  expect((await step.ended).stdout).toBe('canary\n')
})

test('a question runs the notifier, is denied when its time is up, and goes when its process does', async () => {
  const box = new Playground(
    `echo canary > .env; mkdir -p ~/.config/pawl; echo "questions: { timeoutSeconds: 1, notify: 'echo > ~/told' }" > ~/.config/pawl/pawl.yaml`,
  )
  box.refuses('cat .env', DENIED)
  expect(box.host('cat ~/told')).toMatch(/cat wants to read \.env/)
  box.host("echo 'questions: { timeoutSeconds: 600 }' > pawl.yaml")
  expect(box.pawl('run', '--timeout', '1', 'cat', '.env').status).toBe(124)
  await expect.poll(() => box.json('question', 'ls')).toMatchObject([{ state: 'missed' }])
})

test('when the daemon dies, what waited is denied, and files and the network stay closed', async () => {
  const box = new Playground(SET_UP)
  const port = await serve(box, "server = http.createServer((_, reply) => reply.end('reached'))")
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  const watcher = await watchQuestions(box)
  box.start(box.bin, [
    'run',
    'sh',
    '-c',
    `(cat .env; cat ~/papers/top; curl -s localhost:${port}; echo end) > result 2> /dev/null`,
  ])
  await watcher.next()
  await box.crash(box.json('daemon', 'status').pid)
  await expect.poll(() => box.host('cat "$PAWL_HOME"/workspaces/*/files/upper-*/result')).toContain('end')
  expect(box.inside('cat result')).toBe('end\n')
  box.refuses('cat .env', DENIED)
  expect(box.inside(`curl -s localhost:${port}`)).toBe('reached')
})

test('when the supervisor dies, so does what waited, and the next one has its gates', async () => {
  const box = new Playground(SET_UP)
  const watcher = await watchQuestions(box)
  const step = box.start(box.bin, ['run', 'sh', '-c', 'cat ~/papers/top; cat .env'])
  await watcher.next()
  await box.crash(box.supervisors()[0])
  expect(await step.ended).toMatchObject({ status: 125, stdout: '' })
  watcher.child.stdin.end()
  await watcher.ended
  box.refuses(['cat ~/papers/top', 'cat .env'], DENIED)
})

test('Git stores an approved file whole, or fails if its size has changed since it looked', async () => {
  const box = new Playground(`${REPOSITORY}; echo canary > .env`)
  const watcher = await watchQuestions(box)
  const add = 'git add --force .env; git show :.env; git update-index --force-remove .env'
  expect((await watcher.answering(add, 'once')).stdout).toBe('canary\n')
  box.host('echo longer >> .env')
  expect(await watcher.answering('git stash --all -q', 'always')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Stale'),
  })
  box.inside('git stash -uq; git stash pop -q')
  box.ok('apply')
  expect(box.host('cat .env')).toBe('canary\nlonger\n')
})

test('a copy of an approved file has its mode and time, also after a sandbox was made inside', async () => {
  const box = new Playground(`${SET_UP}; chmod 640 .env ~/papers/top; chmod 750 ~/papers/old
    touch -d 2020-02-02 .env ~/papers/top`)
  const host = installSsh(box)
  const watcher = await watchQuestions(box)
  const fetch = async (script, questions = 1) => {
    const { ended } = box.start('sh', ['-ec', script])
    for (let left = questions; left > 0; left--) watcher.reply((await watcher.next()).id, 'once')
    expect(await ended).toMatchObject({ status: 0 })
  }
  box.inside('unshare -Urm mount --rbind . /mnt')
  await fetch(`rsync -a ${host}:app/.env ../by-rsync`)
  await fetch(`sftp -qp ${host}:app/.env ../by-sftp`)
  await fetch(`ssh ${host} tar -cC app .env | tar -xp --transform s/.env/by-tar/ -C ..`)
  await fetch(`rsync -a ${host}:papers/top ../from-directory`)
  const described = (file) => box.host(`stat -c '%a %Y' ${file}; cat ${file}`)
  for (const name of ['by-rsync', 'by-sftp', 'by-tar']) expect(described(`../${name}`), name).toBe(described('.env'))
  expect(described('../from-directory')).toBe(described('~/papers/top'))
  expect(box.inside('stat -c %a ~/papers/old')).toBe('750\n')
})

test('a file that asks does so by any path, and nobody reads its stand-in', async () => {
  const box = new Playground(SET_UP)
  const watcher = await watchQuestions(box)
  const sandbox = (script) => `unshare -Urm sh -ec 'mount --rbind . /mnt; ${script}'`
  const chroot = 'mkdir -p /tmp/root; mount --rbind / /tmp/root; unshare --root /tmp/root --wd /mnt'
  const read = async (script, answer) => {
    const { ended } = box.start(box.bin, ['run', '-q', '--', 'sh', '-c', script])
    const question = await watcher.next()
    expect(question, script).toMatchObject({ op: 'read', path: '.env' })
    watcher.reply(question.id, answer)
    return ended
  }
  for (const script of [
    sandbox('cat /mnt/.env'),
    sandbox('cd /mnt; cat .env'),
    sandbox('ln -sf /mnt/.env link; cat link'),
    sandbox('touch /tmp/other; mount --bind .env /tmp/other; cat /tmp/other'),
    sandbox(`ln -sf /mnt/.env link; ${chroot} cat link`),
    sandbox(`${chroot} cat /../mnt/.env`),
    sandbox('cd /mnt; ln -sf /proc/self/cwd/.env link; cat link'),
    'cat /proc/$$/cwd/.env; true',
    'ln -sf /proc/self/cwd/.env link; cat link',
    'exec cat /proc/self/task/$$/cwd/.env',
  ])
    expect(await read(script, 'once'), script).toMatchObject({ status: 0, stdout: 'canary\n' })
  expect(await read(sandbox('cat /mnt/.env'), 'deny')).toMatchObject({ status: 1, stdout: '' })
  // What a sandbox has hidden from itself stays hidden, without a question.
  const asked = watcher.count()
  expect(box.inside(sandbox('mount --bind /dev/null .env; cat .env'))).toBe('')
  expect(box.inside(sandbox('mount -t tmpfs none ~/papers; cat ~/papers/top 2>&1 || :'))).toContain('No such file')
  expect(watcher.count()).toBe(asked)
  // The sandbox keeps its copy of the mask after the rule has opened the file.
  const twice = await read(sandbox('cat /mnt/.env .env'), 'always')
  expect(twice).toMatchObject({ status: 0, stdout: 'canary\ncanary\n' })
})

test('a closed file that a sync brings in mid-step has its gate, and a first known_hosts needs no question', async () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/.ssh; echo canary > ~/.ssh/id_rsa`)
  const step = await box.pausedStep(
    'echo host >> ~/.ssh/known_hosts; cat ~/.ssh/known_hosts > /dev/shm/seen',
    'cat /dev/shm/seen; cat .env.local 2>&1 || :',
  )
  box.host('echo canary > .env.local')
  box.ok('sync')
  expect(await step.finish()).toBe(`host\ncat: .env.local: ${DENIED}\n`)
  expect(box.json('question', 'ls')).toMatchObject([{ path: '.env.local' }])
})

test('a file that is closed while the workspace runs can be read with approval, also after a full scan', async () => {
  const box = new Playground()
  box.inside('true')
  box.ok('rule', 'ask', 'lib/alpha')
  box.inside('true')
  box.ok('checkpoint', 'scanned')
  expect((await (await watchQuestions(box)).answering('cat lib/alpha', 'once')).stdout).toBe('alpha\n')
})
