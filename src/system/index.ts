// What the daemon and the gateway both need of their process: its log of failures, and listening on TCP.
export { logError, logFault, logged, loggedUnlessGone } from './daemon-log.ts'
export { type Listening, listenOn, whyNotListening } from './listen.ts'
