// Storage outside the store, in a directory or in S3: artifacts, and the file format of an export.
export { Artifacts, checkArtifactName, type Label } from './artifacts.ts'
export { type BlobStore, DirectoryBlobStore } from './blob-store.ts'
export { type Closure, ExportWriter } from './bundle/export-writer.ts'
export { ExportReader, writeExport } from './bundle/file.ts'
export type { ExportObject } from './bundle/frames.ts'
export {
  checkRecords,
  type Entry,
  fromPages,
  openRecord,
  rootsOf,
  started,
  toEntries,
  toPages,
  withTrees,
} from './bundle/history.ts'
export { type FetchObjects, ImportValidator } from './bundle/import-validator.ts'
export { decodeHead, encodeHead, image, type Manifest, MOST_VIA, unusable, vet } from './bundle/manifest.ts'
export { RemotePacks } from './bundle/remote.ts'
export { S3BlobStore } from './s3/blob-store.ts'
export { S3Client } from './s3/client.ts'
export { RefreshingSettings } from './s3/refreshing.ts'
