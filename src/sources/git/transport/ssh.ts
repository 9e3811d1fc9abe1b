// The relay for a repository over SSH. Git speaks its own plain protocol to it, which after the first packet is the same
// as over SSH. So the private key stays in the daemon's memory, and no SSH setting of the server's user applies.
import { createHash } from 'node:crypto'
import { createServer, type Socket } from 'node:net'
import type { Client, ClientChannel } from 'ssh2'
import { PawlError } from '../../../model/errors.ts'
import { oneLine } from '../../../model/text.ts'
import { formatEndpoint } from '../../../policy/hosts.ts'
import type { GitAddress } from '../url.ts'
import type { Relay, Transfer } from './transport.ts'

type Address = Extract<GitAddress, { scheme: 'ssh' }>

/** Git's first packet: its length, the service, the path, and parameters such as the protocol's version. */
const GREETING = /^[0-9a-f]{4}(git-(?:upload|receive)-pack) \/(\w+)\0/
const LONGEST_COMPLAINT = 2000

export async function sshRelay(transfer: Transfer, address: Address): Promise<Relay> {
  const serve = async (local: Socket, greeting: Buffer): Promise<void> => {
    const [, service, pass] = GREETING.exec(greeting.toString('latin1')) ?? []
    if (pass !== transfer.pass) return void local.destroy()
    const client = await logIn(transfer, address)
    const channel = await new Promise<ClientChannel>((resolve, reject) =>
      client.exec(`${service} '${address.path}'`, (error, opened) => (error ? reject(error) : resolve(opened))),
    )
    let [complaint, hasAnswered] = ['', false]
    channel.stderr.on('data', (data: Buffer) => (complaint = (complaint + data).slice(0, LONGEST_COMPLAINT)))
    channel.once('data', () => (hasAnswered = true))
    channel.on('error', () => local.destroy())
    channel.on('close', () => {
      // Git has no way to show what the server printed, as when there is no such repository.
      if (!hasAnswered)
        transfer.fail(new PawlError('refused', `${address.endpoint.host} refused: ${oneLine(complaint, 300)}`))
      local.end()
      client.end()
    })
    transfer.meter(channel)
    local.pipe(channel).pipe(local, { end: false })
  }
  const server = createServer({ allowHalfOpen: true }, (local) => {
    let head = Buffer.alloc(0)
    const greet = (data: Buffer): void => {
      head = Buffer.concat([head, data])
      if (head.length < 4 || head.length < Number.parseInt(head.toString('latin1', 0, 4), 16)) return
      serve(local.off('data', greet).pause(), head).catch((error) => transfer.fail(error))
    }
    local.on('data', greet)
  })
  const { authority, close } = await transfer.listen(server)
  return { url: `git://${authority}/${transfer.pass}`, config: [['protocol.version', '0']], close }
}

async function logIn(transfer: Transfer, { endpoint, user }: Address): Promise<Client> {
  const { secret, checkHostKey } = transfer.access
  const ssh2 = (await import('ssh2')).default
  const key = secret?.isFor(endpoint) ? ssh2.utils.parseKey(secret.value) : undefined
  if (!secret || !key || key instanceof Error || !key.isPrivateKey())
    throw new PawlError('invalid', `the secret ${secret?.name} is not a private SSH key without a passphrase`)
  const { socket } = await transfer.connect(endpoint)
  const client = new ssh2.Client()
  return new Promise((resolve, reject) => {
    const hostVerifier = (hostKey: Buffer, done: (isTrusted: boolean) => void): void => {
      const fingerprint = `SHA256:${createHash('sha256').update(hostKey).digest('base64').replace(/=+$/, '')}`
      checkHostKey(endpoint, fingerprint).then(() => done(true), reject)
    }
    const server = formatEndpoint(endpoint)
    const fail = (why: string): void => reject(new PawlError('refused', `${server} ${why}`))
    const refusedKey = (): PawlError =>
      new PawlError('login-failed', `${server} refused the key in the secret ${secret.name}, for the user ${user}`, {
        hint: 'give the server its public key, as a deploy key for example',
      })
    client
      .on('ready', () => resolve(client))
      .on('close', () => fail('closed the connection'))
      .on('error', ({ level, message }) =>
        level === 'client-authentication' ? reject(refusedKey()) : fail(`cannot be reached over SSH: ${message}`),
      )
      .connect({ sock: socket, username: user, privateKey: secret.value, hostVerifier, authHandler: ['publickey'] })
  })
}
