// How one home of a cluster shares its tenant's limits with the tenant's other homes.

/** What is awake of a tenant: how many workspaces, and the bytes of memory that they have. */
export interface Awake {
  count: number
  memory: number
}

/** The bytes of a tenant's working files, and of what is stored besides. */
export interface DiskUse {
  files: number
  stored: number
}

export interface OtherHosts {
  /**
   * Records what is awake here, for as long as this host holds its lease. `check` is first given what is awake on the
   * others, and if it throws nothing changes. A tenant's calls take turns, so two cannot take the same room.
   */
  shareAwake(tenant: string, here: Awake, check?: (elsewhere: Awake) => void): Promise<void>
  /** Records the disk space that is used here, which counts on while the home sleeps. Returns that of the others. */
  shareDisk(tenant: string, here: DiskUse): Promise<DiskUse>
}
