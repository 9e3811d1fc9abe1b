// A process that has a file open keeps writing the old one after that file is replaced. So a declared service is
// stopped before its files are replaced, and any other process is named.
import { type BytePath, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import type { ProcessRow } from '../../protocol/supervisor.ts'
import type { Planned } from '../../tree/edits.ts'
import { shownPath } from '../../tree/layout.ts'
import type { Machine } from '../machine.ts'
import type { Workspace } from '../workspace.ts'

/** A process, with those of its open files that are about to be replaced or deleted. */
export interface Writer extends ProcessRow {
  paths: BytePath[]
}

/** Ends a verb before it has changed anything. `whileHeld` stops these services, and runs the verb again. */
export class ServicesInTheWay extends Error {
  readonly names: string[]

  constructor(names: string[]) {
    super(`the services ${names.join(', ')} have files open that are to be replaced`)
    this.names = names
  }
}

export async function findWriters(machine: Machine, plan: Planned[]): Promise<Writer[]> {
  if (machine.idle) return []
  const replaced = new Set(
    plan.flatMap(({ op, path }) => (op === 'file' || op === 'place' || op === 'unlink' ? path : [])),
  )
  const processes = replaced.size > 0 ? await machine.channel.call('processes', { withWriting: true }) : []
  return processes
    .map((each) => ({ ...each, paths: (each.writing ?? []).filter((path) => replaced.has(path)) }))
    .filter(({ paths }) => paths.length > 0)
}

/** The names of the services that these processes belong to. */
export function servicesAmong({ services }: Machine, writers: Writer[]): string[] {
  return [...services].flatMap(([name, { step }]) => (writers.some(({ tag }) => tag === step) ? name : []))
}

/** One notice for each step. */
export function writerNotices({ layout }: Workspace, writers: Writer[]): Notice[] {
  return [...new Set(writers.map(({ tag }) => tag))].map((step) => {
    const own = writers.filter(({ tag }) => tag === step)
    const programs = own.map(({ pid, command }) => `${readable(command[0] ?? '')} (process ${pid})`)
    const paths = [...new Set(own.flatMap((each) => each.paths))].map((path) => readable(shownPath(layout, path)))
    return {
      message: `${abridge(programs, 3)} of step ${step} still has the old ${abridge(paths)} open, and what it writes there is lost`,
      hint: `end it with \`pawl kill ${step}\``,
    }
  })
}
