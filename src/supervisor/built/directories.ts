// All the built directories of a workspace: the home directory, and those that have mounts below them.
import type { Namespaces } from '../../linux/mounts/handles.ts'
import { readMounts } from '../../linux/mounts/table.ts'
import { type BytePath, innermost } from '../../model/paths.ts'
import type { Gate } from '../../model/rules.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { BuiltDirectory, type Prepared, prepareDirectory } from './directory.ts'
import { listEntries } from './listing.ts'

/** Makes the skeletons that a plan needs. Call it before their overlays are mounted. */
export function prepareDirectories({ overlays, home, submounted = [], masked, hidden }: MountPlan): Prepared[] {
  const mounts = submounted.length > 0 ? readMounts().map(({ path }) => path) : []
  const obstacles = { mounts, covered: [...overlays.map(({ target }) => target), ...masked], hidden }
  return overlays.flatMap((overlay): Prepared[] => {
    if (overlay.target === home?.path) return [prepareDirectory(overlay, home.entries)]
    if (!submounted.includes(overlay.target)) return []
    return [{ ...prepareDirectory(overlay, listEntries(overlay.target, obstacles)), obstacles }]
  })
}

export class BuiltDirectories {
  /** The directory whose entries the daemon chooses. The others list their own. */
  readonly home: BuiltDirectory | undefined
  private readonly all: BuiltDirectory[]

  constructor(builtMounts: BuiltMounts, namespaces: Namespaces) {
    this.all = builtMounts.prepared.map((prepared) => new BuiltDirectory(prepared, builtMounts, namespaces))
    this.home = this.all.find(({ isListed }) => !isListed)
  }

  /** Whether `update` has work to do before each command, even if the daemon sends nothing new. */
  get needUpdates(): boolean {
    return this.all.some(({ isListed, hasLeftovers }) => isListed || hasLeftovers)
  }

  get overlays(): BytePath[] {
    return this.all.flatMap(({ overlays }) => overlays)
  }

  /** The innermost built directory around a path. */
  at(path: BytePath): BuiltDirectory | undefined {
    return innermost(this.all, ({ top }) => top, path)
  }

  /** Makes the next `update` take over what the host has changed. */
  followHost(): void {
    for (const directory of this.all) directory.isOutdated = directory.isListed
  }

  get hasLargeFiles(): boolean {
    return this.all.some(({ largeFiles }) => largeFiles.length > 0)
  }

  /** Makes the next `update` unmount the large files that the host has deleted. Returns whether there are any. */
  findDeletedFiles(): boolean {
    const holding = this.all.filter(({ largeFiles }) => largeFiles.some(({ links }) => links === 0))
    for (const directory of holding) directory.isOutdated = true
    return holding.length > 0
  }

  /** Brings all of them up to date, and returns `wanted` plus the gates of their mounts. */
  update(wanted: Gate[], home: HomeEntry[] | undefined, held: () => BytePath[]): (Gate & { serial?: number })[] {
    for (const directory of this.all) directory.update(directory === this.home ? home : undefined, held)
    return this.all.reduce((gates, directory) => directory.withGates(gates), wanted)
  }

  /** Call after `update`, once the gates that it no longer returned are unmounted. */
  removeUnusedMountPoints(): void {
    for (const directory of this.all) directory.removeUnusedMountPoints()
  }
}
