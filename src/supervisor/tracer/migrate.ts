// Rebuilds a directory in an overlay's upper layer, because overlayfs refuses to rename one that a lower layer has.
import { chmodSync, lstatSync, mkdirSync, readdirSync, renameSync, rmdirSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { errnoOf, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, native, parentOf } from '../../model/paths.ts'
import type { Overlay } from '../../protocol/supervisor.ts'

/**
 * Moves a directory aside, entry by entry, and then back, so that it ends up at the same path in the upper layer.
 * After a failure, everything is as it was.
 */
export function migrate(root: BytePath, overlay: Overlay, path: BytePath, hooks: Hooks): void {
  const inLower = (lower: BytePath): boolean =>
    tolerate([...VANISHED, 'EACCES'], () =>
      lstatSync(native(child(lower, below(path, overlay.target)))).isDirectory(),
    ) ?? false
  if (!overlay.lower.some(inLower)) return
  const aside = child(parentOf(path), `.pawl-${process.pid}.move`)
  Beneath.with(root, (source) =>
    Beneath.with(root, (target) => {
      const mover = { source, target, ...hooks }
      const [here, there] = [below(path, '/'), below(aside, '/')]
      try {
        move(mover, here, there)
      } finally {
        source.forget()
        target.forget()
        if (lstatSync(native(source.at(there)), { throwIfNoEntry: false }))
          move({ ...mover, onMoved: () => undefined }, there, here)
      }
    }),
  )
}

/** Called for each entry. */
interface Hooks {
  willMove(path: BytePath): void
  onMoved(path: BytePath): void
}

interface Mover extends Hooks {
  source: Beneath
  target: Beneath
}

function move(mover: Mover, from: BytePath, to: BytePath): void {
  const { source, target } = mover
  mover.willMove(`/${from}`)
  try {
    renameSync(native(source.at(from)), native(target.at(to)))
  } catch (error) {
    // ENOTEMPTY: on the way back after a failure, into what was left behind.
    if (errnoOf(error) !== 'EXDEV' && errnoOf(error) !== 'ENOTEMPTY') throw error
    const stats = lstatSync(native(source.at(from)), { bigint: true })
    if (!stats.isDirectory()) throw error
    tolerate(['EEXIST'], () => mkdirSync(native(target.at(to))))
    const metadata = {
      mode: Number(stats.mode) & 0o7777,
      mtime: String(stats.mtimeNs),
      owner: `${stats.uid}:${stats.gid}`,
    }
    chmodSync(native(target.at(to)), metadata.mode)
    for (const name of readdirSync(source.inside(from), 'latin1')) move(mover, child(from, name), child(to, name))
    rmdirSync(native(source.at(from)))
    setMetadataAt(target.at(to), metadata)
  }
  mover.onMoved(`/${from}`)
}
