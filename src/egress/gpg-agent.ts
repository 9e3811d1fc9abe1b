// Lets a workspace sign with the host's GPG agent. It goes through the agent's restricted socket, which exports no key.
// That socket would still decrypt, so only the commands that signing takes are passed on.
import { once } from 'node:events'
import { connect, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import type { Env } from '../model/programs.ts'
import { runOnHost } from './host-command.ts'

const HARMLESS =
  /^(RESET|NOP|BYE|OPTION|GETINFO|HAVEKEY|KEYINFO|SIGKEY|SETKEYDESC|SETHASH|SCD (SERIALNO|GETATTR|KEYINFO)|D|END|CAN)[ \n]/
const SIGN = /^PKSIGN[ \n]/
const FORBIDDEN = 'ERR 67109115 Forbidden <GPG Agent>\n'
/** From libgpg-error, whose codes have their source in the top byte and their cause in the low two. */
const ERRORS = { ofPinentry: 5, noPinentry: 85, cancelled: 99 }
/** Assuan's limit. The agent might read the rest of a longer line as another command. */
const MAX_LINE = 1002

/** Connects to the restricted socket. Like gpg, it first starts the agent if none runs. */
export async function reachGpgAgent(env: Env): Promise<Socket> {
  const path = await runOnHost('gpgconf --launch gpg-agent && gpgconf --list-dirs agent-extra-socket', '/', env)
  const agent = connect(path.replace(/\n$/, ''))
  await once(agent, 'connect')
  return agent
}

/** `onNoPassphrase` is called if the agent could not ask for a passphrase, which Git does not pass on. */
export async function relayGpgAgent(
  client: Duplex,
  agent: Socket,
  maySign: () => Promise<boolean>,
  onNoPassphrase: () => void,
): Promise<void> {
  agent.on('error', () => client.destroy()).pipe(client)
  agent.on('data', (chunk: Buffer) => {
    const code = Number(/^ERR (\d+)/m.exec(chunk.toString('latin1'))?.[1])
    const [source, cause] = [code >>> 24, code & 0xffff]
    if ((source === ERRORS.ofPinentry && cause !== ERRORS.cancelled) || cause === ERRORS.noPinentry) onNoPassphrase()
  })
  try {
    for await (const line of lines(client)) {
      const passes = HARMLESS.test(line) || (SIGN.test(line) && (await maySign()))
      const to: Duplex = passes ? agent : client
      if (!to.write(passes ? line : FORBIDDEN, 'latin1') && to.writableLength > 64 * MAX_LINE)
        throw new Error('the client does not wait for its answers')
    }
    client.end()
  } catch {
    // One of the two ends broke off. gpg reports that its agent failed.
    client.destroy()
  } finally {
    agent.destroy()
  }
}

async function* lines(stream: Duplex): AsyncGenerator<string> {
  let rest = ''
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    const parts = (rest + chunk.toString('latin1')).split('\n')
    if (parts.some(({ length }) => length >= MAX_LINE)) throw new Error('the line is too long')
    rest = parts.pop() ?? ''
    for (const part of parts) yield `${part}\n`
  }
}
