import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { expect, test } from 'vitest'
import { FINGERPRINT, isRoot, Playground, REPOSITORY } from './support/playground.ts'

test("PAWL_HOME is empty inside, and neither pawl's processes nor its mounts can be reached", () => {
  const box = new Playground()
  const { pid } = box.json('daemon', 'start')
  const script = `ls -A "$PAWL_HOME"; refused() { if "$@" 2> /dev/null; then echo "allowed: $*"; fi; }
    refused touch "$PAWL_HOME/x"; refused umount -l "$PAWL_HOME"; refused umount -l "$PWD"; refused kill -0 ${pid}
    refused ls /proc/1/root/; refused unshare -Urm umount -l "$PAWL_HOME"`
  expect(box.inside(script)).toBe('')
  expect(box.inside('sed -n "s/^CapEff:\\t//p" /proc/self/status')).toBe(
    isRoot ? '00000000800000fb\n' : '0000000000000000\n',
  )
})

test('a second PAWL_HOME inside a workspace says that it cannot work', () => {
  const box = new Playground()
  expect(box.fails(125, 'run', 'env', 'PAWL_HOME=/var/tmp/other', 'pawl', 'run', 'true')).toContain(
    'already a pawl workspace',
  )
})

test('the project and its ancestors cannot be renamed, so mv does not empty them', () => {
  const box = new Playground()
  for (const path of [box.project, box.home])
    expect(box.pawl('run', 'mv', path, `${path}-moved`).stderr).toContain('busy')
  expect(box.pending()).toEqual([])
})

test('/var/tmp is held back, and /dev/shm is private', () => {
  const box = new Playground()
  const name = basename(box.root)
  box.inside(`touch /var/tmp/${name} /dev/shm/${name}`)
  expect([`/var/tmp/${name}`, `/dev/shm/${name}`].filter((path) => existsSync(path))).toEqual([])
  expect(box.ok('diff', '--', '/var/tmp')).toContain(`b/var/tmp/${name}`)
})

test('changes in the home directory are undone, survive gc, and apply only when named', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir -p ~/docs/old; echo keep > ~/docs/old/note; echo rc > ~/.rc`,
  ).showing('~/docs', '~/.rc')
  box.inside('rm -r ~/docs; echo more >> ~/.rc')
  box.ok('undo')
  expect(box.inside('cat ~/docs/old/note ~/.rc')).toBe('keep\nrc\n')
  box.ok('undo', '2')
  box.ok('gc')
  expect(box.inside('ls -A ~; cat ~/.rc')).toBe('.gitconfig\n.rc\napp\nrc\nmore\n')
  box.host('echo later > ~/docs/later')
  expect(box.pawl('apply').stderr).toContain('2 changes outside')
  box.ok('apply', '../docs', join(box.home, '.rc'))
  expect(box.host('find ../docs -type f; cat ~/.rc')).toBe('../docs/later\nrc\nmore\n')
  box.ok('undo')
  expect(box.host('cat ~/docs/old/note ~/.rc')).toBe('keep\nrc\n')
  expect(box.inside('cat ~/.rc; test ! -e ~/docs/old')).toBe('rc\nmore\n')
})

test('a file outside is applied only if the host still has the one that was replaced', async () => {
  const box = new Playground(`${REPOSITORY}; seq 20 | tee ~/after > ~/during`).showing('~/after', '~/during')
  const step = await box.pausedStep('sed -i s/^2$/agent/ ~/after ~/during')
  box.host('sed -i s/^19$/user/ ~/during')
  await step.finish()
  box.host('sed -i s/^19$/user/ ~/after')
  expect(box.json('status').drift).toEqual([join(box.home, 'after')])
  for (const name of ['after', 'during']) expect(box.fails(1, 'apply', `../${name}`)).toContain(name)
  expect(box.host('cat ~/after ~/during | grep -c user')).toBe('2\n')
})

test('what is shown of the home directory is live, also where a write to it was undone', () => {
  const box = new Playground(`${REPOSITORY}; echo 1 > ~/.rc`).showing('~/.rc', '~/.new')
  box.inside('echo agent > ~/.rc; test ! -e ~/.new')
  box.ok('undo')
  box.host('echo 2 > ~/.rc; echo 3 > ~/.new')
  expect(box.inside('cat ~/.rc ~/.new')).toBe('2\n3\n')
  expect(box.pending()).toEqual([])
})

test('a directory in the home that is renamed and made again is restored whole', () => {
  const box = new Playground(`${REPOSITORY}; mkdir -p ~/d/e; echo 1 > ~/d/e/f; echo 2 > ~/d/g`).showing('~')
  const look = `cd ~/d; ${FINGERPRINT}`
  box.inside(`node -e "fs.renameSync(os.homedir() + '/d', os.homedir() + '/moved')"; mkdir ~/d`)
  expect(box.pending()).toEqual(['e/f', 'g'].map((path) => `renamed ${box.home}/d/${path} ${box.home}/moved/${path}`))
  box.ok('restore', '0')
  expect(box.inside(look)).toBe(box.host(look))
})

test('run from the home directory, pawl takes no snapshot and applies what is named', () => {
  const box = new Playground(`${REPOSITORY}; echo 1 > ~/a`)
  box.project = box.home
  box.inside('echo 2 > a; echo 3 > b')
  expect(box.pending()).toEqual(['added b', 'modified a'])
  expect(box.json('ls')[0].snapshotSize).toBe(0)
  box.ok('apply', 'a')
  expect(box.host('cat a; test ! -e b')).toBe('2\n')
})

test('a skipped directory is live and outside the snapshot', () => {
  const box = new Playground(
    "mkdir sets; echo 1 > sets/a; head -c 3000000 /dev/urandom > sets/big; echo 'skip: [./sets/]' > pawl.yaml",
  )
  box.ok('create', 'task')
  box.host('echo 2 > sets/a')
  expect(box.inside('cat sets/a; rm sets/big; echo x > code', '-w', 'task')).toBe('2\n')
  expect(box.json('ls')[0].snapshotSize).toBeLessThan(100_000)
  expect(box.pending('-w', 'task')).toEqual(['added code', 'deleted sets/big'])
  box.ok('apply', '-w', 'task')
  expect(box.host('ls sets; cat code')).toBe('a\nbig\nx\n')
  box.ok('apply', '-w', 'task', 'sets')
  expect(box.host('ls sets')).toBe('a\n')
})

test('changing skip deletes nothing, and waits for processes and for work that is pending there', () => {
  const box = new Playground("mkdir sets; echo 1 > sets/a; echo 'skip: [sets]' > pawl.yaml")
  box.inside('sleep 600 &')
  box.host('mv pawl.yaml ..')
  expect(box.fails(1, 'sync')).toContain('pawl stop')
  box.ok('kill', '1')
  box.ok('sync')
  expect(box.json('apply').changes).toEqual([])
  box.inside('echo 2 >> sets/a')
  box.host('mv ../pawl.yaml .')
  expect(box.fails(125, 'run', 'true')).toContain('pending there: sets/a')
  box.ok('discard', 'sets')
  expect(box.inside('cat sets/a')).toBe('1\n')
  box.ok('restore', '3')
  expect(box.json('apply').changes).toEqual([])
  expect(box.host('cat sets/a')).toBe('1\n')
})

test('work in a directory that was skipped then and is not now is named by restore, and refused by undo', () => {
  const box = new Playground("mkdir sets; echo 1 > sets/a; echo 'skip: [sets]' > pawl.yaml")
  box.inside('echo 2 > sets/a; echo new > sets/b; echo x > code')
  box.ok('undo')
  box.host('rm pawl.yaml')
  box.ok('sync')
  expect(box.fails(1, 'undo', '2')).toContain('`skip:` in pawl.yaml has changed')
  expect(box.pawl('restore', '1').stderr).toMatch(/left out .*sets\/b, because `skip:`/)
  expect(box.pending()).toEqual(['added code'])
  expect(box.inside('cat sets/*')).toBe('1\n')
})

test('restore names a deletion that a new skip keeps it from taking, and does not blame the host', () => {
  const box = new Playground('mkdir sets; echo 1 | tee sets/a > sets/b')
  box.inside('rm sets/a; echo 2 >> sets/b')
  box.ok('undo')
  box.host("echo 'skip: [sets]' > pawl.yaml")
  box.inside('true')
  const { stderr } = box.pawl('restore', '1')
  expect(stderr).toContain('left out sets/a, sets/b, because `skip:`')
  expect(stderr).not.toContain('the host changed')
})

test('apply never writes through a symlink that the workspace made', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/private; echo secret > ~/private/alpha`)
  box.inside('rm -r lib; ln -s ~/private lib')
  box.ok('apply', 'lib')
  box.inside('rm lib; mkdir lib; echo overwritten > lib/alpha')
  box.ok('apply')
  box.ok('restore', '0')
  box.ok('apply')
  expect(box.host('cat ~/private/alpha lib/alpha; ls ~/private')).toBe('secret\nalpha\nalpha\n')
})

test.runIf(isRoot)('as root all of / is copy-on-write, owners survive, and the kernel is out of reach', () => {
  const box = new Playground(`${REPOSITORY}; chown 1234:1234 lib/alpha`)
  const file = `/etc/${basename(box.root)}`
  box.inside(
    `echo x > ${file}; echo more >> lib/alpha; chown 42:43 numbers; test ! -w /proc/sys/kernel/hostname; test ! -w /sys`,
  )
  expect(existsSync(file)).toBe(false)
  expect(box.pending()).toEqual([`added ${file}`, 'modified lib/alpha', 'modified numbers'])
  box.ok('apply')
  expect(box.host('stat -c %u:%g lib/alpha numbers')).toBe('1234:1234\n42:43\n')
  box.ok('undo', '1')
  box.inside(`test ! -e ${file}`)
})
