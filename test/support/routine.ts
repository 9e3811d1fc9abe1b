import { expect } from 'vitest'

const FINISHED = 42

/**
 * Runs a script in a workspace, checks that nothing was denied, asked or missed, and gives its output. pawl says what a
 * step looked for only if the step fails, so a script that got to its end exits with a status of its own.
 */
export function routine(box, script, shell = ['sh', '-c']) {
  const { status, stdout, stderr } = box.pawl('run', '--', ...shell, `set -e\n${script}\nexit ${FINISHED}`)
  expectNoQuestions(box, stderr)
  expect(status, `${script}\n${stdout}${stderr}`).toBe(FINISHED)
  return stdout
}

/** About the latest step, whose summary is in `stderr`. */
export function expectNoQuestions(box, stderr, step = []) {
  const denied = box.json('show', ...step).effects.filter(({ outcome }) => outcome === 'denied')
  const notices = stderr.split('\n').filter((line) => line.includes('looked for'))
  expect
    .soft({ denied, questions: box.json('question', 'ls'), notices })
    .toEqual({ denied: [], questions: [], notices: [] })
}
