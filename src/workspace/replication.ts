/** How a store's changes get beyond its machine. In a cluster, they are pushed to S3 in the background. */
export interface Replication {
  /** The last wait for a push failed, so the next one may well fail too. */
  readonly isFailing: boolean
  /** Resolves when all that is stored now would survive this machine. Fails with `unavailable` if that cannot be had. */
  pushed(): Promise<void>
}

/** On one machine, what is stored is as safe as it gets. */
export const NO_REPLICATION: Replication = { isFailing: false, pushed: async () => undefined }
