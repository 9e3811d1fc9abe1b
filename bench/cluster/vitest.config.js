import { defineConfig } from 'vitest/config'
import { NO_AWS } from '../../test/support/no-aws.js'

export default defineConfig({
  test: {
    include: ['bench/cluster/*.test.ts'],
    env: NO_AWS,
    testTimeout: 900_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 60_000 } },
  },
})
