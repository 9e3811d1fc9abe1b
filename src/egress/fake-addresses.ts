// Proxies such as Clash and sing-box answer every DNS query with a fake address in 198.18.0.0/15, and look the name up
// themselves when a program connects to that address. The true address, which may be private, cannot be learnt.
import { lookup } from 'node:dns/promises'

const FAKE = /^198\.1[89]\./
/** A name that is known to have a public address. */
const PUBLIC_NAME = 'example.com'

/**
 * Returns the fake address among a name's addresses, if the host has such a proxy. Without one, an address in that
 * range is a real one on a private network. The proxy's IPv6 addresses have no fixed range, and are not needed.
 */
export async function fakeAmong(addresses: string[]): Promise<string | undefined> {
  const fake = addresses.find((address) => FAKE.test(address))
  const known = fake && (await lookup(PUBLIC_NAME, 4).catch(() => undefined))
  return known && FAKE.test(known.address) ? fake : undefined
}
