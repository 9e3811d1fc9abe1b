import { expect, test } from 'vitest'
import { CHECKOUT, FINGERPRINT, Playground, REPOSITORY } from '../support/playground.ts'

const edit = (line, text) => `sed -i '${line}s/.*/${text}/' numbers`

test('a fork has a past world exactly, with what is outside the project, and outlives its parent', () => {
  const box = new Playground(`${REPOSITORY}; echo old > ~/.rc`)
  box.ok('create', 'main')
  box.inside(
    'mkdir -p cache/deep ~/.local/bin; ln -s ../lib cache/deep/link; echo tool > ~/.local/bin/tool; rm ~/.rc; git commit -qm more --allow-empty',
    '-w',
    'main',
  )
  const look = `${FINGERPRINT}; git log --format=%s; cat ~/.local/bin/tool; test ! -e ~/.rc`
  const then = box.inside(look, '-w', 'main')
  box.inside('rm -r cache lib ~/.local', '-w', 'main')
  expect(box.json('fork', '-w', 'main', 'try', '--at', '1', '--count', '3')).toMatchObject(
    [1, 2, 3].map((n) => ({ name: `try-${n}`, forkedFrom: { name: 'main', step: 1 } })),
  )
  box.ok('rm', 'main', '--force')
  box.ok('gc')
  for (const name of ['try-1', 'try-2']) expect(box.inside(look, '-w', name)).toBe(then)
  expect(box.host('ls "$PAWL_HOME/deltas" | wc -l')).toBe('1\n')
  box.inside(edit(2, 'sibling'), '-w', 'try-2')
  box.ok('merge', '-w', 'try-3', 'try-2')
  expect(box.inside('sed -n 2p numbers', '-w', 'try-3')).toBe('sibling\n')
  expect(box.json('fsck').problems).toEqual([])
})

test('forks are all made or none, and have the rules of their parent', () => {
  const box = new Playground()
  box.ok('create', 'try-2')
  expect(box.fails(1, 'fork', 'try', '--count', '3')).toContain('already has a workspace named try-2')
  expect(box.fails(1, 'fork', 'try', '--count', '100000')).toContain('at most 256')
  expect(box.fails(1, 'fork', 'late', '--at', '9')).toContain('no step 9')
  box.fails(2, 'fork', 'try', '--count', '0')
  expect(box.json('ls').map(({ name }) => name)).toEqual(['try-2', 'default'])
  box.ok('rule', 'deny', 'lib/alpha', '-w', 'default')
  box.ok('fork', 'child', '--label', 'team=red')
  box.refuses('cat lib/alpha', '-w', 'child')
  expect(box.json('ls', '--label', 'team=red')).toMatchObject([{ name: 'child' }])
})

test('a conflict names every path and changes nothing, until markers are asked for or a side is chosen', () => {
  const box = new Playground()
  box.ok('fork', 'try')
  box.inside(`${edit(2, 'ours')}; rm lib/beta; echo ours > ~/.history`)
  box.inside(`${edit(2, 'theirs')}; echo theirs > lib/beta; echo new > new; echo theirs > ~/.history`, '-w', 'try')
  const before = box.inside(FINGERPRINT)
  expect(box.fails(1, 'merge', 'try')).toMatch(/Nothing was changed\.\n {2}lib\/beta\n {2}numbers \(line 2\)\nhint/)
  box.fails(1, 'merge', 'try', '--markers')
  expect(box.inside(FINGERPRINT)).toBe(before)
  box.ok('merge', 'try', '--theirs')
  expect(box.inside('sed -n 2p numbers; cat lib/beta new')).toBe('theirs\ntheirs\nnew\n')
  box.ok('undo')
  expect(box.inside(FINGERPRINT)).toBe(before)
  box.ok('merge', 'try', '--markers', '--ours')
  expect(box.inside('grep -c "^<<<<<<<" numbers; cat ~/.history; test ! -e lib/beta')).toBe('1\nours\n')
  expect(box.fails(1, 'apply')).toContain('conflict markers')
  box.fails(1, 'merge', 'default')
  expect(box.fails(1, 'merge', 'nobody')).toContain('it has default, try')
})

test('work is merged once, in either direction, and again after it was taken back', () => {
  const box = new Playground()
  const lines = (...flags) => box.inside('sed -n "2p;20p" numbers', ...flags)
  box.ok('fork', 'try')
  box.inside(edit(2, 'first'), '-w', 'try')
  box.ok('merge', 'try')
  box.inside(edit(2, 'second'), '-w', 'try')
  box.inside(edit(20, 'parent'))
  box.ok('checkpoint', 'before')
  box.ok('merge', 'try')
  expect(lines()).toBe('second\nparent\n')
  expect(box.json('merge', 'try').step).toBeUndefined()
  for (const back of [['undo'], ['restore', 'before']]) {
    box.ok(...back)
    expect(lines()).toBe('first\nparent\n')
    box.ok('merge', 'try')
    expect(lines()).toBe('second\nparent\n')
  }
  box.inside(edit(2, 'third'))
  box.ok('merge', '-w', 'try', 'default')
  expect(lines('-w', 'try')).toBe('third\nparent\n')
})

test("a merge brings commits and deletions outside the project, and takes the host's changes for nobody's", () => {
  const box = new Playground(`${REPOSITORY}; echo host > ~/.rc`)
  box.ok('create', 'main')
  box.ok('fork', '-w', 'main', 'try')
  box.inside('sleep 600 &', '-w', 'main')
  box.inside('echo fork > lib/alpha; git commit -qam fork; rm ~/.rc', '-w', 'try')
  box.host('echo edited > lib/beta')
  box.ok('sync', '-w', 'try')
  box.ok('merge', '-w', 'main', 'try')
  expect(box.inside('git log --format=%s; git status --short; git fsck; test ! -e ~/.rc', '-w', 'main')).toBe(
    'fork\nfirst\n M lib/beta\n',
  )
  expect(box.pending('-w', 'main')).toEqual([`deleted ${box.home}/.rc`, 'modified lib/alpha'])

  box.ok('create', 'stranger')
  box.inside('echo s > s', '-w', 'stranger')
  expect(box.json('merge', '-w', 'main', 'stranger').step.changes).toEqual([{ path: 's', kind: 'added' }])
})

test('diff compares workspaces, and the graph shows what forked, failed, passed and was kept', () => {
  const box = new Playground()
  box.ok('run', 'true')
  box.ok('fork', 'try', '--count', '2')
  box.pawl('run', '-w', 'try-1', 'sh', '-c', 'echo a > x; false')
  box.ok('run', '-w', 'try-2', 'sh', '-c', 'echo b > x')
  expect(box.ok('diff', 'try-1..try-2')).toContain('-a\n+b\n')
  expect(box.json('diff', 'try-1:0..try-1:1')).toEqual([{ path: 'x', kind: 'added' }])
  expect(box.json('diff', 'try-2')).toEqual([{ path: 'x', kind: 'deleted' }])
  box.fails(1, 'diff', 'nobody:1')
  box.ok('merge', 'try-2')
  expect(box.ok('log', '--graph').replace(/ +[\d.]+s/g, '')).toBe(
    [
      '○      default  start',
      '✓      default  step 1  true  exit 0',
      '├─○    try-1    forked from default at 1',
      '├─┼─○  try-2    forked from default at 1',
      "│ ✗ │  try-1    step 1  sh -c 'echo a > x; false'  exit 1",
      "│   ✓  try-2    step 1  sh -c 'echo b > x'  exit 0  kept in default",
      '◆───╯  default  step 2  merge try-2 at 1\n',
    ].join('\n'),
  )
})

test('an agent forks its workspace, works there and merges, and reaches no other fork', () => {
  const box = new Playground()
  box.ok('fork', 'theirs')
  const script = `pawl fork mine; pawl run -w mine -- sh -c 'echo x > x'; pawl merge mine; pawl rm mine --force; cat x
    for verb in 'merge theirs' 'diff theirs' 'rm default --force' 'token create' 'preview 80' pause; do pawl $verb || echo no; done`
  expect(box.inside(script)).toBe(`x\n${'no\n'.repeat(6)}`)
})

test('the best-of-N example keeps the attempt that passes', () => {
  const box = new Playground(`cp -r '${CHECKOUT}/examples/best-of-n/project/.' .`)
  const printed = box.host(`node '${CHECKOUT}/examples/best-of-n/run.js' .`)
  expect(printed).toMatch(/attempt-1: failed\nattempt-2: passed\nattempt-3: failed\n[\s\S]*\+.*toSorted/)
  box.inside('node --test', '-w', 'best')
  expect(box.json('ls').map(({ name }) => name)).toEqual(['best'])
})
