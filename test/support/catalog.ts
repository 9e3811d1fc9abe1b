import { join } from 'node:path'
import { DatabaseSync } from '@photostructure/sqlite'

/** As someone who can write the file would. */
export function editCatalog(box, sql) {
  box.ok('daemon', 'stop')
  const catalog = new DatabaseSync(join(box.env.PAWL_HOME, 'catalog.db'))
  catalog.exec(sql)
  catalog.close()
}

/** Makes the snapshots count as flushed, as they do some seconds later. Only then is one ever a file's only copy. */
export function ageSnapshots(box) {
  editCatalog(box, 'UPDATE layers SET unsynced_boot = NULL')
}
