// Debian 12: Linux 6.1, the oldest that pawl supports, with systemd 252 and Git 2.39.
import { coreTests } from './support/core.js'
import { machine } from './support/machine.js'
import { resourceTests } from './support/resources.js'
import { serviceTests } from './support/service.js'
import { shareTests } from './support/share.js'

const debian = machine({ suite: 'bookworm', share: true })

coreTests(debian, {}, resourceTests)
shareTests(debian)
serviceTests(debian)
