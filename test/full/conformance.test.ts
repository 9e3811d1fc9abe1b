import { describe } from 'vitest'
import { conformsAs } from '../support/conformance.ts'

const FILES = { files: true, processes: false, terminals: false, reboot: true }
const IN_MEMORY = { files: true, processes: true, terminals: true, reboot: false }

describe('the native engine', () =>
  conformsAs('native', { fork: FILES, stop: FILES, pause: IN_MEMORY, resize: IN_MEMORY }))
