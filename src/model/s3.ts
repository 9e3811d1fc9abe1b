import { PawlError } from './errors.ts'

export interface S3Place {
  bucket: string
  /** The object's key or a prefix. It may be empty, or end in a slash. */
  key: string
}

export function isS3(place: string): boolean {
  return /^s3:\/\//i.test(place)
}

/** Parses `s3://BUCKET/KEY`, or returns undefined. A `.` or `..` segment is refused, since a URL cannot carry one. */
export function s3Place(url: string): S3Place | undefined {
  const [, bucket, key = ''] = /^s3:\/\/([a-z0-9][\w.-]{1,254})(?:\/([^\p{Cc}\p{Cs}]*))?$/iu.exec(url) ?? []
  return bucket && !/(^|\/)(\.\.?(\/|$)|\/)/.test(key) ? { bucket, key } : undefined
}

export function parseS3(url: string): S3Place {
  const place = s3Place(url)
  if (place) return place
  throw new PawlError('invalid', `${JSON.stringify(url)} is no place in S3`, { hint: 'write s3://BUCKET/PATH' })
}
