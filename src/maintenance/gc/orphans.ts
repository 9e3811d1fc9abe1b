// Finds the workspaces whose project's directory is gone. They are only offered for removal, because the project may
// have been moved, or be on a disk that is not mounted.
import { tolerate } from '../../model/errors.ts'
import { cli, cliIn, prose } from '../../model/hints.ts'
import { readable } from '../../model/paths.ts'
import { abridge, count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { identityOf } from '../../sources/index.ts'
import type { Registry } from '../../workspace/index.ts'

export function orphanNotices(registry: Registry): Notice[] {
  return registry.projects.all().flatMap((project) => {
    const { directory } = project.source
    const names = registry.all(project).map(({ name }) => name)
    // A directory that cannot be looked at may well be there.
    const isGone = directory && tolerate(['EACCES', 'EIO', 'ENOTCONN', 'ESTALE'], () => !identityOf(directory))
    if (!isGone || names.length === 0) return []
    const place = readable(directory)
    return worded({
      code: 'orphaned',
      message: `the project ${place} is gone, and has left ${count(names.length, 'workspace')}: ${abridge(names)}`,
      hint: prose`remove what is left with ${cliIn({ project: place })`rm ${names}`}. If the project was moved, run ${cli`relink ${place}`} in its new place`,
    })
  })
}
