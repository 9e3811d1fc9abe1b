import { expect, test } from 'vitest'
import { fuzzing } from '../../test/support/fuzz.ts'
import { commitOf, seeded, textMaker, withGit } from '../../test/support/merge-cases.ts'
import { hunksBetween, splitLines } from './lines.ts'

const { seed, numRuns } = fuzzing(200)

function randomPairs(count) {
  const random = seeded(seed)
  return Array.from({ length: count }, () => {
    const { make, edit } = textMaker(random)
    const text = make([10, 100, 1500][random(3)])
    return [text, random(10) === 0 ? make(1500) : edit(text, [2, 10, 100][random(3)])]
  })
}

const linesOf = (text) => splitLines(Buffer.from(text))
const applied = (lines, hunks) =>
  hunks.reduceRight((all, hunk) => all.toSpliced(hunk.start, hunk.end - hunk.start, ...hunk.lines), lines)

test("hunks lie where Git's histogram diff puts them", () => {
  const pairs = randomPairs(numRuns)
  const patch = withGit((git) => {
    const filesOf = (side) => Object.fromEntries(pairs.map((pair, at) => [at, pair[side]]))
    const ids = git(['fast-import', '--quiet'], commitOf(1, filesOf(0)) + commitOf(2, filesOf(1), 1))
    // Without context, Git would cut off the common tail before it compares.
    return git(['diff', '--histogram', '--no-indent-heuristic', '--unified=100000', ...ids.trim().split('\n')])
  })
  const files = patch.split(/^diff --git a\//m).slice(1)
  expect(files.length).toBeGreaterThan(numRuns / 2)
  for (const file of files) {
    const [before, after] = pairs[Number.parseInt(file, 10)].map(linesOf)
    let [signs, at] = ['', 0]
    for (const { start, end, lines } of hunksBetween(before, after)) {
      signs += ' '.repeat(start - at) + '-'.repeat(end - start) + '+'.repeat(lines.length)
      at = end
    }
    const expected = file.slice(file.indexOf('\n@@')).match(/^[ +-]/gm)
    expect(signs + ' '.repeat(before.length - at), `pair ${Number.parseInt(file, 10)}`).toBe(expected.join(''))
  }
})

test('hunks lead from one text to the other also when the budget runs out', () => {
  randomPairs(numRuns / 4).forEach((pair, at) => {
    const [before, after] = pair.map(linesOf)
    expect(applied(before, hunksBetween(before, after, [0, 300, 5000][at % 3])).join('')).toBe(pair[1])
  })
})

test('with no budget left, scattered changes among repeated lines still stay apart', () => {
  const random = seeded(1)
  const before = Array.from({ length: 20_000 }, () => `${random(50)}\n`)
  const after = before.map((line, at) => (at % 10 === 5 ? `${random(50)}\n` : line))
  const removed = hunksBetween(before, after, 0).reduce((sum, { start, end }) => sum + end - start, 0)
  expect(removed).toBeLessThanOrEqual(2000)
})
