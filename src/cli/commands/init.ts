import type { Command } from 'commander'
import { cli, type Hint, prose } from '../../model/hints.ts'
import { render } from '../../model/wording.ts'
import { type Common, connection, dataVerb, hostProjectOf, inProject } from '../context.ts'
import { subject } from '../hints.ts'
import { printJson, say } from '../output.ts'

const NEXT_STEPS: Hint[] = [
  '',
  'Next:',
  prose`  1. Start an agent, or any command, with ${cli`run -- claude`}. Its writes are held back.`,
  prose`  2. Look with ${cli`status`} and ${cli`diff`}, and then ${cli`apply`} or ${cli`discard`}.`,
  "  3. If you like, put the project's checks into pawl.yaml, and a longer task into .agent/goals/goal.md.",
  '',
  'Commit pawl.yaml and FILESYSTEM.md, so that everyone gets the same rules. Commit .agent/ too to share goals',
  'and notes, or else add it to .gitignore. Workspaces and their history are kept outside the project.',
]

export function init(program: Command): void {
  inProject(dataVerb(program, 'init', 'write a starting pawl.yaml and .agent/ into the project')).action(
    async (options: Common) => {
      const done = await connection().json('POST /init', { project: hostProjectOf(options) })
      if (options.json) return printJson(done)
      say(
        done.written.length > 0 ? `wrote ${done.written.join(', ')}` : 'the project has its starting files already',
        ...NEXT_STEPS.map((line) => render(line, 'terminal', subject())),
      )
    },
  )
}
