// Opt-in, with `npm run test:agents`.
import { test } from 'vitest'
import { HOOK_PROGRAM } from '../../src/sessions/profiles/profile.ts'
import { hooksOff, setting } from '../support/hooks-off.ts'

test("pawl says at the start which setting has switched Gemini CLI's hooks off", async () => {
  await hooksOff('gemini', [
    { setup: setting('~/.gemini/settings.json', { hooksConfig: { enabled: false } }), cause: 'hooksConfig.enabled' },
    { setup: setting('.gemini/settings.json', { hooksConfig: { enabled: true } }) },
    {
      setup: setting('.gemini/settings.json', { hooksConfig: { enabled: true, disabled: [HOOK_PROGRAM] } }),
      cause: 'hooksConfig.disabled',
    },
  ])
})

test("pawl says at the start which flag or variable has switched opencode's plugin off", async () => {
  await hooksOff('opencode', [
    { flags: ['--pure'], cause: '--pure' },
    { env: { OPENCODE_PURE: 'true' }, cause: 'OPENCODE_PURE' },
    { env: { OPENCODE_PURE: '0' } },
  ])
})
