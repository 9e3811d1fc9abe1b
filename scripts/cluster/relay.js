// Runs in the cluster's network namespace, and keeps it alive. It is handed connections that were accepted outside, and
// joins each to a port of the loopback inside. That is the only way in, and there is no way out.
import { connect } from 'node:net'
import { pipeline } from 'node:stream'

process.on('message', (port, outside) => {
  if (!outside) return
  const inside = connect({ port, host: '127.0.0.1', noDelay: true, allowHalfOpen: true })
  outside.allowHalfOpen = true
  // A broken connection ends both sides, which is all that either needs to know.
  pipeline(outside.setNoDelay(), inside, outside, () => {})
})
process.on('disconnect', () => process.exit())
process.send('ready')
