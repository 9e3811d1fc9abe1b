// Debian 13: Linux 6.12, with systemd 257 and Debian's own Node.
import { describe } from 'vitest'
import { coreTests, fileTests } from './support/core.js'
import { machine } from './support/machine.js'
import { withProject } from './support/project.js'
import { onDisk, reflinkTests } from './support/reflinks.js'
import { serviceTests } from './support/service.js'

const debian = machine({ suite: 'trixie', disks: ['btrfs', 'xfs'] })

coreTests(debian, onDisk('btrfs'), reflinkTests)

describe('files', () => {
  const current = withProject(debian, onDisk('xfs'))
  fileTests(current)
  reflinkTests(current)
})

serviceTests(debian)
