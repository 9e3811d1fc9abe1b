import { describe } from 'vitest'
import { conformsAs } from '../support/conformance.ts'
import { vmPlayground } from '../support/vm.ts'

const FILES = { files: true, processes: false, terminals: false, reboot: true }
const EVERYTHING = { files: true, processes: true, terminals: true, reboot: true }

describe('the VM engine', () =>
  conformsAs(
    'vm',
    { fork: { ...EVERYTHING, reboot: false }, pause: EVERYTHING, stop: FILES, resize: FILES },
    vmPlayground,
  ))
