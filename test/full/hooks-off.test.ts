import { test } from 'vitest'
import { hooksOff, setting } from '../support/hooks-off.ts'

test("pawl says at the start which flag or setting has switched Claude Code's hooks off", async () => {
  await hooksOff('claude', [
    { flags: ['--bare'], cause: '--bare' },
    { setup: setting('.claude/settings.json', { allowedHttpHookUrls: [] }), cause: 'allowedHttpHookUrls' },
    { setup: setting('~/.claude/settings.json', { allowedHttpHookUrls: ['http://127.*'], disableAllHooks: true }) },
    { setup: setting('~/.claude/settings.json', { env: { CLAUDE_CODE_SAFE_MODE: '1' } }), cause: 'SAFE_MODE' },
  ])
})

test("pawl says at the start that a flag or a profile has switched Codex's hooks off", async () => {
  await hooksOff('codex', [
    { flags: ['--disable', 'hooks'], cause: 'its settings or flags' },
    { flags: ['--config=hooks.PreToolUse=[]'], cause: 'some of' },
    { setup: "printf '[features]\\nhooks = false\\n' > ~/.codex/p.config.toml", flags: ['-p', 'p'], cause: 'settings' },
    { flags: ['-p', 'p', '--enable', 'hooks'] },
  ])
})
