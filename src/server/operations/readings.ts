// The metrics of a daemon's workspaces and its store.
import type { Readings } from '../../api/index.ts'
import { freeBytes } from '../../linux/space.ts'
import type { Registry } from '../../workspace/index.ts'

export function readingsOf({ eventBus, store, table }: Registry): Readings {
  // The state of each workspace that has processes. It follows the events, so that a scrape reads no workspace.
  const states = new Map<number, string>()
  const events = { created: 0, removed: 0, 'step-started': 0, 'step-ended': 0 }
  eventBus.listen((event, { id }) => {
    if (event.type in events) events[event.type as keyof typeof events]++
    if (event.type === 'state' && event.state !== 'stopped') states.set(id, event.state)
    else if (event.type === 'state' || event.type === 'removed') states.delete(id)
  })
  const byState = (): Record<string, number> => {
    const running = [...states.values()].filter((state) => state === 'running').length
    return { running, paused: states.size - running, stopped: table.count() - states.size }
  }
  return (add) => {
    add('workspaces', 'Workspaces by their state.', byState, 'state')
    add('workspaces_created_total', 'Workspaces that were made.', () => events.created)
    add('workspaces_removed_total', 'Workspaces that were removed.', () => events.removed)
    add('steps_started_total', 'Steps that have started.', () => events['step-started'])
    add('steps_ended_total', 'Steps that have ended.', () => events['step-ended'])
    add('catalog_bytes', "The catalog's size.", () => store.catalog.bytes)
    add('disk_free_bytes', 'The free space on the disk of PAWL_HOME.', () => freeBytes(store.home))
  }
}
