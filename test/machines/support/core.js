// The tests that every machine runs. They share one workspace, and each leaves nothing pending.
import { once } from 'node:events'
import { describe, expect, onTestFinished, test } from 'vitest'
import { DENIED, FINGERPRINT } from '../../support/playground.ts'
import { withProject } from './project.js'

/** An address for documentation, which counts as public. Here it is the guest's own. */
const PUBLIC = '203.0.113.7'

/** The whole core set, with `places` as for `withProject`. `more` adds tests that use the same daemon. */
export function coreTests(machine, places = {}, more = () => {}) {
  describe('core', () => {
    const current = withProject(machine, places)
    commandLineTests(current)
    accessTests(current)
    fileTests(current)
    lockTest(current)
    more(current)
  })
}

function commandLineTests(current) {
  test('doctor finds nothing that keeps pawl from working', async () => {
    const findings = JSON.parse(await current.project.host('pawl doctor --json'))
    expect(findings.filter(({ status }) => status === 'failed')).toEqual([])
    expect(findings.find(({ check }) => check === 'kernel')).toMatchObject({ status: 'ok' })
  })

  test("run passes on a command's input, output and status, and says what it did", async () => {
    const { project } = current
    const said = await project.host(`echo typed | pawl run -- sh -c 'cat; rm numbers; exit 3' 2>&1 || echo status $?`)
    expect(said).toMatch(/^typed\n[\s\S]*deleted +numbers\n[\s\S]*status 3\n$/)
    await project.host('test -s numbers')
    await project.workspace.discard()
  })
}

function accessTests(current) {
  test('keys, .env and the store are closed, and a file that asks opens once it is allowed', async () => {
    const { project } = current
    await project.host('mkdir -p ~/.ssh; echo secret > ~/.ssh/id_ed25519; echo TOKEN=secret > .env; echo dear > letter')
    const files = `.env /home/user/.ssh/id_ed25519 ${project.pawlHome}/run/daemon.log`
    const closed = await project.attempt(`for file in ${files}; do cat $file || echo no; done`)
    expect(closed.stdout).toBe('no\nno\nno\n')
    expect(closed.stderr).toContain(`.env: ${DENIED}`)
    expect(closed.denied.map(({ path }) => path)).toContain('.env')

    await project.pawl.rules.set({ path: 'letter', rule: 'ask' }, { project: project.path })
    const questions = project.pawl.questions.watch({ project: project.path })
    await questions.next()
    const reading = project.inside('cat letter')
    for await (const [question] of questions) {
      if (!question) continue
      expect(question).toMatchObject({ op: 'read', path: 'letter' })
      await project.pawl.questions.answer(question.id, 'once')
      break
    }
    expect(await reading).toBe('dear\n')
    await project.pawl.rules.set({ path: 'letter', rule: 'unset' }, { project: project.path })
    await project.host('rm .env letter')
  })

  test('the web is open by name, and a local port only by a rule', async () => {
    const { project } = current
    await project.guest.asRoot(`mkdir -p /srv/site; echo hello > /srv/site/index.html
      busybox ip address add ${PUBLIC}/32 dev lo; echo ${PUBLIC} site.example >> /etc/hosts
      for port in 80 8080; do busybox httpd -p $port -h /srv/site; done`)
    const step = await project.attempt('curl -sS site.example; curl -s localhost:8080 || echo refused')
    expect(step.stdout, step.stderr).toBe('hello\nrefused\n')
    expect(step.denied).toMatchObject([{ op: 'connect', host: 'localhost:8080' }])
    await project.pawl.rules.set({ host: 'localhost:8080', rule: 'allow' }, { project: project.path })
    expect(await project.inside('curl -sS localhost:8080')).toBe('hello\n')
  })
}

/** Such a process hides its open files, so pawl finds it in /proc/locks, whose device numbers differ on Btrfs. */
function lockTest(current) {
  test("apply leaves a file pending while another user's process has it locked", async () => {
    const { guest, path, workspace } = current.project
    await current.project.inside('echo changed > .gitignore')
    const script = `cd ${path}; exec 3< .gitignore; flock 3; chown root .gitignore; echo locked; cat; chown user .gitignore`
    const locker = guest.spawn(script, { user: 'root' })
    onTestFinished(async () => {
      locker.stdin.end()
      await Promise.all([once(locker, 'close'), workspace.discard()])
    })
    await once(locker.stdout, 'data')
    expect((await workspace.apply()).heldBack).toMatchObject([{ path: '.gitignore', closed: true }])
  })
}

/** The tests whose results depend on the filesystems of the project and of PAWL_HOME. */
export function fileTests(current) {
  test('writes are held back, and undo takes them back', async () => {
    const { project } = current
    const before = await project.host(FINGERPRINT)
    expect(await project.inside(FINGERPRINT)).toBe(before)
    const script = 'rm -r lib; mkdir lib; echo new > lib/new; mv cache moved; echo 31 >> numbers; ls lib moved'
    expect(await project.inside(script)).toBe('lib:\nnew\n\nmoved:\nentry\n')
    expect(await project.pending()).toEqual(
      expect.arrayContaining(['added lib/new', 'deleted lib/alpha', 'deleted lib/beta', 'modified numbers']),
    )
    expect(await project.host(FINGERPRINT)).toBe(before)
    await project.workspace.undo()
    expect(await project.inside(FINGERPRINT)).toBe(before)
    expect(await project.pending()).toEqual([])
  })

  test('a fork starts with the pending work, keeps its own apart, and merges back', async () => {
    const { project } = current
    await project.inside('rm -r lib; mkdir lib; echo parent > lib/parent')
    const [fork] = await project.workspace.fork()
    expect(await project.inside('echo fork > lib/fork; ls lib', fork)).toBe('fork\nparent\n')
    expect(await project.inside('ls lib')).toBe('parent\n')
    await project.workspace.merge(fork)
    expect(await project.inside('cat lib/*')).toBe('fork\nparent\n')
    await fork.remove({ force: true })
    await project.workspace.discard()
  })

  test("sync merges the host's edit, apply writes the result, and undo puts the files back", async () => {
    const { project } = current
    await project.inside(
      'sed -i 1s/.*/first/ numbers; rm lib/beta; ln -s alpha lib/link; install -D lib/alpha bin/tool',
    )
    await project.host('sed -i 30s/.*/last/ numbers')
    await project.workspace.sync()
    const [before, wanted] = [await project.host(FINGERPRINT), await project.inside(FINGERPRINT)]
    await project.workspace.apply()
    expect(await project.host(`sed -n '1p;$p' numbers; ${FINGERPRINT}`)).toBe(`first\nlast\n${wanted}`)
    await project.workspace.undo()
    expect(await project.host(FINGERPRINT)).toBe(before)
    await project.workspace.discard()
    await project.host('git checkout -q numbers')
  })

  test('apply refuses a file that the host changed too, and changes nothing', async () => {
    const { project } = current
    await project.inside('echo ours > lib/alpha; touch other')
    await project.host('echo yours > lib/alpha')
    await expect(project.workspace.apply()).rejects.toMatchObject({ code: 'conflict', paths: ['lib/alpha'] })
    expect(await project.host('test ! -e other; cat lib/alpha; git checkout -q lib/alpha')).toBe('yours\n')
    await project.workspace.discard()
  })

  test('a commit made inside reaches the repository, and both it and the store are sound', async () => {
    const { project } = current
    await project.inside('git mv lib library; git commit -qm second; git branch topic')
    expect(await project.host('git log --format=%s')).toBe('first\n')
    await project.workspace.apply()
    const seen = await project.host('git fsck --no-dangling; git status --short; git log --format=%s topic; ls library')
    expect(seen).toBe('second\nfirst\nalpha\nbeta\n')
    expect((await project.pawl.fsck()).problems).toEqual([])
  })
}
