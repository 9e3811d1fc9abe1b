// What the program that reads a caller's AWS configuration reports to the daemon.

export interface AwsSettings {
  accessKeyId: string
  secretAccessKey: string
  sessionToken?: string | undefined
  /** When the keys expire, in milliseconds since the epoch. Absent if they do not. */
  expiresAt?: number | undefined
  region: string
  /** The URL of the S3 server. Absent for AWS itself. */
  endpoint?: string | undefined
}

export function isRegion(name: string): boolean {
  return /^[\w-]+$/.test(name)
}
