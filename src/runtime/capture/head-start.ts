// Stores files while their command still runs, so that little is left to do when it exits.
import { setTimeout } from 'node:timers/promises'
import { freeBytes } from '../../linux/space.ts'
import { GiB } from '../../model/units.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import { unreadFiles } from '../../tree/absorb.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'
import { ingest } from './ingest.ts'

const PAUSE_MS = { busy: 150, quiet: 600 }
/**
 * The most to store ahead for one command. A file that the command deletes again wastes space until garbage collection.
 */
const MOST_BYTES = 1 * GiB

/**
 * Periodically stores the files that a command has written, until `exited` settles. It changes no state, so it ignores
 * errors and leaves them for the final capture to report.
 */
export async function takeHeadStart(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  exited: Promise<unknown>,
): Promise<void> {
  let running = true
  let room = MOST_BYTES
  const stop = (): boolean => (running = false)
  exited.then(stop, stop)
  const giveUp = (error: unknown): boolean => {
    loggedUnlessGone('could not store files while their command ran', workspace)(error)
    return stop()
  }
  const storeSome = async (): Promise<boolean> => {
    if (!running || workingCopy.paused) return false
    const { uppers, waiting } = await workingCopy.channel.call('peek', {})
    const written = workingCopy.roots.flatMap(({ key, live }, overlay) =>
      live
        ? []
        : unreadFiles(key, uppers[overlay] ?? null, workspace.state.head.at(key)).map((file) => ({ ...file, overlay })),
    )
    // On a disk that is filling up, the command needs the space more.
    room = Math.min(room, freeBytes(workspace.store.home) / 4)
    const files = written.filter(({ metadata }) => {
      room -= metadata.size
      return room >= 0 && metadata.stamp !== ''
    })
    const { read } = await ingest(workspace, workingCopy, files)
    workingCopy.captures.noteStoredAhead(read)
    return waiting > 0
  }
  for (let busy = false; running && room > 0; ) {
    await setTimeout(busy ? PAUSE_MS.busy : PAUSE_MS.quiet)
    if (running) busy = await workspace.withLock('none', storeSome).catch(giveUp)
  }
}
