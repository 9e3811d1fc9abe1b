import fc from 'fast-check'
import { expect, test } from 'vitest'
import { CHECKOUT, DENIED, FINGERPRINT, Playground, REPOSITORY } from '../support/playground.ts'
import { connected, sh } from '../support/sdk.ts'

const edit = (line, text) => `sed -i '${line}s/.*/${text}/' numbers`

test('a fork has a past world exactly, with what is outside the project, and outlives its parent', () => {
  const box = new Playground(`${REPOSITORY}; echo old > ~/.rc`).showing('~/.rc')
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
  box.refuses('cat lib/alpha', DENIED, '-w', 'child')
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
  const box = new Playground(`${REPOSITORY}; echo host > ~/.rc`).showing('~/.rc')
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

/** Each line is `WORKSPACE: script`, `host: script` or a verb of pawl's. */
function play(box, lines) {
  return lines
    .trim()
    .split(/\n\s*/)
    .map((line) => {
      const [, where, script] = /^([\w-]+): (.*)/.exec(line) ?? []
      return where === 'host' ? box.host(script) : where ? box.inside(script, '-w', where) : box.ok(...line.split(' '))
    })
    .at(-1)
}

const TWO_FILES =
  'git init -qb main; echo 0 > f; echo 0 > g; echo .env > .gitignore; git add .; git commit -qm first; echo S=1 > .env'

test.each([
  [
    'a merge makes no pending revert of what the other applied',
    'work\n1\nwork\n',
    `m: echo work > f; git commit -qam work
    fork -w m a
    apply -w a
    discard -w m
    a: echo 1 > g
    merge -w m a
    apply -w m
    host: cat f g; git log -1 --format=%s`,
  ],
  [
    "the other's older copy of a host file never wins",
    'h2\na\n',
    `fork a
    host: echo h1 > f
    sync -w a
    host: echo h2 > f
    default: echo m > g
    a: echo a > g
    merge a --theirs
    apply
    host: cat f g`,
  ],
  [
    'merges that crossed lose no edit and bring back no deleted file',
    '0\nB\n',
    `fork -w m t --count 2
    t-1: echo A > f; echo n > new
    t-2: echo B > g
    merge -w m t-1
    merge -w m t-2
    merge -w t-2 t-1
    t-2: echo 0 > f
    m: rm new
    merge -w m t-2
    m: cat f g; test ! -e new`,
  ],
  [
    'merging back leaves a branch on its own commit',
    'A\nfirst\n1\n',
    `fork -w m a
    a: echo 1 > f; git commit -qam A
    m: echo 1 > g; git commit -qam M
    merge -w m a
    merge -w a m
    a: git log --format=%s; cat g`,
  ],
  [
    'taking a merge back does not spread to its source, and a later fork can still get the work',
    'work\n1\n',
    `fork -w m a
    a: echo work > f
    merge -w m a
    m: echo 1 > g
    merge -w a m
    undo -w m 1
    fork -w m c
    merge -w a m
    merge -w c a
    c: cat f g`,
  ],
  [
    'an earlier merge that was undone can be merged again, once',
    'mine\n2\n',
    `fork -w m a
    a: echo 1 > f
    merge -w m a
    a: echo 2 > g
    merge -w m a
    undo -w m 1
    merge -w m a
    m: test $(cat f) = 1; echo mine > f
    a: echo 3 > h
    merge -w m a
    m: cat f g`,
  ],
  [
    'a closed file comes with a later merge, once it is open',
    'S=2\n',
    `fork -w m a
    rule allow -w a .env
    a: echo S=2 > .env; echo 1 > f
    host: pawl merge -w m a 2>&1 | grep 'left out .env'
    rule allow -w m .env
    merge -w m a
    m: cat .env`,
  ],
  [
    'markers name the other workspace, and stop apply wherever they are merged to',
    '>>>>>>> a\n',
    `fork -w m a
    a: echo A > f
    m: echo M > f
    merge -w m a --markers
    fork -w a c
    merge -w c m
    host: pawl apply -w c 2>&1 | grep 'conflict markers'
    c: tail -1 f`,
  ],
])('%s', (_, expected, lines) => {
  const box = new Playground(TWO_FILES)
  box.ok('create', 'm')
  expect(play(box, lines)).toBe(expected)
  box.ok('gc')
  expect(box.json('fsck').problems).toEqual([])
})

test('however merges cross, each workspace has the latest that reached it, and none conflicts', async () => {
  const box = new Playground('touch 0 1 2 3')
  const pawl = await connected(box)
  const all = await (await pawl.workspaces.open({ project: box.project })).fork({ count: 4 })
  const versions = all.map(() => [0, 0, 0, 0])
  // Odd versions are deletions, which a wrong ancestor would bring back.
  const listing = (own) => own.map((version) => (version % 2 ? 'gone' : version || '')).join()
  for (const [into, from] of fc.sample(fc.tuple(fc.nat(3), fc.nat(3)), { seed: 7, numRuns: 150, unbiased: true })) {
    if (into === from)
      await sh(all[into], ++versions[into][into] % 2 ? `rm ${into}` : `echo ${versions[into][into]} > ${into}`)
    else await all[into].merge(all[from])
    versions[into] = versions[into].map((version, at) => Math.max(version, versions[from][at]))
    expect(await sh(all[into], 'for n in 0 1 2 3; do printf %s, "$(cat $n 2> /dev/null || echo gone)"; done')).toBe(
      `${listing(versions[into])},`,
    )
  }
})

test('from the second workspace on a spare supervisor waits, is replaced if it dies or stops, and ends with its daemon', async () => {
  const box = new Playground()
  const nextSpare = () => expect.poll(() => box.spares()).toHaveLength(1)
  box.ok('run', '--new', 'first', 'true')
  box.ok('run', '--new', 'second', 'true')
  await nextSpare()
  const [spare] = box.spares()
  box.host('mkdir ~/bin; echo later > ~/bin/made-after-the-spare')
  expect(box.inside('cat ~/bin/made-after-the-spare', '--new', 'third')).toBe('later\n')
  expect(box.supervisors()).toContain(spare)

  await nextSpare()
  await box.crash(box.spares()[0])
  expect(box.inside('echo fine', '--new', 'fourth')).toBe('fine\n')
  await nextSpare()
  const [stopped] = box.spares()
  process.kill(stopped, 'SIGSTOP')
  expect(box.inside('echo fine', '--new', 'fifth')).toBe('fine\n')
  await expect.poll(() => box.spares()).not.toContain(stopped)
  await nextSpare()
  await box.crash(box.json('daemon', 'status').pid)
  await expect.poll(() => box.spares()).toEqual([])
  expect(box.supervisors()).toHaveLength(5)
})
