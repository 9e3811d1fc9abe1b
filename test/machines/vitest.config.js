// `npm run test:machines`. Each file is one machine, and `-- NAME` runs only the files with that in their name.
import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/machines/*.test.ts'],
    reporters: ['verbose', './test/machines/support/table.js'],
    maxWorkers: 2,
    testTimeout: 900_000,
    hookTimeout: 1_800_000,
    expect: { poll: { timeout: 300_000, interval: 500 } },
  },
})
