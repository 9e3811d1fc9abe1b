// `diff --stat`, `diff --name-only` and `log -n`. Git's own output is the standard for the first two.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const LONG = 'a/very/long/path/that/goes/on/and/on/until/it/no/longer/fits/in/the/width/of/a/terminal'

const PROJECT = `${REPOSITORY}; mkdir -p src/old src/deep/er; seq 100 200 > src/old/moved; seq 300 320 > src/deep/er/up
  seq 400 420 > plain; printf 'a\\0b' > image; printf 'c\\0d' > icon; echo run > script; echo end > unended; echo t > turns
  git add .; git commit -qm second`

const WORK = `seq 5 1000 > numbers; rm lib/beta; echo changed > lib/alpha; chmod +x script; printf end > unended
  mkdir -p src/new empty ${LONG}; mv src/old/moved src/new/; mv src/deep/er/up src/deep/; mv plain renamed; mv icon lib/
  printf 'a\\0bcdef' > image; ln -s numbers link; ln -sf numbers turns; touch blank; seq 40 > ${LONG}/file
  for name in 'with space' 'café' 'qu"ote' "$(printf 'new\\nline\\t\\033[2J')" "$(printf 'bad\\377')"; do echo "x$name" > "$name"; done`

test('diff --stat and --name-only print what Git prints', () => {
  const box = new Playground(PROJECT)
  expect(box.ok('diff', '--stat') + box.ok('diff', '--name-only')).toBe('')
  box.inside(WORK)
  box.host(`cp -a . ../copy; cd ../copy; ${WORK}; git add -A`)
  for (const [columns, options] of [
    [80, '--name-only'],
    [80, '--stat'],
    [30, '--stat'],
    [200, '--stat'],
    [80, '--stat -- lib/alpha lib/beta'],
    [80, '--stat -- script'],
    [80, '--stat -- image'],
    [80, '--stat -- numbers'],
    [80, '--name-only -- src'],
  ]) {
    const ours = box.host(`COLUMNS=${columns} pawl diff ${options}`)
    expect(ours, `${options} in ${columns}`).toBe(
      box.host(`cd ../copy; COLUMNS=${columns} git diff --cached ${options}`),
    )
  }
  expect(box.json('diff', '--stat', '--', 'numbers', 'image')).toEqual([
    { path: 'image', kind: 'modified', insertions: 0, deletions: 0, binary: { before: 3, after: 7, differs: true } },
    { path: 'numbers', kind: 'modified', insertions: 970, deletions: 4 },
  ])

  box.inside('echo more >> lib/alpha; echo built > cache/output')
  expect(box.ok('diff', '--name-only', '1..2')).toBe('cache/output\nlib/alpha\n')
  const onTerminal = box.host(`NO_COLOR=1 script -qec 'pawl diff --stat 1..2' /dev/null`)
  expect(onTerminal).toMatch(/^ lib\/alpha \| 1 \+\r\n 1 file changed, 1 insertion\(\+\)\r\n1 ignored file not shown/)
  expect(box.pawl('diff', '--stat', '--name-only').stderr).toContain('cannot be used with')
})

test('log -n prints the end of the log, after any filter', async () => {
  const box = new Playground()
  const slow = await box.pausedStep(':', 'echo slow > slow')
  for (const name of ['a', 'b', 'c']) box.inside(`echo ${name} > ${name}`)
  await slow.finish()
  const numbers = (text) => [...text.matchAll(/^step (\d+)/gm)].map(([, step]) => Number(step))
  expect(numbers(box.ok('log'))).toEqual([2, 3, 4, 1])
  expect(numbers(box.ok('log', '-n', '2'))).toEqual([4, 1])
  expect(box.ok('log', '--max-count', '99')).toBe(box.ok('log'))
  expect(box.pawl('log', '-n0')).toMatchObject({ status: 0, stdout: '', stderr: '' })
  expect(box.json('log', '-n', '1', '--', 'a', 'b').map(({ step }) => step)).toEqual([3])
  expect(box.pawl('log', '-n', 'few').stderr).toContain('It takes a number of steps')

  const following = box.start(box.bin, ['log', '--follow', '-n', '1'])
  await following.until('step 1')
  box.inside('true')
  await following.until('step 5')
  following.child.kill()
  expect(numbers((await following.ended).stdout)).toEqual([1, 5])
})
