import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { fewAtOnce, SharedLock } from './locks.ts'

function gate() {
  let open = () => {}
  const opened = new Promise<void>((resolve) => (open = resolve))
  return { open, opened }
}

test('a waiting task takes the first lane that is free, however busy the others are', async () => {
  const throttled = fewAtOnce()
  const slow = gate()
  const stalled = [1, 2, 3].map(() => throttled(() => slow.opened))
  expect(await Promise.all([1, 2, 3, 4, 5].map((n) => throttled(() => n)))).toEqual([1, 2, 3, 4, 5])
  stalled.push(throttled(() => slow.opened))
  let hasRun = false
  const fifth = throttled(() => (hasRun = true))
  await setImmediate()
  expect(hasRun).toBe(false)
  slow.open()
  expect(await fifth).toBe(true)
})

test('an exclusive task waits for the shared ones, and later ones wait for it', async () => {
  const [lock, slow, order] = [new SharedLock(), gate(), [] as string[]]
  const tasks = [
    lock.shared(() => slow.opened.then(() => order.push('slow'))),
    lock.shared(() => order.push('beside it')),
    lock.exclusive(() => setImmediate().then(() => order.push('exclusive'))),
    lock.shared(() => order.push('later')),
  ]
  await setImmediate()
  slow.open()
  await Promise.all(tasks)
  expect(order).toEqual(['beside it', 'slow', 'exclusive', 'later'])
})

test('an exclusive task that gives up lets the later ones in', async () => {
  const [lock, slow] = [new SharedLock(), gate()]
  const stalled = lock.shared(() => slow.opened)
  expect(await Promise.all([lock.tryExclusive(5, () => 'ran'), lock.shared(() => 'later')])).toEqual([
    undefined,
    'later',
  ])
  slow.open()
  await stalled
  expect(await lock.tryExclusive(0, () => 'ran')).toBe('ran')
})
