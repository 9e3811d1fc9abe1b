// Opt-in, with `npm run test:tools`.
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { expectNoQuestions } from '../support/routine.ts'
import { moveIn, openTerminal } from './developer.ts'

const PROJECT = `echo '{"scripts": {"test": "node main.js"}}' > package.json
  echo 'npm --silent test; command -v python; git add .; git commit -qm work; git last' > work.sh`

test.each(['claude', 'codex', 'gemini', 'opencode'])('%s, installed by npm, edits, tests and commits', async (name) => {
  const { box, play, write, requests, script, headless } = await withAgent(name, PROJECT)
  const settings = box.home
  openTerminal(moveIn(box))
  box.host(`rm '${settings}/.gitconfig'; cp -r '${settings}/.' ~`)
  expect(box.host(`realpath "$(command -v ${name})"`)).toContain(`${box.home}/.local/share/fnm/`)
  // The agent has been used on the host, so its state is there.
  script({})
  box.exec(name, headless('hello'), { stdio: 'ignore' })
  expect(requests()).not.toEqual([])

  const turns = [
    write('main.js', 'console.log(6 * 7)\n'),
    { shell: "sh -e work.sh > result; bash -lc 'pnpm --silent test' >> result" },
  ]
  // Codex's own sandbox keeps .git, and the place where fnm links each shell's Node, read-only unless they are named.
  const writable = [`${box.project}/.git`, `${box.home}/.local/state/fnm_multishells`]
  const { stderr } = play(turns, [], name === 'codex' ? writable.flatMap((path) => ['--add-dir', path]) : [])
  for (const { step } of box.json('log')) expectNoQuestions(box, stderr, [`${step}`])
  const tools = `${box.home}/micromamba/envs/dev/bin`
  expect(box.inside('cat result')).toBe(`42\n${tools}/python\nDev: work\n42\n`)
})
