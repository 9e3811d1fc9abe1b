import { expect } from 'vitest'
import { withAgent } from './agents.ts'

/** A script that adds fields to a JSON file. */
export function setting(path, fields) {
  const merge = `const [, path, fields] = process.argv
    const old = fs.existsSync(path) ? JSON.parse(fs.readFileSync(path)) : {}
    fs.writeFileSync(path, JSON.stringify({ ...old, ...JSON.parse(fields) }))`
  return `mkdir -p $(dirname ${path}); node -e '${merge}' ${path} '${JSON.stringify(fields)}'`
}

/**
 * Plays one tool call for each case in turn, in one playground. pawl must name `cause` exactly where the real agent
 * then makes no step.
 */
export async function hooksOff(name, cases) {
  const { box, play, calls } = await withAgent(name)
  let made = 0
  for (const { setup = ':', flags = [], env = {}, cause } of cases) {
    box.host(setup)
    Object.assign(box.env, env)
    const before = made
    const { stderr } = play([{ shell: 'true' }], [], flags)
    const said = /^pawl: .*hooks are switched off by .*/m.exec(stderr)?.[0]
    made = calls().length
    expect({ said, steps: made - before }, `${setup} ${flags}`).toEqual(
      cause ? { said: expect.stringContaining(cause), steps: 0 } : { said: undefined, steps: 1 },
    )
    for (const variable of Object.keys(env)) delete box.env[variable]
  }
}
