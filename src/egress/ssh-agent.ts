// Lets a workspace list the host agent's keys and sign with them. It cannot add, remove or lock any.
import { connect } from 'node:net'
import type { Duplex } from 'node:stream'
import { KiB } from '../model/units.ts'

const [LIST_KEYS, SIGN, EXTENSION] = [11, 13, 27]
const FAILURE = Buffer.of(0, 0, 0, 1, 5)
/** The extension that tells the agent which server a signature is for. Keys with a destination constraint need it. */
const SESSION_BIND = Buffer.from('\0\0\0\x18session-bind@openssh.com')
const MAX_MESSAGE = 256 * KiB

export async function relayAgent(client: Duplex, socket: string, maySign: () => Promise<boolean>): Promise<void> {
  // An error closes the socket, and the program in the workspace sees its connection end.
  const agent = connect(socket).on('error', () => client.destroy())
  const answers = messages(agent)
  try {
    for await (const message of messages(client)) {
      const type = message[4]
      const isBind = type === EXTENSION && message.subarray(5, 5 + SESSION_BIND.length).equals(SESSION_BIND)
      const passes = type === LIST_KEYS || isBind || (type === SIGN && (await maySign()))
      if (passes) agent.write(message)
      client.write(passes ? ((await answers.next()).value ?? FAILURE) : FAILURE)
    }
    client.end()
  } catch {
    // One of the two ends broke off. The SSH client reports that its agent failed.
    client.destroy()
  } finally {
    agent.destroy()
  }
}

async function* messages(stream: Duplex): AsyncGenerator<Buffer, undefined> {
  let rest = Buffer.alloc(0)
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    rest = Buffer.concat([rest, chunk])
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      const message = rest.subarray(0, 4 + rest.readUInt32BE())
      rest = rest.subarray(message.length)
      yield message
    }
    if (rest.length > MAX_MESSAGE) throw new Error('the message is too long')
  }
}
