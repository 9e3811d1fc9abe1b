import { expect, test } from 'vitest'
import { type ChangeKind, Pace } from './pace.ts'

const HOUR = 3_600_000
type Changes = (now: number) => [string, ChangeKind][]

/** Returns the times of the syncs. */
function play(duration: number, changes: Changes): number[] {
  const pace = new Pace()
  const syncs: number[] = []
  for (let now = 0; now < duration; now += 10) {
    for (const change of changes(now)) pace.note(...change, now)
    const cause = pace.due(now)
    if (!cause) continue
    pace.noteSync(cause, now)
    syncs.push(now)
  }
  return syncs
}

const every =
  (ms: number, name: string, kind: ChangeKind, until = HOUR): Changes =>
  (now) =>
    now % ms === 0 && now < until ? [[name, kind]] : []

test('a burst makes one sync, when it is over', () => {
  expect(play(5000, (now) => (now <= 300 ? [[`file${now}`, 'save']] : []))).toEqual([330])
})

test('a person who saves every few seconds for an hour never waits, even beside a noisy program', () => {
  const [saves, noise] = [every(3000, 'a', 'save'), every(20, 'log', 'output')]
  const syncs = play(HOUR, (now) => [...saves(now), ...noise(now)])
  expect(syncs).toEqual(Array.from({ length: HOUR / 3000 }, (_, n) => n * 3000 + 30))
})

test.each([
  [20, 'output'],
  [1000, 'output'],
  [5000, 'output'],
  [20, 'save'],
  [1000, 'save'],
] as const)(
  'a file that changes every %i ms as %s makes few syncs in an hour, and its last change arrives',
  (ms, kind) => {
    const syncs = play(2 * HOUR, every(ms, 'a', kind))
    expect(syncs.length).toBeLessThan(kind === 'output' ? 15 : 125)
    expect(syncs.at(-1)).toBeGreaterThan(HOUR - ms)
  },
)
