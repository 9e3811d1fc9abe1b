// Works out a home's directory: what gateways need to know of it without waking it.
import type { Directory } from '../../control/index.ts'
import { alwaysOnWorkspaces } from '../../exec/index.ts'
import { storedListing } from '../../maintenance/index.ts'
import type { DaemonServices } from '../route.ts'
import { routesOf } from './routes.ts'

const LONG_AGO = new Date(0).toISOString()

export type Described = Omit<Directory, 'bytes'>

/** All but the counts and sizes is read before the first `await`, so it agrees with the rows that are being pushed. */
export function describeHome(parts: DaemonServices): Promise<Described> {
  const { store, removed } = parts.registry
  return store.pins.during(async () => {
    const workspaces = parts.registry.all().map(async (workspace) => {
      const { owners = [] } = workspace.ownership
      return { info: await storedListing(workspace), owners }
    })
    return {
      removed: removed.all().map(({ info, ownership: { owners = [] } }) => ({ info, owners })),
      routes: routesOf(parts),
      wakeAt: wakeAtOf(parts),
      workspaces: await Promise.all(workspaces),
    }
  })
}

/** When the home next has something to do by itself. */
export function wakeAtOf({ registry, triggers }: DaemonServices): string | null {
  if (alwaysOnWorkspaces(registry).length > 0) return LONG_AGO
  const times = [
    ...triggers.dueTimes,
    registry.table.expiring(1)[0]?.at,
    // The files of a removed workspace are freed when it can no longer come back.
    ...registry.removed.withFiles().map(({ info }) => info.undoableUntil),
  ]
  return times.filter((time) => time !== undefined).sort()[0] ?? null
}
