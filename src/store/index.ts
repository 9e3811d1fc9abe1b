// The store on disk: the SQLite catalog, packs of objects, and the snapshot's layers.

export { logError, logFault, logged, loggedUnlessGone } from '../system/index.ts'
export { BackupCopier, type Inventory, noteLayersCopied } from './backup/copier.ts'
export { addBackupDirectory, backupDirectories } from './backup/directories.ts'
export { Catalog } from './catalog.ts'
export { catalogBytes, growCatalogSoon } from './catalog-room.ts'
export { LOST_AND_FOUND, placeAside } from './damage/lost-catalog.ts'
export {
  completedAt,
  isIntact,
  isSharedWithHost,
  type LowerFile,
  nameOfLower,
  readableEntries,
  touchedAt,
} from './damage/lower-files.ts'
export { Wanted } from './damage/wanted.ts'
export { deflate } from './deflate.ts'
export { HOST, isUnread, packContent, unreadContent } from './external-contents.ts'
export { compact, PackCopier } from './gc/compact.ts'
export { type Garbage, listGarbage } from './gc/garbage.ts'
export { joinRoots, type Needs, type Roots } from './gc/pins.ts'
export { Reach } from './gc/reach.ts'
export { sweep } from './gc/sweep.ts'
export { fingerprintOf, isSignedBy, SigningKey } from './key.ts'
export { creation, materialize, withContents } from './materialize.ts'
export { damaged, endOfPack, isDamage, packEnds, reservePackNumbers, StoreDamage, unlessDamaged } from './packs.ts'
export { type Advance, activities, withProgress } from './progress.ts'
export {
  changedAmong,
  damagedAmong,
  FileChecker,
  isSmallStore,
  type ReaderClass,
  type ReaderData,
  withReader,
} from './reader.ts'
export { Hasher, hashChunks, isHole, readChunks } from './reading.ts'
export { keepReserve, releaseReserve, usingReserve } from './reserve.ts'
export { applyRowChanges, RowChanges } from './row-changes.ts'
export { INDEXED } from './schema.ts'
export { placeholder } from './snapshot/copy.ts'
export { HostDatabases } from './snapshot/databases.ts'
export { flushLayers, recoverLayers, secureReplaced } from './snapshot/flushing.ts'
export { completeLayers, hasLayer, type Layer, openLayer, takeLayer, withLayerIndex } from './snapshot/layers.ts'
export { checkWeight, snapshotLimits, type Weight, weigh } from './snapshot/limits.ts'
export { isExposedToEdits } from './snapshot/linking.ts'
export { mendReftables } from './snapshot/reftables.ts'
export { unshareLargeFiles } from './snapshot/unshare.ts'
export { type ContentWriter, Store } from './store.ts'
