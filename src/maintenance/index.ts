// Upkeep of the store: garbage collection, fsck and repair, expiry, and the removal of workspaces.

export { pauseOrStop, watchExpiry } from './expiry.ts'
export { fsck } from './fsck.ts'
export { collect, collectAfterErasing, tidyAfterRemoval } from './gc/collect.ts'
export { applyBases } from './gc/logs.ts'
export { CollectionSchedule } from './gc/schedule.ts'
export { killStep } from './kill-step.ts'
export { relink } from './relink.ts'
export { removeWorkspace } from './removal/remove.ts'
export { undoRemoval } from './removal/undo.ts'
export { checkCatalogIsLatest } from './repair/catalog.ts'
export { repair } from './repair/repair.ts'
export { listing, sizeOf, storedSize } from './sizes/listing.ts'
