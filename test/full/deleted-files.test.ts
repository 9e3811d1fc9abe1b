// A workspace must not keep the disk space of a file that the user has deleted.
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { BIN, isRoot, Playground, REPOSITORY } from '../support/playground.ts'

test("the space of a host's deleted file comes back with no further command, also if a command has read it", async () => {
  const box = new Playground(`${REPOSITORY}; mkdir $T`, (root) => ({ T: join(root, 't'), TMPDIR: join(root, 't') }))
  // The mount below it makes each large file directly in it a mount too, as in WSL's /tmp.
  const mounts = `mount -n -t tmpfs -o size=64m none $T; mkdir $T/disk $T/inner; mount -n -t tmpfs none $T/disk
    for file in $T/large $T/inner/large; do head -c 20000000 /dev/zero > $file; done; echo up; exec cat`
  const holder = box.start('unshare', [...(isRoot ? ['-Urm'] : ['-cm', '--keep-caps']), 'sh', '-ec', mounts])
  await holder.until('up')
  box.prefix = [
    'nsenter',
    '-t',
    String(holder.child.pid),
    '-m',
    '-U',
    '--preserve-credentials',
    'env',
    '-C',
    box.project,
  ]
  onTestFinished(() => void box.exec(BIN, ['daemon', 'stop']))
  const megabytesUsed = () => Math.floor(Number(box.host('df -B1 --output=used $T | tail -1')) / 1e6)

  expect(box.inside('cat $T/large $T/inner/large | wc -c')).toBe('40000000\n')
  expect(megabytesUsed()).toBe(40)
  box.host('rm $T/inner/large')
  await expect.poll(megabytesUsed, { timeout: 60_000 }).toBe(20)
  box.host('rm $T/large')
  await expect.poll(megabytesUsed, { timeout: 60_000 }).toBe(0)
  expect(box.inside('cd $T; find . -type f')).toBe('')
})
