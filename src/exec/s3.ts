// Opens S3 locations with the credentials and settings in a caller's environment.

import { RefreshingSettings, S3BlobStore, S3Client } from '../blob/index.ts'
import { awsFingerprint, awsSettings, sendRequest } from '../egress/index.ts'
import type { Env } from '../model/programs.ts'
import { parseS3 } from '../model/s3.ts'

const MOST_KEPT = 32

/** The settings of recent callers by fingerprint, oldest first. A `credential_process` may be slow, or ask the user. */
const kept = new Map<string, RefreshingSettings>()

async function settingsFor(env: Env): Promise<RefreshingSettings> {
  const fingerprint = await awsFingerprint(env)
  const settings = kept.get(fingerprint) ?? new RefreshingSettings((signal) => awsSettings(env, signal))
  kept.delete(fingerprint)
  kept.set(fingerprint, settings)
  for (const oldest of kept.keys()) if (kept.size > MOST_KEPT) kept.delete(oldest)
  return settings
}

export function s3Shelf(bucket: string, prefix: string, env: Env, signal: AbortSignal): S3BlobStore {
  const client = new S3Client(
    bucket,
    () => settingsFor(env),
    (url, request) => sendRequest(env, url, request),
    signal,
  )
  return new S3BlobStore(client, prefix)
}

/** Splits an S3 URL into a directory, which it opens, and the name after it, which may be empty. */
export function s3Place(
  url: string,
  env: Env,
  signal: AbortSignal,
): { blobStore: S3BlobStore; directory: string; name: string } {
  const { bucket, key } = parseS3(url)
  const prefix = key.slice(0, key.lastIndexOf('/') + 1)
  return {
    blobStore: s3Shelf(bucket, prefix, env, signal),
    directory: `s3://${bucket}/${prefix}`,
    name: key.slice(prefix.length),
  }
}
