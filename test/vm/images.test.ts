import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { thinkingShell, vmPlayground } from '../support/vm.ts'

/** A root with the host's shell and `stat`, and no Node. */
const ROOT = `mkdir ~/root; cd ~/root; mkdir bin etc; for name in sh stat; do cp -L "$(command -v $name)" bin; done
  for library in $(ldd bin/* | grep -o '/[^ ]*\\.so[^ ]*'); do mkdir -p ".$(dirname $library)"; cp -L $library .$library; done
  echo own > etc/owned; ln etc/owned etc/linked; chmod 640 etc/owned; tar -czf ~/tiny.tar.gz --owner=7 --group=8 .`

test('an imported root runs with its own files and owners, and its checkpoints name it when it is gone', async () => {
  const box = vmPlayground({ ownCache: true, setup: ROOT })
  const { id } = box.json('image', 'import', `${box.home}/tiny.tar.gz`)
  expect(box.json('image', 'ls')[0]).toMatchObject({ name: 'tiny', id })
  box.ok('create', 'small', '--image', 'tiny')
  const printed = box.inside(
    'stat -c "%u:%g %a %h" /etc/owned; test ! -e /usr/bin/node; echo edit > lib/alpha',
    '-w',
    'small',
  )
  expect(printed).toBe('7:8 640 2\n')
  expect(box.pawl('run', '-w', 'small', 'pawl', 'status').stderr).toContain('needs Node in the image')
  await thinkingShell(box, 'small')
  box.ok('checkpoint', '-w', 'small', 'ready')
  box.ok('stop', '-w', 'small')
  expect(box.fails(1, 'image', 'rm', 'tiny')).toContain('in use by small')
  box.ok('image', 'rm', 'tiny', '--force')
  expect(box.fails(1, 'restore', '-w', 'small', 'ready')).toContain('needs the image tiny')
  expect(box.ok('diff', '-w', 'small')).toContain('+edit')
  box.host('zcat ~/tiny.tar.gz | pawl image import - --as tiny')
  expect(box.json('restore', '-w', 'small', 'ready').preserved.processes).toBe(true)
})

test('what is no root directory is refused, and leaves no image', () => {
  const box =
    new Playground(`${ROOT}; cd; zcat tiny.tar.gz | head -c 50000 > cut.tar; head -c 50000 tiny.tar.gz > cut.tgz
    seq 1000 > text.tar; : > empty.tar; tar -cf other.tar -C root etc
    mkdir -p trap/bin; ln -s "$HOME" trap/out; tar -cf trap.tar -C trap .; tar -rf trap.tar --transform s,.*,out/escaped, text.tar`)
  const refusal = (file, ...flags) => box.fails(1, 'image', 'import', `${box.home}/${file}`, ...flags)
  for (const file of ['cut.tar', 'cut.tgz', 'text.tar', 'empty.tar'])
    expect(refusal(file), file).toContain('no whole tar')
  expect(refusal('other.tar')).toContain('neither /bin nor /usr')
  expect(refusal('trap.tar')).toContain('no directory')
  expect(refusal('missing.tar')).toContain('no such file')
  expect(refusal('root')).toContain('is a directory')
  expect(refusal('tiny.tar.gz', '--as', '../up')).toContain('cannot be the name')
  expect(refusal('tiny.tar.gz', '--as', 'default')).toContain('is kept')
  expect(box.json('image', 'ls')).toEqual([])
  expect(box.host('ls ~/.cache/pawl/images; test ! -e ~/escaped')).toBe('')
})

test('a missing QEMU or image tool is named with its install command, and so is a wrong image or package', () => {
  const box = new Playground()
  const offer = (...names) =>
    box.host(
      `for name in ${names.join(' ')}; do ln -s "$(PATH='${process.env.PATH}' command -v $name)" '${box.root}/bin'; done`,
    )
  offer('node', 'sh', 'ln', 'unshare', 'git', 'chmod', 'rm')
  box.env.PATH = `${box.root}/bin`
  expect(box.fails(1, 'create', 'vm', '--engine', 'vm')).toContain('apt-get install qemu-system-x86')
  expect(box.pawl('doctor').stdout).toMatch(/warning +vm engine/)
  offer('qemu-system-x86_64')
  expect(box.fails(1, 'create', 'vm', '--engine', 'vm')).toContain('apt-get install mmdebstrap')
  expect(box.fails(1, 'create', 'vm', '--image', 'absent')).toContain('no image named "absent"')
  expect(box.fails(1, 'create', 'vm', '--engine', 'native', '--image', 'default')).toContain('takes no image')
  expect(box.fails(1, 'image', 'build', '--package', 'a;b')).toContain('cannot be the name of a Debian package')
  expect(box.json('ls')).toEqual([])
})

test('packages in pawl.yaml need trust, and so does leaving the VM engine; an older workspace says that it is native', () => {
  const box = new Playground()
  box.inside('true')
  box.host('echo "engine: vm" > pawl.yaml')
  expect(box.pawl('run', 'true').stderr).toContain('made before that with the native one')
  box.ok('trust')
  box.host('echo "engine: native" > pawl.yaml')
  expect(box.fails(125, 'run', 'true')).toContain("share the host's kernel")
  box.host('printf "engine: vm\\nimage: { packages: [jq] }" > pawl.yaml')
  expect(box.fails(1, 'image', 'build')).toMatch(/Debian's jq[\s\S]*pawl trust/)
  expect(box.fails(1, 'create', 'vm')).toContain('pawl trust')
})
