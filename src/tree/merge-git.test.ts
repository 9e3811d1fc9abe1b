// Real Git is the oracle. PAWL_TEST_SEED varies the cases, and PAWL_TEST_RUNS sets how many there are of each kind.
import { expect, test } from 'vitest'
import { fuzzing } from '../../test/support/fuzz.ts'
import { askGit, seeded, textCase, treeCase } from '../../test/support/merge-cases.ts'
import { mergeFiles } from '../../test/support/trees.ts'

const BATCH = 500
const { seed, numRuns } = fuzzing(300)

/** Case `n` of a run can be made again with `make(seeded(n))`. */
function* batches(make) {
  for (let first = 0; first < numRuns; first += BATCH) {
    const numbers = Array.from({ length: Math.min(BATCH, numRuns - first) }, (_, at) => seed * 1e7 + first + at)
    yield numbers.map((number) => ({ number, sides: make(seeded(number)) }))
  }
}

function outcomeOf(isClean, git) {
  if (!git) return 'gitAborts'
  if (isClean && git.isClean) return git.isEqual ? 'equal' : 'different'
  if (isClean) return 'onlyGitConflicts'
  return git.isClean ? 'onlyPawlConflicts' : 'bothConflict'
}

test.each([
  ['edits among repeated lines', textCase, 0],
  // pawl does not guess which of several identical files was renamed where Git's guess depends on its order of work.
  ['edits, renames, deletions and modes', treeCase, 0.01],
])('a clean merge gives the files that Git gives: %s', (name, make, extraConflicts) => {
  const seen = {
    equal: [],
    bothConflict: [],
    onlyGitConflicts: [],
    onlyPawlConflicts: [],
    different: [],
    gitAborts: [],
  }
  for (const batch of batches(make)) {
    const merges = batch.map(({ sides }) => mergeFiles(...sides))
    askGit(batch.map(({ sides }, at) => [...sides, merges[at].files])).forEach((git, at) => {
      seen[outcomeOf(merges[at].conflicts.length === 0, git)].push(batch[at].number)
    })
  }
  if (process.env.PAWL_TEST_RUNS) {
    console.log(
      name,
      Object.entries(seen)
        .map(([outcome, numbers]) => `${outcome} ${numbers.length}`)
        .join(', '),
    )
  }
  expect(seen.different).toEqual([])
  expect(seen.onlyPawlConflicts.length).toBeLessThanOrEqual(extraConflicts * numRuns)
  expect(seen.onlyGitConflicts.length).toBeLessThanOrEqual(0.01 * numRuns)
  expect(seen.equal.length).toBeGreaterThan(numRuns / 4)
})

test('whichever side is preferred, a line that a side wrote is dropped only at a reported conflict', () => {
  const linesOf = (file) => (file.text ?? file).match?.(/line \d+/g) ?? []
  const allLines = (files) => new Set(Object.values(files).flatMap(linesOf))
  for (const batch of batches(treeCase)) {
    for (const { number, sides } of batch) {
      const options = [{}, { prefer: 'ours' }, { prefer: 'theirs' }, { markers: true }][number % 4]
      const { files, conflicts } = mergeFiles(...sides, options)
      const [old, kept] = [allLines(sides[0]), allLines(files)]
      const isReported = (path) => conflicts.flat().some((key) => `${path}/`.startsWith(`${key}/`))
      for (const [name, side] of [
        ['ours', sides[1]],
        ['theirs', sides[2]],
      ]) {
        const mayLose = (path) => name !== (options.prefer ?? 'ours') && isReported(path)
        const lost = Object.keys(side).filter(
          (path) => !mayLose(path) && linesOf(side[path]).some((line) => !old.has(line) && !kept.has(line)),
        )
        expect(lost, `case ${number}, ${name}`).toEqual([])
      }
    }
  }
})
