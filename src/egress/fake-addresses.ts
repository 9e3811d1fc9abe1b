// Proxies such as Clash and sing-box answer every DNS query with a fake address in 198.18.0.0/15, and look the name up
// themselves when a program connects to that address. The true address, which may be private, cannot be learnt.
import { lookup } from 'node:dns/promises'
import { once } from 'node:events'
import { connect } from 'node:tls'
import type { Env } from '../model/programs.ts'
import { trustedCertificates } from './certificates.ts'

const FAKE = /^198\.1[89]\./
/** A name that is known to have a public address. */
const PUBLIC_NAME = 'example.com'
const HANDSHAKE_MS = 5000
const REMEMBER_MS = 5 * 60_000

/** The checks that are under way, or have passed lately, by name. */
const certified = new Map<string, Promise<boolean>>()

/**
 * Returns the fake address among a name's addresses, if the host has such a proxy. Without one, an address in that
 * range is a real one on a private network. The proxy's IPv6 addresses have no fixed range, and are not needed.
 */
export async function fakeAmong(addresses: string[]): Promise<string | undefined> {
  const fake = addresses.find((address) => FAKE.test(address))
  const known = fake && (await lookup(PUBLIC_NAME, 4).catch(() => undefined))
  return known && FAKE.test(known.address) ? fake : undefined
}

/**
 * Whether the server behind a fake address has a trusted certificate for the name. A router or a metadata service has
 * none for a name that a stranger has pointed at it.
 */
export function isCertified(name: string, address: string, env: Env): Promise<boolean> {
  const known = certified.get(name)
  if (known) return known
  const socket = connect({
    host: address,
    port: 443,
    servername: name,
    ca: trustedCertificates(env),
    rejectUnauthorized: true,
  })
  const check = once(
    socket.on('error', () => undefined),
    'secureConnect',
    { signal: AbortSignal.timeout(HANDSHAKE_MS) },
  )
    .then(
      () => true,
      () => false,
    )
    .then((passed) => {
      socket.destroy()
      if (passed) setTimeout(() => certified.delete(name), REMEMBER_MS).unref()
      else certified.delete(name)
      return passed
    })
  certified.set(name, check)
  return check
}
