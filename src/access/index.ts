// What a workspace's commands may reach: files, hosts, variables and logins.
export { absenceIn } from './absent.ts'
export { denialsOf, failureNotices, isKeyProbe } from './advice.ts'
export {
  copyIn,
  erase,
  hidesHost,
  OWNER_ONLY,
  ownCopiesAt,
  readHost,
  readOwnCopy,
  UNREADABLE,
  useOwnCopy,
} from './agents/own-copy.ts'
export {
  blank,
  copyLoginsToHost,
  decidePrivate,
  isPrivate,
  noteKeys,
  privateFilesOf,
  SESSION_RULE_SOURCE,
} from './agents/private-files.ts'
export { seal } from './agents/sealed.ts'
export { closedBetween, closedInTheWay, isConcealed, isPlaceholder, OPEN_IT, sparingClosed } from './closed.ts'
export { dial } from './connections.ts'
export {
  type AgentKeys,
  type CommandEnvironment,
  givenVariables,
  hostEnvironment,
  introduce,
  leastEnvironment,
  lentBy,
  prepareEnvironment,
  provideOwn,
  providePawl,
  rememberEnvironment,
  withCallerEnv,
} from './environment/environment.ts'
export { forgetLeases, recoverLeases } from './environment/kept-leases.ts'
export { originOf } from './environment/origin.ts'
export { explainHost, explainPath, listRules } from './explain.ts'
export { gateAt, gatesOf, homeOf, isWhole, mountRules, resolvedFor, ruleFor } from './gates.ts'
export { withClosedMarked } from './git-index.ts'
export { concealed, sendApprovedFile } from './guest.ts'
export { lookUpName } from './lookups.ts'
export { cutDeniedConnections } from './open-connections.ts'
export { raiseGates, raiseGatesQuietly } from './raise-gates.ts'
export { learnFile, outputOf, redactorOf, storeOutput } from './redaction.ts'
export { withRemedies } from './remedies.ts'
export { serveSigner } from './signing.ts'
export { type Scope, subjectOf, tidySubject } from './subjects.ts'
