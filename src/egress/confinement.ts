// What no workspace may reach, whatever its rules say. On one machine that is nothing. A cluster's worker closes the
// cluster's own services, and runs no command on its machine, where the cluster's keys are.
import { lookup } from 'node:dns/promises'
import { isIP } from 'node:net'
import { networkInterfaces } from 'node:os'
import { canonicalHost, classOf, type Endpoint, LOCALHOST } from '../policy/hosts.ts'

export interface Confinement {
  /** These are closed under every name and address that they have. */
  services: Endpoint[]
  /** These are closed on this machine, and on every address that is not public. */
  privatePorts: number[]
  /** A bucket at Amazon, whose own host names are closed. */
  bucket?: string | undefined
}

let confinement: Confinement | undefined

export function confine(given: Confinement): void {
  confinement = given
}

export function isConfined(): boolean {
  return confinement !== undefined
}

/** Whether a connection to `endpoint`, at any of its `addresses`, would reach something that is closed. */
export async function isClosedService({ host, port }: Endpoint, addresses: string[]): Promise<boolean> {
  if (!confinement) return false
  const { services, privatePorts, bucket } = confinement
  if (bucket && host.startsWith(`${bucket}.s3`) && /\.amazonaws\.com(\.cn)?$/.test(host)) return true
  // A cloud hands out the machine's credentials at a link-local address.
  if (addresses.some((address) => classOf(address) === 'link-local')) return true
  const onPort = services.filter((service) => service.port === port)
  if (onPort.length === 0 && !privatePorts.includes(port)) return false
  const places = [host, ...addresses].map(placeOf)
  const isPrivate = (place: string): boolean =>
    place === LOCALHOST || (isIP(place) !== 0 && classOf(place) !== 'public')
  if (privatePorts.includes(port) && places.some(isPrivate)) return true
  // A service may have moved since the worker started, so its name is looked up each time.
  for (const service of onPort) {
    const found = await lookup(service.host, { all: true }).catch(() => undefined)
    const own = [service.host, ...(found ?? []).map(({ address }) => address)].map(placeOf)
    // Without its addresses, any private one may be the service's.
    if (places.some((place) => own.includes(place) || (!found && isPrivate(place)))) return true
  }
  return false
}

/** Gives all of this machine's addresses one name, since a service may listen on every one of them. */
function placeOf(host: string): string {
  const place = canonicalHost(host)
  const interfaces = Object.values(networkInterfaces()).flatMap((each) => each ?? [])
  return interfaces.some(({ address }) => canonicalHost(address) === place) ? LOCALHOST : place
}
