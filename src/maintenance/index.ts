// Upkeep of the store: garbage collection, fsck and repair, expiry, and the removal of workspaces.

export { putAway, watchExpiry } from './expiry.ts'
export { fsck } from './fsck.ts'
export { applyBases, collect, isCollectionDue, type LastCollection, storedBytes } from './gc/collect.ts'
export { killStep, listing } from './kill-step.ts'
export { relink } from './relink.ts'
export { removeWorkspace } from './removal/remove.ts'
export { undoRemoval } from './removal/undo.ts'
export { checkCatalogIsLatest } from './repair/catalog.ts'
export { repair } from './repair/repair.ts'
