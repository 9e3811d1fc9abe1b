// A write through a mapping need not move a file's times.
import { execFileSync } from 'node:child_process'
import { mkdtempSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const python = (box, code) => box.ok('run', '/usr/bin/python3', '-c', `import mmap, os, time\n${code}`)

test('a late write reaches every name of a mapped file, also when the first name is gone', () => {
  const box = new Playground()
  python(
    box,
    `maps = []
for name in 'ab':
  fd = os.open(name, os.O_RDWR | os.O_CREAT); os.ftruncate(fd, 4096)
  maps.append(mmap.mmap(fd, 0)); maps[-1][:3] = b'old'; os.link(name, name + '2')
os.unlink('b'); time.sleep(2)
for each in maps: each[:3] = b'new'`,
  )
  box.ok('apply')
  expect(box.host('head -qc3 a a2 b2')).toBe('newnewnew')
})

test('on tmpfs, a page that is read and then written is stored, in the same step or the next', () => {
  const home = mkdtempSync('/dev/shm/pawl-test-')
  onTestFinished(() => void execFileSync('sh', ['-c', `chmod -R u+rwX ${home}; rm -r ${home}`]))
  const box = new Playground(REPOSITORY, () => ({ PAWL_HOME: home }))
  const rewrite = (name) => `m = mmap.mmap(os.open('${name}', os.O_RDWR), 0); m[0]; m[:3] = b'new'`
  python(box, `for name in 'ab': open(name, 'wb').write(b'o' * 4096)\ntime.sleep(2)\n${rewrite('a')}`)
  python(box, rewrite('b'))
  box.ok('apply')
  expect(box.host('head -qc3 a b')).toBe('newnew')
})
