// A project and its source: its snapshot, its rules, and the journal through which its files are written.

export { BARE_ENVIRONMENT, BARE_LAYOUT, bareRoot, isDirectoryRoot } from './empty.ts'
export { checkOrigin, GIT_LAYOUT, type GitOrigin, gitRoot, originOfRoot } from './git/origin.ts'
export { layoutOnHost } from './git/source.ts'
export type { RemoteAccess } from './git/transport/transport.ts'
export { endpointOfUrl } from './git/url.ts'
export { discoverLayout, findProject, identityOf } from './locate.ts'
export {
  LARGEST_LOGIN_FILE,
  type LoginFile,
  loginKindOf,
  losesLogin,
  readLoginFile,
  withLogins,
} from './login-files.ts'
export { originsOf } from './origins.ts'
export { Project } from './project.ts'
export { ProjectTable } from './project-table.ts'
export { lookAt, readFiles } from './reading.ts'
export { type Home, isInPlan } from './rules/home/entries.ts'
export { referencesOutOf } from './rules/home/references.ts'
export { SHARED } from './rules/home/shown.ts'
export { readStoredPolicy } from './rules/policy-file.ts'
export { matchesIn, type Resolved } from './rules/resolve.ts'
export {
  moveRulebook,
  type OwnRules,
  type PolicyInForce,
  type PolicyRights,
  Rulebook,
  type StoredRule,
} from './rules/rulebook.ts'
export { secretsKeyFile, secretsKeyOf } from './rules/secrets-key-file.ts'
export { needsProject, type ProjectRow, type Remote, type Repository, type Snapshot } from './source.ts'
export { withinDefaultAcls } from './writing/attributes.ts'
export { forgetJournals, journalTrees, recoverJournals } from './writing/journal.ts'
export { takeLeftovers } from './writing/leftovers.ts'
export { replaceFile, writeStartingFiles } from './writing/own-files.ts'
