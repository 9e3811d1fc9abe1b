// A cluster's homes in S3: pushing a store there as it changes, and fetching it on another machine.
export { removeHome, TEMPLATE_PREFIX } from './blobs.ts'
export { BlobCache } from './cache.ts'
export { type FetchOptions, fetchHome } from './fetch.ts'
export type { HomeState as FetchedHome } from './format.ts'
export { type HeadInfo, HomePusher, type PusherOptions } from './pusher.ts'
