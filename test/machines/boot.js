// Boots a guest with this checkout's build in it, to try things by hand.
// Usage: node test/machines/boot.js [--suite bookworm] [--arch arm64] [--disk NAME]… [--share] [--append ARGUMENTS]
import { parseArgs } from 'node:util'
import { Guest } from './support/guest.js'
import { unpack } from './support/install.js'

const { values } = parseArgs({
  options: {
    suite: { type: 'string', default: 'trixie' },
    arch: { type: 'string', default: 'amd64' },
    disk: { type: 'string', multiple: true, default: [] },
    share: { type: 'boolean', default: false },
    append: { type: 'string', default: '' },
  },
})
const guest = await Guest.start({ ...values, disks: values.disk, kernelArguments: values.append })
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => guest.dispose())
await unpack(guest)
process.on('SIGUSR2', () => unpack(guest).then(() => console.log('copied the build in'), console.error))
console.log(`ssh -F ${guest.directory}/ssh user@guest    # or root@guest
kill -USR2 ${process.pid}    # copies the build in again
kill ${process.pid}          # removes the guest, as Ctrl-C does`)
