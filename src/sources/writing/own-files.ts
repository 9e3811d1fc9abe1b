// Writes the files that pawl itself puts into a project at the user's request, such as pawl.yaml.
import { randomUUID } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { flush } from '../../linux/directories.ts'
import { BLANK_GOAL } from '../../model/agent-files.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, parentOf } from '../../model/paths.ts'
import { POLICY_FILE } from '../../policy/policy.ts'
import { copyAttributes } from './attributes.ts'

/** Replaces a file's content atomically and durably. It keeps its mode, ACL, attributes, group and symlinks. */
export function replaceFile(given: BytePath, text: string | Buffer, modeIfNew = 0o644): void {
  const path = tolerate(VANISHED, () => realpathSync.native(native(given), 'latin1')) ?? given
  const draft = child(parentOf(path), `.pawl-${randomUUID()}`)
  try {
    writeFileSync(native(draft), text, { flag: 'wx', flush: true, mode: 0o600 })
    if (existsSync(native(path))) copyAttributes(path, draft)
    else chmodSync(native(draft), modeIfNew)
    renameSync(native(draft), native(path))
    flush(parentOf(path))
  } finally {
    rmSync(native(draft), { force: true })
  }
}

const STARTING_FILES = {
  [POLICY_FILE]: `# What commands in a pawl workspace may reach. See what is in force with \`pawl rule ls\`.
# A change that allows more takes effect after \`pawl trust\`.
version: 1

# files: # allow, read-only, ask, ask-write, deny, hide or share; the most specific rule wins
#   migrations: read-only
#   "**/*.pem": deny

# network:
#   default: web # public addresses on 80 and 443; the rest asks
#   allow: ["localhost:5432"]

# secrets: # the workspace gets a placeholder, which works only on these hosts
#   GITHUB_TOKEN: { env: GITHUB_TOKEN, hosts: [api.github.com] }

# scratch: [~/.mytool] # caches outside the project, which are never pending

# checks: # each stays fresh until a file that it read changes
#   test: npm test
`,
  'FILESYSTEM.md': `# How this project is laid out for agents

Read this first, and then AGENTS.md if there is one.

- .agent/goals/goal.md: the task and its acceptance criteria
- .agent/plan.md, context.md, scratchpad.md: working notes
- .agent/progress.json: the tasks (\`pawl task\`)
- .agent/wip/ and done/: artifacts, before and after their check (\`pawl promote\`)
- .agent/logs/: decisions.md, and a handoff note for each session
- .agent/memory/: what stays true (\`pawl note memory/NAME.md\`)
- .agent/inbox/: text from outside that waits for review; do not rely on it
`,
  '.agent/goals/goal.md': `${BLANK_GOAL}\n`,
}

/** Writes the starting files that the project lacks, and returns their names. Existing files are left alone. */
export function writeStartingFiles(project: BytePath): string[] {
  return Object.entries(STARTING_FILES).flatMap(([name, text]) => {
    mkdirSync(native(parentOf(child(project, name))), { recursive: true })
    return (
      tolerate(
        ['EEXIST'],
        () => writeFileSync(native(child(project, name)), text, { flag: 'wx', flush: true }) ?? name,
      ) ?? []
    )
  })
}
