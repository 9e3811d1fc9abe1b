// Reads which server a client means from the first bytes that it sends: TLS's server name, or HTTP's Host header.
import type { Socket } from 'node:net'
import { KiB } from '../../model/units.ts'
import { canonicalHost } from '../../policy/hosts.ts'

const [HANDSHAKE, SERVER_NAME] = [22, 0]
const MOST_BYTES = 32 * KiB

/**
 * Waits until a client has named its server, or plainly will not, and leaves its bytes unread. `patienceMs` limits the
 * wait, for protocols in which the server speaks first. Resolves to null if the client leaves without a word.
 */
export function peekServerName(client: Socket, patienceMs: number | undefined): Promise<string | undefined | null> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0)
    const finish = (name: string | undefined | null): void => {
      clearTimeout(timer)
      client.off('readable', read).off('end', left).off('close', left)
      if (name !== null && bytes.length > 0) client.unshift(bytes)
      resolve(name)
    }
    const read = (): void => {
      const chunk: Buffer | null = client.read()
      if (chunk) bytes = Buffer.concat([bytes, chunk])
      // Without a chunk the stream has ended, and this is the last moment at which bytes can be put back.
      const name = bytes.length > 0 ? serverNameIn(bytes) : null
      if (name !== null || bytes.length > MOST_BYTES || (!chunk && bytes.length > 0)) finish(name ?? undefined)
    }
    const left = (): void => finish(null)
    const timer = patienceMs === undefined ? undefined : setTimeout(finish, patienceMs)
    client.on('readable', read).on('end', left).on('close', left)
  })
}

/** Returns null if more bytes are needed to tell, and undefined if these name no server. */
export function serverNameIn(bytes: Buffer): string | undefined | null {
  if (bytes[0] === HANDSHAKE) {
    if (bytes.length < 5 || bytes.length < 5 + bytes.readUInt16BE(3)) return null
    return nameInHello(bytes.subarray(5, 5 + bytes.readUInt16BE(3)))
  }
  const text = bytes.toString('latin1')
  if (!/^[A-Z]+ \S+ HTTP\/1\.\d\r\n/.test(text)) return /^[A-Z]+ \/[^\n]*$/.test(text) ? null : undefined
  const [head = '', body] = text.split('\r\n\r\n', 2)
  const host = /\r\nhost:[ \t]*(\[.*?\]|[^\s:]+).*\r\n/i.exec(body === undefined ? head : `${head}\r\n`)?.[1]
  return host ? canonicalHost(host) : body === undefined ? null : undefined
}

function nameInHello(hello: Buffer): string | undefined {
  try {
    // The header, version and random bytes are followed by the session, the ciphers and the compression methods.
    let at = 38
    for (const width of [1, 2, 1]) at += width + hello.readUIntBE(at, width)
    for (at += 2; hello.readUInt16BE(at) !== SERVER_NAME; ) at += 4 + hello.readUInt16BE(at + 2)
    return canonicalHost(hello.toString('latin1', at + 9, at + 9 + hello.readUInt16BE(at + 7)))
  } catch {
    // The message ended without a name.
    return undefined
  }
}
