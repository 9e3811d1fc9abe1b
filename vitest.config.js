import { defineConfig } from 'vitest/config'
import { NO_AWS } from './test/support/no-aws.js'
import { Spread } from './test/support/sequencer.js'

const patient = {
  env: NO_AWS,
  testTimeout: 360_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 30_000, interval: 50 } },
}
/** Its files share one home directory, so they run one at a time. */
const tools = {
  name: 'tools',
  include: ['test/tools/*.test.ts'],
  globalSetup: 'test/tools/build-home.js',
  fileParallelism: false,
}

/** Each file starts a whole cluster, so they run one at a time. */
const cluster = { name: 'cluster', include: ['test/cluster/*.test.ts'], fileParallelism: false, hookTimeout: 180_000 }

/** Emulated guests are slow, so their longest tests run only in `npm run test:vm`. */
const guests = ['test/vm/*.test.ts', ...(process.env.LONG_VM ? ['test/vm-long/*.test.ts'] : [])]

export default defineConfig({
  test: {
    // Tests often wait for a timer, the disk or the network, so two workers leave two cores partly idle.
    maxWorkers: 3,
    sequence: { sequencer: Spread },
    projects: [
      { test: { ...patient, name: 'quick', include: ['src/**/*.test.ts', 'test/*.test.ts'] } },
      { test: { ...patient, name: 'full', include: ['test/full/*.test.ts'] } },
      { test: { ...patient, name: 'vm', include: guests, globalSetup: 'test/support/guest-image.js' } },
      ...(process.env.SOAK ? [{ test: { ...patient, name: 'soak', include: ['test/soak/*.test.ts'] } }] : []),
      ...(process.env.MORE_AGENTS
        ? [{ test: { ...patient, name: 'agents', include: ['test/agents/*.test.ts'] } }]
        : []),
      ...(process.env.CLUSTER ? [{ test: { ...patient, ...cluster } }] : []),
      ...(process.env.REAL_TOOLS ? [{ test: { ...patient, ...tools } }] : []),
    ],
  },
})
