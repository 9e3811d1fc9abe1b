// The entry point `pawl/state`. Whatever is exported here must keep working.
export { PawlError } from '../model/errors.ts'
export type { LedgerEntry, TaskInfo } from '../protocol/handoff.ts'
export { openState, type State, type StateOptions } from './state.ts'
