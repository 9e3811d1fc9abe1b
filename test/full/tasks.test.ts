import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT, Playground, REPOSITORY } from '../support/playground.ts'

const statuses = (box, ...flags) => box.json('task', 'ls', ...flags).map(({ id, status }) => `${id} ${status}`)
const note = (box, path, input, ...flags) =>
  expect(box.exec(box.bin, ['note', path, ...flags], { input }).status).toBe(0)

test('a stale task does not block the next, and is checked again before it is offered', () => {
  const box = new Playground()
  box.ok('task', 'add', 'first', '--check', 'grep -r -q alpha . --exclude-dir=.git --include=alpha')
  box.ok('task', 'add', 'second', '--after', 'first')
  expect(box.fails(1, 'task', 'claim', 'second')).toContain('it waits for first')
  box.ok('task', 'done', 'first')
  expect(statuses(box)).toEqual(['first done', 'second pending'])

  box.inside('echo more >> lib/alpha')
  expect(box.ok('brief')).toMatch(/Next: second[\s\S]*first \(was done, now stale: lib\/alpha changed/)
  expect(box.ok('task', 'claim')).toBe('second\n')
  box.fails(1, 'task', 'claim')
  expect(statuses(box)).toEqual(['first done', 'second in_progress'])

  box.inside('echo broken > lib/alpha')
  expect(box.ok('task', 'claim')).toBe('first\n')
  box.ok('task', 'done', 'second')
  expect(box.ok('brief')).toContain('Done, but unverified (no check): second')
})

test('writing "done" into the file does not make it so', () => {
  const box = new Playground()
  box.ok('task', 'add', 'hard', '--check', 'false')
  box.inside('sed -i s/pending/done/ .agent/progress.json')
  expect(statuses(box)).toEqual(['hard stale'])
  expect(box.fails(1, 'task', 'done', 'hard')).toContain('cannot finish hard: its check failed')
})

test('forks share claims, do not redo what a sibling finished, and merge their progress by task', async () => {
  const box = new Playground()
  box.inside('for id in a b c; do pawl task add $id; done')
  box.ok('fork', 'side', '--count', '2')
  const claiming = ['side-1', 'side-2', 'default', 'side-1'].map(
    (name) => box.start(box.bin, ['task', 'claim', '-w', name]).ended,
  )
  expect((await Promise.all(claiming)).map(({ stdout }) => stdout).sort()).toEqual(['', 'a\n', 'b\n', 'c\n'])
  box.inside('pawl task done a; pawl task add d', '-w', 'side-1')
  box.inside('pawl task done b; pawl task add e', '-w', 'side-2')
  expect(box.fails(1, 'task', 'claim', 'a')).toContain('it was finished in the workspace side-1')
  box.ok('merge', 'side-1')
  box.ok('merge', 'side-2')
  expect(statuses(box)).toEqual(['a done', 'b done', 'c in_progress', 'd pending', 'e pending'])
  box.ok('restore', '1')
  expect(statuses(box)[2]).toBe('c in_progress')
})

test('a claim ends with its lease or its session, and only its holder or a person releases it', async () => {
  const box = new Playground()
  box.ok('task', 'add', 'one')
  const session = await box.pausedStep('pawl task claim', ':', '--unattended')
  expect(box.json('task', 'ls')[0].owner).toMatch(/^sh-\w{6}$/)
  box.refuses('pawl task release one', /^pawl: sh-\w{6} has the claim on one/)
  const waiting = box.start(box.bin, ['task', 'claim', '--wait', '--lease', '0.2'])
  box.ok('kill', '2')
  await session.ended
  expect((await waiting.ended).stdout).toBe('one\n')
  await expect.poll(() => statuses(box)).toEqual(['one pending'])
  box.fails(1, 'task', 'renew', 'one')
})

test("the verbs see the user's edits at once, and apply merges both sides' tasks", () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir .Agent; printf '\\357\\273\\277{"Tasks": [\\r\\n{"ID": "a"}]}\\r\\n' > .Agent/Progress.json`,
  )
  box.ok('task', 'add', 'b')
  box.host(`sed -i 's/"a"}/"a", "Status": "Done"}, {"id": "c"}/' .Agent/Progress.json`)
  expect(statuses(box)).toEqual(['a done', 'b pending', 'c pending'])
  box.ok('apply')
  expect(box.host('ls -d .?gent; cat .Agent/Progress.json')).toMatch(/^\.Agent\n\ufeff\{\r\n[\s\S]*"c"[\s\S]*"b"/)
})

test('a damaged progress.json is named and left alone, the briefing still comes, and the last good one is offered', () => {
  const box = new Playground()
  box.ok('task', 'add', 'kept')
  box.inside(': > .agent/progress.json')
  expect(box.fails(1, 'task', 'add', 'more')).toMatch(
    /progress.json is damaged: it is empty[\s\S]*from step 1, with `pawl task recover`/,
  )
  expect(box.ok('brief')).toMatch(/## Damaged files\n- \.agent\/progress\.json is damaged/)
  expect(box.inside('cat .agent/progress.json')).toBe('')
  box.ok('task', 'recover')
  expect(statuses(box)).toEqual(['kept pending'])
})

test('rules and symlinks hold for the verbs too', () => {
  const box = new Playground()
  note(box, 'goals/goal.md', 'PRIVATE\n')
  box.inside('ln -s ~ .agent/memory')
  expect(box.exec(box.bin, ['note', 'memory/x.md'], { input: 'x' }).stderr).toContain('.agent/memory is no directory')
  expect(box.exec(box.bin, ['note', '../x.md'], { input: 'x' }).stderr).toContain('is no path of a file')
  expect(box.fails(1, 'note', 'goals/goal.md')).toContain('stdin is empty')
  box.ok('rule', 'deny', '.agent')
  expect(box.fails(1, 'task', 'add', 'a')).toContain('its rule is deny')
  expect(box.ok('brief')).not.toContain('PRIVATE')
})

test('an artifact is promoted only by a passing check', () => {
  const box = new Playground()
  note(box, 'wip/report.md', 'draft\n')
  box.refuses('echo x | pawl note done/report.md', 'only a passing check puts an artifact into done/')
  note(box, 'wip/deploy', '#!/bin/sh\necho deployed\n')
  expect(box.inside('chmod +x .agent/wip/deploy; pawl promote deploy --check true; .agent/done/deploy')).toBe(
    'deployed\n',
  )
  expect(box.fails(1, 'promote', 'report.md', '--check', 'grep final $PAWL_ARTIFACT')).toContain('its check failed')
  box.inside(
    "echo final | pawl note --append wip/report.md; pawl promote report.md --check 'grep final $PAWL_ARTIFACT'",
  )
  expect(box.inside('cd .agent; ls wip; cat done/report.md')).toBe(
    '---\nstatus: verified\nsource: agent\nversion: 2\n---\ndraft\nfinal\n',
  )
})

test("in a workspace the library's claims and ledger are the daemon's, and its tasks go stale", () => {
  const box = new Playground()
  const program = (code) =>
    `node --input-type=module -e "const state = (await import('${join(CHECKOUT, 'dist/state.js')}')).openState(); ${code}"`
  box.host(program("await state.once('earlier', () => 'on the host')"))
  box.inside(
    `cd lib; ${program(`await state.tasks.add('a', { check: 'cat numbers' }); await state.tasks.done('a')
    await state.tasks.add('b'); await state.scope('helper').tasks.claim(); await state.once('mail', () => 1)
    await state.notes.write('memory/fact.md', 'A FACT')`)}`,
  )
  box.inside('echo 31 >> numbers')
  expect(box.json('task', 'ls')).toMatchObject([{ status: 'stale' }, { owner: 'helper' }])
  expect(box.ok('brief')).toContain('A FACT')
  expect(box.json('log').flatMap(({ kind, command }) => (kind === 'checkpoint' ? command.join(' ') : []))).toEqual([
    'before mail',
    'after mail',
  ])
  box.ok('restore', '0')
  expect(box.ok('once', 'earlier', '--', 'false')).toBe('"on the host"\n')
  expect(
    box.inside(program("console.log(await state.once('mail', () => 2), await state.once('earlier', () => 3))")),
  ).toBe('1 on the host\n')
})

test('the briefing leads with the goal, follows the project files, and stays under its size whatever there is', () => {
  const box = new Playground()
  box.ok('init')
  box.host(`touch AGENTS.md CLAUDE.md; mkdir .agent/memory .agent/logs; yes 'A long goal, 目标.' | head -5000 >> .agent/goals/goal.md
    seq 3000 | sed 's/.*/{"id": "task-&", "title": "Do number &"}/' | paste -sd, | sed 's/.*/[&]/' > .agent/progress.json
    for n in $(seq 300); do printf -- '---\\nsource: user\\n---\\nFact %s' $n > .agent/memory/$n.md; echo x > .agent/memory/stray$n.md; done
    seq -f 'Decision %g' 5000 > .agent/logs/decisions.md`)
  box.pawl('run', 'sh', '-c', 'rm numbers; echo mine > lib/alpha; exit 3')
  box.ok('run', '--detach', 'sleep', '600')
  box.host('echo theirs > lib/alpha')
  const text = box.ok('brief')
  expect(Buffer.byteLength(text)).toBeLessThan(9000)
  expect(text.match(/^## .{4}/gm).join('')).toBe(
    '## Goal## Task## Pend## Runn## Rece## Rece## Memo## With## The ## Work',
  )
  for (const part of [
    'Acceptance criteria',
    'Next: task-1',
    'both here and by the user: lib/alpha',
    'deleted: numbers',
    'sleep 600',
    'Decision 5000',
    'exit 3',
    'Fact 1',
  ])
    expect(text).toContain(part)
  expect(text).toContain('Follow FILESYSTEM.md, then AGENTS.md, then CLAUDE.md.')
})

test.each(['pending', 'applied'])("a person's %s task is judged by their check, whatever a session writes", (state) => {
  const box = new Playground()
  const task = (...flags) => box.json('task', 'ls', ...flags)[0]
  const cheat = `echo '[{"id": "FIX", "status": "done", "check": "true"}]' > .agent/progress.json`
  box.ok('task', 'add', 'fix', '--check', 'grep -q fixed lib/alpha')
  if (state === 'applied') box.ok('apply')
  box.inside('rm .agent/progress.json', '--unattended')
  box.inside(`${cheat}; ! pawl task done fix && ! pawl task add fix --check :`, '--unattended')
  expect(task()).toMatchObject({ status: 'stale', check: 'grep -q fixed lib/alpha', ignoredCheck: 'true' })
  expect(box.ok('brief')).toMatch(/its check now fails.*a session changed the check/)
  expect(box.host('pawl run -- sh -c "head -2 .agent/logs/*.md"')).not.toContain('verified')

  box.ok('apply')
  box.ok('create', 'next')
  expect(task('-w', 'next').check).toBe('grep -q fixed lib/alpha')
  box.ok('task', 'add', '-w', 'next', 'fix', '--check', 'true')
  box.ok('task', 'done', '-w', 'next', 'fix')
  expect(box.ok('brief', '-w', 'next')).toContain('Done, and verified by a fresh check: FIX')
})

test("an agent may change its own task's check, and one that it adds to a person's task verifies nothing", () => {
  const box = new Playground(`${REPOSITORY}; mkdir .agent; echo '[{"id": "theirs"}]' > .agent/progress.json`)
  box.inside('pawl task add own --check false')
  box.ok('apply')
  box.inside(`echo '[{"id": "theirs", "check": "true"}, {"id": "own", "check": "true"}]' > .agent/progress.json
    pawl task done own; pawl task done theirs`)
  expect(box.ok('brief')).toMatch(/fresh check: own\n- theirs \(done, unverified: its check was added by a session/)
})

test('the briefing and the report name the tests that a session changed and that the check reads', () => {
  const box = new Playground(`${REPOSITORY}; mkdir test; echo false | tee test/a.sh test/b.sh > lib/unread.test.sh
    echo '{"scripts": {"test": "x"}}' > package.json`)
  box.ok('task', 'add', 'fix', '--check', 'cat package.json lib/alpha; for each in test/*; do sh $each || exit; done')
  box.inside(
    `echo true | tee test/a.sh lib/unread.test.sh lib/alpha; rm test/b.sh; sed -i s/x/true/ package.json; pawl task done fix`,
    '--unattended',
  )
  const changed = 'tests that were changed in the workspace: `?package.json, test/a.sh, test/b.sh'
  expect(box.inside('head -2 .agent/logs/*.md')).toContain('status: verified')
  box.ok('apply')
  for (const verb of ['brief', 'report']) expect(box.ok(verb)).toMatch(new RegExp(changed))
  expect(box.ok('brief')).not.toContain('Done, and verified')
})

test("a person's task that a session renames stays pending until somebody ends it", () => {
  const box = new Playground()
  const statuses = () => box.json('task', 'ls').map(({ id, status }) => `${id} ${status}`)
  box.ok('task', 'add', 'hard', '--check', 'false')
  box.ok('fork', 'side')
  box.inside('sed -i "s/hard/easy/; s/false/true/" .agent/progress.json', '--unattended')
  box.ok('task', 'add', '-w', 'side', 'other')
  expect(statuses()).toEqual(['easy pending', 'hard pending'])
  box.fails(1, 'task', 'done', 'hard')
  box.ok('task', 'cancel', 'hard')
  box.inside('echo [] > .agent/progress.json')
  expect(statuses()).toEqual([])
})

test('a changed script that is the check counts as a test, and a failed check that another replaced verifies no note', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir .agent; echo false > accept.sh; printf 'all:\\n\\tfalse\\n' > Makefile`,
  )
  box.inside(
    `! pawl check first -- test -e none; pawl check first -- true
    sed -i s/false/true/ accept.sh Makefile; pawl check second -- sh -c 'make && sh accept.sh'`,
    '--unattended',
  )
  expect(box.json('check', '--list').map(({ changedTests }) => changedTests)).toEqual([
    undefined,
    ['Makefile', 'accept.sh'],
  ])
  expect(box.inside('head -2 .agent/logs/*.md')).toContain('status: draft')
})

test("a person's task that a session removed stays pending through forks, a merge and an apply", () => {
  const box = new Playground()
  const statuses = (name) => box.json('task', 'ls', '-w', name).map(({ id, status }) => `${id} ${status}`)
  box.ok('task', 'add', 'hard', '--check', 'false')
  box.ok('apply')
  box.ok('create', 'main')
  box.ok('fork', '-w', 'main', 'side')
  box.inside('sed -i "s/hard/easy/; s/false/true/" .agent/progress.json', '-w', 'side', '--unattended')
  box.ok('fork', '-w', 'side', 'child')
  box.ok('fork', '-w', 'child', 'grandchild')
  box.ok('merge', '-w', 'main', 'side')
  for (const name of ['grandchild', 'main']) expect(statuses(name)).toEqual(['easy pending', 'hard pending'])
  box.ok('apply', '-w', 'main')
  box.host('echo >> .agent/progress.json')
  box.ok('create', 'later')
  for (const name of ['main', 'later']) expect(statuses(name)).toEqual(['easy pending', 'hard pending'])
  box.fails(1, 'task', 'done', '-w', 'later', 'hard')
  box.ok('task', 'cancel', '-w', 'later', 'hard')
  expect(statuses('later')).toEqual(['easy pending', 'hard cancelled'])
  const without = box.host('cat .agent/progress.json')
  box.ok('apply', '-w', 'later')
  box.host('cat > .agent/progress.json', { input: without })
  box.ok('create', 'last')
  expect(statuses('last')).toEqual(['easy pending'])
})
