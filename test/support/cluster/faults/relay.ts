// A TCP relay in front of a test's PostgreSQL, which can cut single processes off from it.
import { once } from 'node:events'
import { readdirSync, readFileSync, readlinkSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { tolerate, VANISHED } from '../../../../src/model/errors.ts'

/** The local ports of a process's TCP connections. */
function portsOf(pid) {
  const files = tolerate(VANISHED, () => readdirSync(`/proc/${pid}/fd`)) ?? []
  const links = new Set(files.map((fd) => tolerate(VANISHED, () => readlinkSync(`/proc/${pid}/fd/${fd}`))))
  const rows = readFileSync('/proc/net/tcp', 'utf8').split('\n')
  return rows
    .map((row) => row.trim().split(/\s+/))
    .flatMap((row) => (links.has(`socket:[${row[9]}]`) ? [Number.parseInt(row[1].split(':')[1], 16)] : []))
}

/** During a cut, bytes are held in both directions. They arrive late when it ends, as after a real partition. */
export async function startRelay(port) {
  const [pairs, cutOff] = [new Set(), new Set()]
  function applyCuts() {
    const ports = [...cutOff].flatMap(portsOf)
    for (const { near, far, clientPort } of pairs)
      for (const socket of [near, far]) socket[ports.includes(clientPort) ? 'pause' : 'resume']()
  }
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', noDelay: true })
    const pair = { near, far, clientPort: near.remotePort }
    pairs.add(pair)
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on('data', (data) => to.write(data)).on('error', () => {})
      from.on('close', () => {
        pairs.delete(pair)
        to.resume().end()
      })
    }
    if (cutOff.size > 0) applyCuts()
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  return {
    port: server.address().port,
    /** Returns how to end the cut. */
    cut(pid) {
      cutOff.add(pid)
      applyCuts()
      return () => {
        cutOff.delete(pid)
        applyCuts()
      }
    },
  }
}
