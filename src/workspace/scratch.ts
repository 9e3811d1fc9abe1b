// Which of a workspace's paths are scratch: caches, logs and temporary files outside the project.
import { tmpdir } from 'node:os'
import { isWithin, toBytes } from '../model/paths.ts'
import { scratchTest } from '../policy/scratch.ts'
import { GUEST_HOME } from '../protocol/home.ts'
import { GIT, pathOf } from '../tree/layout.ts'
import type { Key } from '../tree/tree.ts'
import type { Workspace } from './workspace.ts'

export function scratchIn({ layout, project, engine, seesHost }: Workspace): (key: Key) => boolean {
  const places = { project: layout.project, home: engine.usesHostSystem ? project.rulebook.places.home : GUEST_HOME }
  const chosen = seesHost ? [tmpdir(), process.env.XDG_CACHE_HOME ?? ''] : []
  const isScratch = scratchTest(places, chosen.filter((path) => path.startsWith('/')).map(toBytes))
  return (key) => !isWithin(key, GIT) && isScratch(pathOf(layout, key))
}
