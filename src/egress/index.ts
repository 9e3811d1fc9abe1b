// A workspace's way out to the network: dialling, proxies, forwarded ports, and swapping placeholders for secrets.

export {
  Authority,
  BUNDLE_VARIABLES,
  type Listening,
  listenOn,
  makeAuthority,
  type SavedAuthority,
  trustedCertificates,
  whyNotListening,
} from '../system/index.ts'
export { awsFingerprint } from './aws/fingerprint.ts'
export { awsSettings } from './aws/settings.ts'
export { confine, isClosedService } from './confinement.ts'
export { connectTunnel, direct, pinned, resolveHost } from './dial.ts'
export { fakeAmong } from './fake-addresses.ts'
export { Forwards } from './forwards.ts'
export { reachGpgAgent, relayGpgAgent } from './gpg-agent.ts'
export { runOnHost } from './host-command.ts'
export { endpointsIn, isCommonRegistry, mirrorEndpoints, ownEndpoints, registryEndpoints } from './mirrors.ts'
export { proxyFor, tunnelThrough } from './proxy.ts'
export type { Renewal } from './renewal.ts'
export { sendRequest } from './request.ts'
export { lookUpOnHost } from './resolve.ts'
export {
  type GivenSecret,
  type Issued,
  isPlaceholderOfSecret,
  type Lease,
  placeholderFrom,
  type SecretSource,
  Secrets,
} from './secrets.ts'
export { relayAgent } from './ssh-agent.ts'
