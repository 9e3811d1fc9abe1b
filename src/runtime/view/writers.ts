// A process that has a file open keeps writing to the old file after it is replaced. So a declared service is stopped
// before its files are replaced, and any other such process is named in a notice.

import { cli, prose } from '../../model/hints.ts'
import { type BytePath, isWithin, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import type { ProcessRow } from '../../protocol/supervisor.ts'
import { dataDirectoryAround } from '../../tree/data-directories.ts'
import type { Planned } from '../../tree/edits.ts'
import { keyOf, pathOf, shownPath } from '../../tree/layout.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'

/** A process, with those of its open files that are about to be replaced or deleted. */
export interface Writer extends ProcessRow {
  paths: BytePath[]
  /** The data directories in which it has a file open, and in which any file is about to be replaced or deleted. */
  directories: BytePath[]
}

/** Thrown to abort a verb before it has changed anything. `whileHeld` stops these services, and runs the verb again. */
export class ServicesInTheWay extends Error {
  readonly names: string[]

  constructor(names: string[]) {
    super(`the services ${names.join(', ')} have files open that are to be replaced`)
    this.names = names
  }
}

export async function findWriters(workingCopy: WorkingCopy, plan: Planned[], workspace: Workspace): Promise<Writer[]> {
  if (workingCopy.idle) return []
  const replaced = new Set(
    plan.flatMap(({ op, path }) => (op === 'file' || op === 'place' || op === 'unlink' ? path : [])),
  )
  const processes = replaced.size > 0 ? await workingCopy.channel.call('processes', { withWriting: true }) : []
  const affected = processes.length > 0 ? dataDirectoriesAround(workspace, [...replaced]) : []
  return processes.flatMap((each) => {
    const { writing = [] } = each
    const paths = writing.filter((path) => replaced.has(path))
    const directories = affected.filter((directory) => writing.some((path) => isWithin(path, directory)))
    return paths.length > 0 || directories.length > 0 ? { ...each, paths, directories } : []
  })
}

/**
 * Returns the servers' data directories that contain any of `paths`. The whole directory matters, because a server has
 * only some of its files open at any moment, and relies on the others staying as it left them.
 */
function dataDirectoriesAround({ layout, state }: Workspace, paths: BytePath[]): BytePath[] {
  const keys = new Set(paths.flatMap((path) => dataDirectoryAround(state.head, keyOf(layout, path)) ?? []))
  return [...keys].map((key) => pathOf(layout, key))
}

/** The names of the services that these processes belong to. */
export function servicesAmong({ services }: WorkingCopy, writers: Writer[]): string[] {
  return [...services.started].flatMap(([name, { step }]) => (writers.some(({ tag }) => tag === step) ? name : []))
}

/** Warns about the processes that still use replaced files, with one notice for each step. */
export function writerNotices({ layout }: Workspace, writers: Writer[]): Notice[] {
  return [...new Set(writers.map(({ tag }) => tag))].map((step) => {
    const own = writers.filter(({ tag }) => tag === step)
    const programs = own.map(({ pid, command }) => `${readable(command[0] ?? '')} (process ${pid})`)
    const shown = (all: BytePath[]): string =>
      abridge([...new Set(all)].map((path) => readable(shownPath(layout, path))))
    const paths = own.flatMap((each) => each.paths)
    const trouble =
      paths.length > 0
        ? `still has the old ${shown(paths)} open, and what it writes there is lost`
        : `still uses ${shown(own.flatMap((each) => each.directories))}, whose files were replaced, and may corrupt it`
    return worded({
      code: 'stale-open-files',
      message: `${abridge(programs, 3)} of step ${step} ${trouble}`,
      hint: prose`end it with ${cli`kill ${step}`}`,
    })
  })
}
