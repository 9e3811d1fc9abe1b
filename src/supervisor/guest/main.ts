// The first process of a virtual machine. A template is a saved guest in which this process waits for `begin`.

import { writeFileSync, writeSync } from 'node:fs'
import type { Duplex } from 'node:stream'
import { Channel } from '../../protocol/channel.ts'
import type { BootCalls } from '../../protocol/guest.ts'
import { SUPERVISOR_PROTOCOL } from '../../protocol/supervisor.ts'
import { loadTerminal } from '../screen.ts'
import { Supervisor } from '../supervisor.ts'
import { attune, guestHandlers } from './calls.ts'
import { mountDisks, releaseDisks } from './disks.ts'
import { freezeByGroup, makeGroup } from './group.ts'
import { listen } from './port.ts'

process.on('uncaughtException', (error) => {
  writeSync(2, `the supervisor failed: ${error.stack}\n`)
  // Crash the kernel, so that the daemon notices and reads the error from the console.
  writeFileSync('/proc/sysrq-trigger', 'c')
})

const supervisor = new Supervisor()
let hasBegun = false

function serveBoot(stream: Duplex): void {
  new Channel<object, BootCalls>(stream, 'the daemon', {
    hello: () => supervisor.untilLoaded().then(() => ({ version: SUPERVISOR_PROTOCOL })),
    async begin({ plan, isBlank, ...clockAndSeed }) {
      attune(clockAndSeed)
      mountDisks(plan, isBlank)
      makeGroup()
      await supervisor.start(plan, () => undefined, { freezeMethod: freezeByGroup, handlers: guestHandlers })
      hasBegun = true
    },
  })
}

releaseDisks()
loadTerminal()
listen((stream) => (hasBegun ? void supervisor.serve(stream) : serveBoot(stream)))
