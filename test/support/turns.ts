// What each agent must get through with its prompts and turns.

import { expect } from 'vitest'
import { withAgent } from './agents.ts'

export const TOKEN = `ghp_${'a1B2'.repeat(9)}`

/** The pending changes in the project. */
export function inProject(box) {
  return box.pending().filter((change) => !change.includes(' /'))
}

/** Plays two turns with a save of the user's between them, and takes them back one after the other. */
export async function twoTurns(name) {
  const agent = await withAgent(name)
  const { box, script, headless, write } = agent
  const say = (prompt, turns) => {
    script({ [prompt.split(' ')[0]]: turns })
    const result = box.exec(box.bin, ['run', name, ...headless(prompt)], { stdio: ['ignore', 'pipe', 'pipe'] })
    expect(result.status, result.stderr).toBe(0)
  }
  say(`FIRSTWISH with ${TOKEN}`, [{ shell: 'rm -r lib' }, write('one.txt', 'one\n')])
  box.host('echo mine > saved')
  say('SECONDWISH', [{ shell: 'echo more >> one.txt; touch two' }, { shell: 'rm numbers' }])
  box.inside('echo edited > by-hand')

  const log = box.ok('log')
  expect(log).toMatch(/^step \d+ {2}prompt > "?FIRSTWISH with \S*\*{8}.*\n {2}step \d+ .*rm -r lib/m)
  expect(log).toMatch(/^step \d+ {2}prompt > SECONDWISH\n {2}step \d+ .*touch two/m)
  expect(log).not.toContain(TOKEN)
  for (const flags of [[], ['--html'], ['--json']]) expect(box.ok('report', ...flags)).not.toContain('WISH')

  const both = inProject(box)
  const { step } = box.json('undo', '--turn')
  const first = ['added by-hand', 'added one.txt', 'deleted lib/alpha', 'deleted lib/beta']
  expect(inProject(box)).toEqual(first)
  expect(box.inside('cat one.txt saved')).toBe('one\nmine\n')
  box.ok('undo', String(step.step))
  expect(inProject(box)).toEqual(both)
  box.ok('undo', '--turn')
  expect(inProject(box)).toEqual(first)
  box.ok('undo', '--turn')
  expect(inProject(box)).toEqual(['added by-hand'])
  expect(box.inside('cat saved')).toBe('mine\n')
  expect(box.pawl('undo', '--turn').stderr).toContain('there is no turn to undo')
  return agent
}
