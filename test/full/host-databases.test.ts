// The snapshot has a consistent copy of a SQLite database that a program on the host is writing.
import { expect, test } from 'vitest'
import { sqlite } from '../support/databases.js'
import { Playground } from '../support/playground.ts'

async function underLoad(load) {
  const box = new Playground()
  const writer = box.start('sh', ['-c', load])
  await writer.until('up\n')
  return { box, writer }
}

test('the first snapshot and later ones have a whole database', async () => {
  const { load, check } = sqlite('wal; pragma synchronous = off')
  const { box, writer } = await underLoad(load)
  const counts = new Set()
  for (let round = 0; round < 5; round++) {
    const { stdout, stderr } = box.pawl('run', '--rm', '--', 'sh', '-c', check)
    expect(stdout, stderr).toMatch(/^ok\n\d+\n$/)
    expect(stderr).not.toContain('may be corrupt')
    counts.add(stdout)
  }
  expect(counts.size).toBeGreaterThan(1)
  expect(writer.child.exitCode).toBe(null)
})

test.each(['wal; pragma locking_mode = exclusive', 'delete'])(
  'a database that cannot be locked without harm is named, and is whole once its writer rests (%s)',
  async (mode) => {
    // With no timeout, a write that finds the database locked ends the writer.
    const { load, check } = sqlite(`${mode}; pragma synchronous = off; pragma busy_timeout = 0`)
    const { box, writer } = await underLoad(load)
    // On a crowded machine the writer can stand still for long enough that a copy succeeds.
    await expect
      .poll(() => box.pawl('run', '--rm', '--', 'true').stderr)
      .toContain('the copy of the database bank.db may be corrupt')
    expect(writer.child.exitCode).toBe(null)
    writer.child.kill('SIGSTOP')
    expect(box.inside(check, '--rm')).toMatch(/^ok\n\d+\n$/)
  },
)
