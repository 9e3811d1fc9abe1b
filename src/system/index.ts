// What the daemon and the gateway both need of their process: its log of failures, listening on TCP, and certificates.
export { Authority, BUNDLE_VARIABLES, makeAuthority, type SavedAuthority, trustedCertificates } from './certificates.ts'
export { logError, logFault, logged, loggedUnlessGone } from './daemon-log.ts'
export { type Listening, listenOn, whyNotListening } from './listen.ts'
