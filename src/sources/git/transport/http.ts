// The relay for a repository over HTTP or HTTPS. It passes on only the requests of Git's smart protocol.
import { once } from 'node:events'
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http'
import { isIP } from 'node:net'
import { pipeline } from 'node:stream/promises'
import { connect as connectTls } from 'node:tls'
import { trustedCertificates } from '../../../egress/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { cliOption, prose } from '../../../model/hints.ts'
import { formatEndpoint } from '../../../policy/hosts.ts'
import { endpointOf, type GitAddress } from '../url.ts'
import type { Relay, Transfer } from './transport.ts'

const SMART_REQUEST = /^\/(info\/refs\?service=)?git-(upload|receive)-pack$/
const SENT_HEADERS = ['accept', 'content-type', 'content-length', 'content-encoding', 'git-protocol', 'user-agent']
const PASS_HEADER = 'pawl-relay'
const MOST_REDIRECTS = 5
/** GitHub, GitLab and Gitea take a token as the password of any user. */
const TOKEN_USER = 'x-access-token'

type Address = Extract<GitAddress, { scheme: 'http' }>

export async function httpRelay(transfer: Transfer, address: Address): Promise<Relay> {
  let base = address.url.href.replace(/\/+$/, '')

  /** As in Git, only the first request may be redirected, and the later ones go where it ended. */
  const follow = async (asked: IncomingMessage, path: string): Promise<IncomingMessage> => {
    for (let redirects = 0; ; redirects++) {
      const url = new URL(base + path)
      const answer = await send(transfer, address, url, asked)
      const { location } = answer.headers
      if (answer.statusCode === 200) return answer
      if (!location || asked.method !== 'GET') throw refusal(transfer, url, answer.statusCode)
      answer.destroy()
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined
      const isSameRequest = next?.pathname.endsWith('/info/refs') && next.search === url.search
      const isSafe = next && isSameRequest && ['https:', url.protocol].includes(next.protocol)
      if (!isSafe || redirects === MOST_REDIRECTS)
        throw new PawlError('refused', `${url.host} redirects too often, away from HTTPS, or to what is no repository`)
      base = (next.origin + next.pathname + next.search).slice(0, -path.length)
    }
  }
  const serve = async (asked: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { url: path = '', headers } = asked
    if (headers[PASS_HEADER] !== transfer.pass || !SMART_REQUEST.test(path)) return void response.writeHead(404).end()
    const answer = await follow(asked, path)
    const type = answer.headers['content-type'] ?? ''
    if (!type.startsWith('application/x-git-'))
      throw new PawlError('refused', `${address.url.href} is not a Git repository that speaks the smart protocol`)
    transfer.meter(answer)
    // If either side breaks off, Git sees that and reports it.
    await pipeline(answer, response.writeHead(200, { 'content-type': type })).catch(() => undefined)
  }
  const server = createServer({ requestTimeout: 0 }, (asked, response) => {
    serve(asked, response).catch((error) => transfer.fail(error))
  })
  const { authority, close } = await transfer.listen(server)
  const config: Relay['config'] = [
    ['http.extraHeader', `${PASS_HEADER}: ${transfer.pass}`],
    ['http.followRedirects', 'false'],
  ]
  return { url: `http://${authority}/`, config, close }
}

async function send(transfer: Transfer, { user }: Address, url: URL, asked: IncomingMessage): Promise<IncomingMessage> {
  const endpoint = endpointOf(url)
  const { secret } = transfer.access
  const { socket, isPublic } = await transfer.connect(endpoint)
  const isSecure = url.protocol === 'https:'
  const headers = Object.fromEntries(
    SENT_HEADERS.flatMap((name) => (asked.headers[name] ? [[name, asked.headers[name]]] : [])),
  )
  if (secret?.isFor(endpoint)) {
    if (isPublic && !isSecure)
      throw new PawlError('refused', `the secret ${secret.name} would cross the internet unencrypted`, {
        hint: 'use the https:// URL',
      })
    if (secret.value.includes('\n'))
      throw new PawlError('invalid', `the secret ${secret.name} has several lines, so it is no password or token`, {
        hint: 'a private key needs an SSH URL',
      })
    const login = !user && secret.value.includes(':') ? secret.value : `${user ?? TOKEN_USER}:${secret.value}`
    headers.authorization = `Basic ${Buffer.from(login).toString('base64')}`
  }
  const host = url.hostname.replace(/^\[|\]$/g, '')
  const stream = isSecure
    ? connectTls({ socket, host, ...(!isIP(host) && { servername: host }), ca: trustedCertificates(process.env) })
    : socket
  const sent = request({
    method: asked.method,
    path: url.pathname + url.search,
    headers: { ...headers, host: url.host },
    createConnection: () => stream,
  })
  // An error after the answer has begun also ends the answer's stream.
  sent.on('error', () => undefined)
  if (asked.method === 'GET') sent.end()
  else asked.pipe(sent)
  const [answer] = await once(sent, 'response').catch((cause: Error) => {
    throw new PawlError('refused', `cannot reach ${formatEndpoint(endpoint)}: ${cause.message}`)
  })
  return answer
}

/** The answer's body is left out, because it could be any page of the server's, or repeat the secret. */
function refusal({ access: { secret } }: Transfer, url: URL, status = 0): PawlError {
  const isSent = secret?.isFor(endpointOf(url))
  if (status === 404)
    return new PawlError('not-found', `${url.host} has no such repository, or does not show it to this login`)
  if (status !== 401 && status !== 403) return new PawlError('refused', `${url.host} answered ${status}`)
  if (isSent)
    return new PawlError('login-failed', `${url.host} refused the secret ${secret?.name} (${status})`, {
      hint: 'it must hold a token or USER:PASSWORD that may read the repository, and for a push write to it',
    })
  return new PawlError('login-failed', `${url.host} wants a login (${status})`, {
    hint: prose`store one for that host as a secret, and make the workspace with ${cliOption('--secret NAME', '`git: { secret }`')}`,
  })
}
