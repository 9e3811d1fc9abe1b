// The store of a cluster's homes, workers and directories in PostgreSQL.

import type { ClusterStore, HomeStore } from '../../homes.ts'
import type { Database } from '../database.ts'
import { postgresDirectory } from './directory.ts'
import { postgresHomes } from './homes.ts'
import { postgresWorkers } from './workers.ts'

export function postgresClusterStore(database: Database): ClusterStore {
  const watch = watcherOfWorkers(database)
  return {
    workers: postgresWorkers(database, watch),
    homes: postgresHomes(database, watch),
    directory: postgresDirectory(database),
  }
}

/** All watchers share one subscription. They also poll, so if it cannot be made, the next watcher tries again. */
function watcherOfWorkers(database: Database): HomeStore['watch'] {
  const watchers = new Set<{ changed(id?: string): void }>()
  const tell = (id?: string): void => {
    for (const each of [...watchers]) each.changed(id)
  }
  let subscription: Promise<void> | undefined
  return (changed) => {
    subscription ??= database.listen('workers', tell).then(
      () => tell(),
      () => (subscription = undefined),
    )
    const watcher = { changed }
    watchers.add(watcher)
    return () => void watchers.delete(watcher)
  }
}
