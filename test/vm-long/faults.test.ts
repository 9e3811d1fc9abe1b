// Whatever becomes of a guest, the error says so and the last checkpoint is whole.
import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { order, thinkingShell, typed, vmPlayground, wrapQemu } from '../support/vm.ts'

async function survives(box, fault, reason) {
  await thinkingShell(box)
  box.inside('echo safe > file; echo safe > /etc/outside')
  box.ok('checkpoint', 'last')
  const step = await box.pausedStep('echo unsaved > other')
  await fault(box.supervisors()[0])
  const { status, stderr } = await step.ended
  expect(status).toBe(125)
  expect(stderr).toMatch(reason)
  expect(stderr).toContain('Its checkpoints are whole')
  await expect.poll(() => box.supervisors()).toEqual([])
  expect(box.json('show').cutOff).toBe('lost')
  expect(box.inside('cat file /etc/outside')).toBe('safe\nsafe\n')
  box.ok('restore', 'last')
  await typed(box, 'default', 'shell', 'echo got-$x', /got-40/)
  expect(box.json('fsck').problems).toEqual([])
}

test('a QEMU that is killed', () => {
  const box = vmPlayground()
  return survives(box, (pid) => box.crash(pid), /QEMU was killed/)
})

test('a guest that hangs', () => survives(vmPlayground(), (pid) => process.kill(pid, 'SIGSTOP'), /the guest hung/))

test('a guest whose kernel panics', () => {
  const box = vmPlayground({ ownCache: true, setup: 'rm -r "$XDG_CACHE_HOME"/pawl/templates' })
  wrapQemu(
    box,
    `set -- "\${@/#console=/sysctl.kernel.panic_on_unrecovered_nmi=1 console=}" -qmp unix:own.sock,server=on,wait=off`,
  )
  return survives(box, () => order(box, 'inject-nmi'), /kernel panicked \(NMI/)
})

test('a guest that runs out of memory loses one process, and says so', async () => {
  const box = vmPlayground()
  await thinkingShell(box)
  const { status, stderr } = box.pawl('run', 'tail', '/dev/zero')
  expect(status).toBe(137)
  expect(stderr).toMatch(/ran out of memory[\s\S]*pawl resize --memory/)
  await typed(box, 'default', 'shell', 'echo got-$x', /got-40/)
  expect(box.pawl('run', 'false').stderr).not.toContain('memory')
})

test('a disk that fills up in the middle of a checkpoint or a hibernation refuses it, and the guest goes on', async () => {
  const box = vmPlayground()
  box.ok('daemon', 'stop')
  const holder = box.start('unshare', [
    '-Urm',
    'sh',
    '-ec',
    'mount -n -t tmpfs -o size=2500m none "$PAWL_HOME"; echo up; exec cat',
  ])
  await holder.until('up')
  box.prefix = [
    'nsenter',
    '-t',
    String(holder.child.pid),
    '-U',
    '-m',
    '--preserve-credentials',
    'env',
    '-C',
    box.project,
  ]
  // A running guest may take a block between the two commands, and then there is less room than `df` said.
  const FILL = 'fallocate -l $(df -B1 --output=avail . | tail -1) filler'
  const leave = (size) => box.host(`cd "$PAWL_HOME"; fallocate -l ${size} room; ${FILL} || ${FILL} || ${FILL}; rm room`)
  try {
    box.ok('trust')
    await thinkingShell(box)
    box.ok('checkpoint', 'last')
    await typed(box, 'default', 'shell', 'x=41; head -c 40M /dev/urandom > /dev/shm/noise; echo now-$x', /now-41/)
    // First there is no room in the store, and then none for the copy that a shared machine needs.
    leave('10M')
    expect(box.fails(1, 'checkpoint', 'next')).toContain('the disk is full')
    // It touches memory that it has never used, while there is no room.
    await typed(box, 'default', 'shell', 'head -c 30M /dev/zero > /dev/shm/more; echo full-$x', /full-41/)
    box.host('rm "$PAWL_HOME/filler"')
    box.ok('fork', 'sharer')
    leave('10M')
    expect(box.fails(1, 'pause')).toContain('the disk is full')
    expect(box.fails(1, 'daemon', 'stop')).toContain('default still runs, because it could not hibernate')
    box.host('rm "$PAWL_HOME/filler"')
    await typed(box, 'default', 'shell', 'echo still-$x', /still-41/)
    expect(box.json('log').flatMap(({ names }) => names)).toEqual(['last'])
    box.ok('pause')
    await typed(box, 'default', 'shell', 'echo woken-$x', /woken-41/)
    box.ok('restore', 'last')
    await typed(box, 'default', 'shell', 'echo got-$x', /got-40/)
    expect(box.json('fsck').problems).toEqual([])
  } finally {
    box.pawl('daemon', 'stop')
  }
})

test("where QEMU's memory cannot be read from outside, QEMU writes it out itself", async () => {
  const box = vmPlayground()
  // Nobody but root may look into a program that cannot be read.
  box.host(`cp "$(command -v qemu-system-x86_64)" '${box.root}/bin'; chmod 111 '${box.root}/bin/qemu-system-x86_64'
    ln -s /usr/share /usr/lib '${box.root}'`)
  await thinkingShell(box)
  box.ok('fork', 'kid')
  await typed(box, 'kid', 'shell', 'echo got-$x', /got-40/)
})

test('a daemon that is killed in the middle of a fork or a pause leaves guests that the next one takes up', async () => {
  const box = vmPlayground()
  await thinkingShell(box)
  const interrupt = async (args, hasBegun) => {
    const { pid } = box.json('daemon', 'status')
    const verb = box.start(box.bin, args)
    await expect.poll(hasBegun, { interval: 2 }).toBe(true)
    await box.crash(pid)
    await verb.ended
  }
  const path = (id, name) => join(box.env.PAWL_HOME, `workspaces/${id}/vm`, name)
  await interrupt(['fork', 'kid'], () => existsSync(path(2, 'running/ram')) && !existsSync(path(2, 'rest.json')))
  await typed(box, 'kid', 'shell', 'echo $(grep -o kid /run/pawl/about.json)-$x', /kid-40/)
  const saved = () => statSync(path(1, 'saved/devices'), { throwIfNoEntry: false })?.mtimeMs
  const before = saved()
  await interrupt(['pause'], () => saved() !== before)
  await typed(box, 'default', 'shell', 'echo got-$x', /got-40/)
  expect(box.supervisors()).toHaveLength(2)
})
