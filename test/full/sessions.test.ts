// Sessions of programs that have no hooks.
import { expect, test } from 'vitest'
import { DENIED, describe, Playground, REPOSITORY } from '../support/playground.ts'
import { inTmux } from '../support/tmux.ts'

const parts = (box) => box.json('log').filter(({ kind }) => kind === 'activity')
const withPolicy = (text) => new Playground(`${REPOSITORY}; cat > pawl.yaml <<'END'\n${text}\nEND`)
/** It waits on the event stream, because a look at the log would make the step by itself. */
const stepsEnded = (box) =>
  box.start('curl', ['-sN', '--unix-socket', `${box.env.PAWL_HOME}/run/daemon.sock`, 'http://pawl/v1/events'])

test('a shell on a terminal gets a step whenever it goes quiet after writing, and a plain command stays one', async () => {
  const { box, type, until } = await inTmux(new Playground())
  type("pawl run sh -c 'touch one; sleep 2; touch two'; pawl run env PS1='in> ' bash --norc")
  await until(/in>$/)
  const events = stepsEnded(box)
  await events.until('ready')
  type('rm -r lib')
  await events.until('"step-ended","step":3')
  type('echo kept > kept')
  await events.until('"step-ended","step":4')
  expect(parts(box).map(({ parent, changes }) => [parent, ...describe(changes)])).toEqual([
    [2, 'deleted lib/alpha', 'deleted lib/beta'],
    [2, 'added kept'],
  ])
  box.ok('undo', '3')
  type('cat lib/alpha; exit')
  await until(/^alpha$[\s\S]*added {5}kept[\s\S]*ready>$/m)
  box.ok('undo', '2')
  expect(box.pending()).toEqual(['added one', 'added two'])
})

test('a session is briefed, has steps of its own to undo, and leaves a note and its errors', () => {
  const box = new Playground()
  box.ok('init')
  box.host('echo "Ship it." > .agent/goals/goal.md')
  box.inside('touch earlier')
  const printed = box.inside(
    `head -5 $PAWL_BRIEFING; pawl undo 2>&1 || :; rm numbers; pawl undo; rm lib/beta; pawl run sh -c 'exit 4' || :; pawl task add a; pawl task done a`,
    '--unattended',
  )
  expect(printed).toMatch(/## Goal[\s\S]*there is nothing to undo/)
  const { session, changes } = box.json('show')
  expect(describe(changes)).toEqual(['added .agent/progress.json', 'deleted lib/beta'])
  expect(box.json('log', '--session', session).map(({ kind }) => kind)).toEqual(
    'run activity undo activity run note note'.split(' '),
  )
  const note = box.inside(`cat .agent/logs/*-${session}.md`)
  expect(note).toMatch(/exited with 0[\s\S]*deleted lib\/beta[\s\S]*a \(done, unverified[\s\S]*exit 4/)
  expect(box.inside('cat .agent/errors.log')).toMatch(/^\S+ sh-\w+ step \d+, exit 4: exit 4\n$/)
  expect(box.ok('brief')).toContain(`${session}.md`)
})

test('a project with no .agent/ gets none', () => {
  const box = new Playground()
  box.inside('touch made', '--unattended')
  expect(box.pending()).toEqual(['added made'])
})

test('after a crash the note is written at the next start, and a second session is warned of the first', async () => {
  const box = new Playground()
  box.ok('init')
  const first = await box.pausedStep('rm numbers', ':', '--unattended')
  expect(box.pawl('run', '--unattended', 'true').stderr).toMatch(/the session sh-\w+ is at work[\s\S]*--new NAME/)
  await box.crash(box.json('daemon', 'status').pid)
  await box.crash(box.supervisors()[0])
  await first.ended
  expect(box.inside('cat .agent/logs/*-sh-*')).toMatch(/was cut off[\s\S]*deleted numbers/)
})

test('an agent with rules of its own runs in a fork, and looser ones need trust', () => {
  const box = withPolicy(`agents:
  reviewer: { run: [sh, -c, 'cat lib/alpha $0; touch x 2>&1 | grep -o Read-only'], files: { .: read-only } }
  plain: { run: echo hello }
  limited: { run: [sh], mcp: {} }`)
  box.inside('echo pending > lib/alpha')
  expect(box.ok('run', '--agent', 'plain', 'there')).toBe('hello there\n')
  expect(box.ok('run', '--agent', 'reviewer', 'lib/beta')).toBe('pending\nbeta\nRead-only\n')
  expect(box.ok('run', '--rm', '--agent', 'reviewer', 'lib/beta')).toBe('alpha\nbeta\nRead-only\n')
  expect(box.json('ls').map(({ name }) => name)).toEqual(['default', expect.stringMatching(/^reviewer-/)])
  box.inside('touch x')
  expect(box.fails(125, 'run', '--agent', 'nobody')).toContain('there are reviewer, plain, limited, claude')
  expect(box.fails(125, 'run', '--agent', 'limited')).toContain('can limit the MCP servers of')

  box.host(`echo "  nosy: { run: [cat, .env], files: { .env: allow } }" >> pawl.yaml; echo SECRET=1 > .env`)
  expect(box.fails(125, 'run', '--agent', 'nosy')).toContain('for the agent nosy, .env: allow')
  box.ok('trust')
  expect(box.ok('run', '--agent', 'nosy')).toBe('SECRET=1\n')
  box.refuses('pawl run --agent nosy', 'only an admin can give a policy that allows more')
  box.refuses('cat .env', DENIED)
})

test("a program that is merely called claude gets no key, login or history unless the host's owner starts it", () => {
  const box = new Playground(
    `${REPOSITORY}; printf '#!/bin/sh\\necho "key=$ANTHROPIC_API_KEY"; mkdir -p ~/.claude/tasks; touch ~/.claude/tasks/x' > claude; chmod +x claude`,
  )
  box.env.ANTHROPIC_API_KEY = 'sk-dummy'
  expect(box.inside('pawl run ./claude')).toBe('key=pawl_placeholder_withheld\n')
  expect(box.host('ls -A ~')).not.toContain('.claude')
})

test('the address for hooks serves nothing else', () => {
  const box = new Playground()
  const status = (rest) => box.inside(`curl -s -o /dev/null -w '%{http_code}' http://127.112.97.119/v1/${rest}`)
  expect([
    status('workspaces'),
    status('agent-hook -d {'),
    status("agent-hook -H 'Origin: http://page' -d {}"),
  ]).toEqual(['403', '400', '403'])
})
