// An agent's directory that a dotfiles manager or a variable has moved into an ordinary folder of the home directory.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'

test.each([
  ['claude', 'a symlink', 'projects'],
  ['claude', 'CLAUDE_CONFIG_DIR', 'projects'],
  ['codex', 'a symlink', 'sessions'],
])('%s saves its chat where %s leads, and the rest of that folder stays closed', async (name, how, chats) => {
  const { box, play } = await withAgent(name)
  box.host(`cd; mkdir -p .${name} dotfiles; mv .${name} dotfiles/agent; echo PRIVATE > dotfiles/notes
    mkdir -p dotfiles/agent/${chats}/other; echo PRIVATE > dotfiles/agent/${chats}/other/chat.jsonl`)
  if (how === 'a symlink') box.host(`ln -s dotfiles/agent ~/.${name}`)
  else box.env[how] = join(box.env.HOME, 'dotfiles/agent')
  writeFileSync(
    join(box.project, 'look.sh'),
    `cat ~/dotfiles/notes ~/dotfiles/agent/${chats}/other/* > seen; echo REMEMBERED`,
  )
  const { stderr } = play([{ shell: 'sh look.sh' }])
  expect(stderr).not.toMatch(/denied .*dotfiles\/agent/)
  expect(box.host(`grep -rl REMEMBERED ~/dotfiles/agent/${chats}`)).toMatch(/\.jsonl/)
  expect(box.inside('cat seen')).toBe('')
})
