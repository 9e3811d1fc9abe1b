import { expect, test } from 'vitest'
import { errorFromJson, errorToJson, PawlError } from './errors.ts'
import { cli, cliIn, cliOption, NOTHING_CHANGED, prose, withoutAsides } from './hints.ts'
import { address, inTerminal, render } from './wording.ts'

test.each([
  [cli`rm job --force`, 'pawl rm --no-project job --force'],
  [cli`stop --force`, 'pawl stop --no-project -w job --force'],
  [cli`term close NAME`, 'pawl term close --no-project -w job NAME'],
  [cliIn({ workspace: 'default' })`merge job`, 'pawl merge --no-project -w default job'],
  [cli`run -- grep -w x`, 'pawl run --no-project -w job -- grep -w x'],
  [cli`run --new NAME`, 'pawl run --no-project --new NAME'],
  [cli`rule allow ~/${'a b'}`, "pawl rule allow --no-project ~/'a b'"],
  [cli`discard ${['a', '$(b)']}`, "pawl discard --no-project -w job a '$(b)'"],
  [cli`report 0123`, 'pawl report --no-project 0123'],
  [cli`diff --project DIR`, 'pawl diff -w job --project DIR'],
  [cli`ls --all`, 'pawl ls --all'],
  [cli`image rm NAME`, 'pawl image rm NAME'],
])('command %# becomes its line, however often it is addressed', (command, line) => {
  const subject = { project: null, workspace: 'job' }
  const hint = prose`try ${command}, or pawl rm`
  const texts = [hint, address(hint, subject)].map((each) => render(each, 'terminal', subject))
  expect(texts).toEqual(Array(2).fill(`try \`${line}\`, or pawl rm`))
})

test("a project's directory is quoted for the shell", () => {
  expect(render(cli`ls`, 'terminal', { project: '/my app' })).toBe("`pawl ls --project '/my app'`")
})

test.each([
  [prose`drop it with ${cli`discard ${['a b']}`}`, 'drop it with `workspace.discard({ paths: ["a b"] })`'],
  [prose`use ${cliIn({ workspace: 'job' })`undo ${3}`}`, 'use `workspace.undo(3)` for "job"'],
  [prose`see ${cli`ssh-config`}, or wait; then use ${cliOption('--stale')}`, 'wait'],
  [prose`run ${cli`daemon stop`}`, "run `pawl daemon stop` (as the machine's operator)"],
  [prose`see ${cli`ssh-config`}`, undefined],
  [
    cliIn({ project: null, workspace: 'job' })`rule allow --host ${'db:5432'}`,
    '`pawl.rules.set({ host: "db:5432", rule: \'allow\' }, { project: null, workspace: "job" })`',
  ],
])('hint %# gives a program only what it can follow', (hint, text) => {
  expect(new PawlError('refused', 'no', { hint }).hint).toBe(text)
})

test('prose crosses a channel, and prose of the wrong shape is ignored', () => {
  const error = new PawlError('refused', prose`no.${NOTHING_CHANGED}`, { hint: prose`see ${cli`log`}` })
  const received = errorFromJson(JSON.parse(JSON.stringify(errorToJson(error))))
  expect(inTerminal(received)).toEqual({ message: 'no. Nothing was changed.', hint: 'see `pawl log`' })
  expect(render(withoutAsides(received.prose.message), 'terminal')).toBe('no.')
  const odd = errorFromJson({ code: 'io', message: 'no', hint: 'wait', prose: { hint: { parts: [{ verb: 'ls' }] } } })
  expect(inTerminal(odd).hint).toBe('wait')
})
