import { execFileSync } from 'node:child_process'
import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { editCatalog } from './support/catalog.ts'
import { withOwnMounts } from './support/mounts.ts'
import { FINGERPRINT, isRoot, Playground, REPOSITORY } from './support/playground.ts'

test('an unknown step, checkpoint, workspace or verb is named', () => {
  const box = new Playground()
  for (const verb of ['show', 'undo', 'restore', 'diff', 'kill']) {
    expect(box.fails(1, verb, '99')).toContain('there is no step 99')
    expect(box.fails(1, verb, 'no/such')).toContain('no checkpoint is named "no/such"')
  }
  for (const args of [
    ['status', '-w', 'typo'],
    ['rm', 'typo'],
  ])
    expect(box.fails(1, ...args)).toContain('no workspace named "typo"')
  expect(box.fails(1, 'create', '../escape')).toContain('cannot be the name')
  expect(box.fails(2, 'statsu')).toContain('status')
  expect(box.json('list').map(({ name }) => name)).toEqual(['default'])
})

test('a project that was moved is not mistaken for a new one, and relink brings its work along', () => {
  const box = new Playground()
  box.inside('echo work > lib/alpha')
  box.host('mv ~/app ~/renamed')
  box.project = join(box.home, 'renamed')
  expect(box.fails(125, 'run', 'true')).toContain('pawl relink')
  box.ok('relink')
  expect(box.inside('pwd; cat lib/alpha')).toBe(`${box.project}\nwork\n`)
  box.ok('apply')
  expect(box.host('git status --porcelain')).toBe(' M lib/alpha\n')
})

test('the pending work of a deleted project can still be printed', () => {
  const box = new Playground()
  box.inside('echo work > lib/alpha')
  const gone = box.project
  expect(box.host('rm -rf ~/app; pawl status 2>&1 || :')).toContain('the current directory was deleted')
  box.project = box.home
  for (const verb of ['status', 'apply']) expect(box.fails(1, verb, '--project', gone)).toContain('moved or deleted')
  box.ok('gc')
  expect(box.ok('diff', '--project', gone)).toContain('-alpha\n+work\n')
  box.ok('rm', 'default', '--force', '--project', gone)
  expect(box.json('ls', '--all')).toEqual([])
})

test("an apply that fills the project's disk changes nothing", () => {
  const box = new Playground(':')
  const { stdout, stderr } = withOwnMounts(
    box,
    'mount -t tmpfs -o size=1m none ~/app',
    `cd ~/app; echo old > a; pawl run -q sh -c 'echo new > a; head -c 2000000 /dev/urandom > big'
    pawl apply || echo "status $?"; ls -A; cat a; pawl apply a; cat a`,
  )
  expect(stderr).toContain('the disk is full')
  expect(stdout).toBe('status 1\na\nold\nnew\n')
})

test('a mount below the home directory is still seen and protected', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/drive ~/docs`)
  const { stdout } = withOwnMounts(
    box,
    'mount -t tmpfs none ~/drive',
    `echo host > ~/drive/file; pawl rule allow ~/drive; pawl rule allow ~/docs
    pawl run -q sh -ec 'cat ~/drive/file; echo agent | tee ~/new ~/docs/new > ~/drive/file'
    cat ~/drive/file; ls ~/docs; pawl run -q cat ~/drive/file`,
  )
  expect(stdout).toBe('host\nhost\nagent\n')
})

test.skipIf(isRoot)('unprivileged, what cannot be read is named, empty inside, and never replaced', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir vault; echo a > vault/a; echo secret > closed; chmod 000 closed vault`,
  )
  expect(box.pawl('run', 'true').stderr).toMatch(/cannot read (vault, closed|closed, vault)/)
  box.inside('rm -f closed; rmdir vault')
  expect(box.fails(1, 'apply', 'closed')).toContain('cannot be read')
  expect(box.fails(1, 'apply', 'vault')).toContain('vault')
  box.ok('undo')
  box.host('chmod 700 closed vault')
  expect(box.inside('cat closed vault/a')).toBe('secret\na\n')
})

test('a damaged pack is named by fsck, and nothing is applied from it', () => {
  const box = new Playground()
  box.inside('echo fine > a-small')
  box.inside('head -c 900000 /dev/urandom > big')
  box.ok('daemon', 'stop')
  box.host('printf damage | dd of="$PAWL_HOME/packs/1.pack" bs=1 seek=5000 conv=notrunc')
  const before = box.host(FINGERPRINT)
  expect(box.pawl('fsck')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/big: object \S+ in \S+1.pack does not match/),
  })
  expect(box.fails(1, 'apply')).toContain('the store is damaged')
  expect(box.host(FINGERPRINT)).toBe(before)
  box.ok('apply', 'a-small')
  box.ok('rm', 'default', '--force')
  box.ok('fsck')
})

test('fsck finds an event that was changed, and a log that was cut short', () => {
  const box = new Playground()
  box.inside('rm numbers')
  editCatalog(box, 'DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)')
  expect(box.pawl('fsck').stdout).toContain('the end of the log is missing')
  editCatalog(box, "UPDATE events SET body = replace(body, 'rm numbers', 'ls')")
  expect(box.pawl('fsck').stdout).toContain('altered at event 2, in step 1')
})

test('a catalog that is newer, older than the first release, or no catalog at all, is refused and left as it is', () => {
  const box = new Playground()
  box.inside('true')
  const catalog = () => box.host('cksum "$PAWL_HOME/catalog.db"')
  for (const format of [99, 4, 1]) {
    editCatalog(box, `PRAGMA user_version = ${format}`)
    const before = catalog()
    expect(box.fails(125, 'run', 'true')).toContain(`has format ${format}`)
    expect(catalog()).toBe(before)
  }
  box.host('cd "$PAWL_HOME"; rm catalog.db*; seq 5000 > catalog.db')
  expect(box.fails(1, 'status')).toContain('the catalog is damaged')
  expect(box.host('seq 5000 | cmp - "$PAWL_HOME/catalog.db"')).toBe('')
})

test('an invalid pawl.yaml stops run and names its line, but not looking or undoing', () => {
  const box = new Playground()
  box.inside('echo x > file')
  box.host("printf 'version: 1\\nrecord: some\\n' > pawl.yaml")
  expect(box.fails(125, 'run', 'true')).toContain('pawl.yaml:2')
  expect(box.ok('diff')).toContain('+x')
  box.ok('undo')
  box.host("echo 'engine: vm' > pawl.yaml")
  expect(box.pawl('run', 'true').stderr).toContain('asks for the vm engine')
})

test('a project over the limit is refused with its biggest directories, and skip is the remedy', () => {
  const box = new Playground('mkdir sets src; touch src/a; cd sets; seq 150 | xargs touch', () => ({
    PAWL_MAX_SNAPSHOT_FILES: '100',
  }))
  expect(box.fails(125, 'run', 'true')).toMatch(/limit is 100 files[\s\S]*sets\/ +150 files[\s\S]*skip: \[sets\]/)
  box.host("echo 'skip: [sets]' > pawl.yaml")
  expect(box.inside('ls sets | wc -l')).toBe('150\n')
})

const HOMES = {
  'is the default one, inside the home directory': () => ({ PAWL_HOME: '' }),
  'is inside the project': (root) => ({ PAWL_HOME: `${root}/home/app/cache/pawl` }),
  'is too long for a socket path, with commas and colons': (root) => ({
    PAWL_HOME: `${root}/${'lóng, name: '.repeat(12)}`,
  }),
  'is on another filesystem': () => {
    const home = mkdtempSync('/dev/shm/pawl-test-')
    onTestFinished(() => void execFileSync('sh', ['-c', `chmod -R u+rwX ${home}; rm -r ${home}`]))
    return { PAWL_HOME: home }
  },
}
for (const [name, env] of Object.entries(HOMES)) {
  test(`everything works when PAWL_HOME ${name}`, () => {
    const box = new Playground(REPOSITORY, env)
    box.inside('echo new > lib/alpha; git commit -qam new; echo x > ~/file')
    box.ok('gc')
    expect(box.inside('cat ~/file; find ~ -name catalog.db')).toBe('x\n')
    box.ok('apply')
    expect(box.host('git log --format=%s; git status --porcelain')).toBe('new\nfirst\n')
    expect(box.pending()).toEqual([`added ${box.home}/file`])
  })
}

test('a PAWL_HOME that cannot be made is named', () => {
  const box = new Playground(REPOSITORY, (root) => ({ PAWL_HOME: `${root}/home/app/numbers/pawl` }))
  expect(box.fails(125, 'run', 'true')).toContain('numbers/pawl')
})

test('first commands that race to start the daemon share one, and one workspace', async () => {
  const box = new Playground()
  const runs = [1, 2, 3, 4].map((n) => box.start(box.bin, ['run', 'touch', `file${n}`]).ended)
  expect((await Promise.all(runs)).map(({ status }) => status)).toEqual([0, 0, 0, 0])
  expect(box.json('log').map(({ changes }) => changes.length)).toEqual([1, 1, 1, 1])
  expect(box.supervisors()).toHaveLength(1)
})

test('doctor passes here, and run refuses in its words where namespaces are switched off', () => {
  const box = new Playground()
  expect(box.json('doctor').filter(({ status }) => status === 'failed')).toEqual([])
  box.ok('daemon', 'stop')
  const script = `echo 0 > /proc/sys/user/max_user_namespaces; pawl doctor; echo "doctor $?"; pawl run touch ran; echo "run $?"; pawl daemon stop`
  const { stdout, stderr } = box.exec('unshare', ['-Ur', 'sh', '-c', script])
  for (const text of [stdout, stderr])
    expect(text).toMatch(/user namespaces are switched off\n.*user.max_user_namespaces=15000/)
  expect(stdout).toMatch(/doctor 1\nrun 125\n$/)
  box.host('test ! -e ran')
})

test("damage to the CLI's compiled form does no harm, and is mended", () => {
  const box = new Playground()
  const compiled = '"$PAWL_HOME"/run/compiled-*'
  box.inside('true')
  box.host(
    `for file in ${compiled}; do yes | dd of="$file" bs=1k seek=1 count=100 conv=notrunc iflag=fullblock status=none; done`,
  )
  const damaged = box.host(`cksum ${compiled}`)
  expect(box.inside('echo fine')).toBe('fine\n')
  expect(box.host(`cksum ${compiled}`)).not.toBe(damaged)
})

test('unprivileged, a directory that appears beside a mount keeps following the host', () => {
  const box = new Playground(REPOSITORY, (root) => ({ TMPDIR: join(root, 'busy') }))
  box.host('mkdir -p "$TMPDIR/disk"')
  const read = 'pawl run -q -- sh -c \'cat "$TMPDIR"/new/a "$TMPDIR"/new/b 2> /dev/null || :\''
  const { stdout } = withOwnMounts(
    box,
    'mount -n -t tmpfs none "$TMPDIR/disk"',
    `pawl run true; mkdir "$TMPDIR/new"; echo old > "$TMPDIR/new/a"; sleep 0.1; ${read}; ${read}
    (cd "$TMPDIR/new"; echo new > next; mv next a; echo added > b); ${read}`,
  )
  expect(stdout).toMatch(/^old\nold\nnew\nadded\n/)
})

test('unprivileged, a workspace starts while directories come and go beside a mount', () => {
  const box = new Playground(REPOSITORY, (root) => ({ TMPDIR: join(root, 'busy') }))
  const churn =
    'n=0; while [ ! -e "$TMPDIR/end" ]; do n=$((n + 1)); mkdir "$TMPDIR/$n"; rm -rf "$TMPDIR/$((n - 5))"; done'
  box.host('mkdir -p "$TMPDIR/disk"')
  box.start('sh', ['-c', churn])
  const { stdout } = withOwnMounts(
    box,
    'mount -n -t tmpfs none "$TMPDIR/disk"',
    'for n in 1 2 3 4; do pawl run sh -c "echo $n >> count"; pawl stop >&2; done; pawl run cat count; touch "$TMPDIR/end"',
  )
  expect(stdout).toMatch(/^1\n2\n3\n4\n/)
})
