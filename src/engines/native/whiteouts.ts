// Inspects the upper directory of a mounted overlay, and removes whiteouts from it.
import { unlinkSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { scanNow } from '../../linux/scan.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native } from '../../model/paths.ts'
import { Focus, type ScanResult } from '../../model/scan-result.ts'

/** A path in one of a workspace's overlays. */
export interface UpperPath {
  /** The workspace's directory in PAWL_HOME. */
  directory: BytePath
  overlay: number
  /** Relative to the overlay's top. */
  path: BytePath
}

/** Whether the upper directory has a directory there that hides the lower one. */
export function isOpaqueDirectory(at: UpperPath): boolean {
  return inUpper(at, (scanResult) => scanResult?.type === 'dir' && scanResult.opaque === true)
}

/**
 * Lets the lower layer show through where a path was just deleted. False if there was no whiteout.
 *
 * An overlay has no call for this, and does not notice changes to its layers. But it drops a name from its cache when
 * that is deleted, so the next lookup reads the layers again. No process may look the name up between the two.
 */
export function removeWhiteout(at: UpperPath): boolean {
  return inUpper(at, (scanResult, upper) => {
    if (scanResult?.type !== 'whiteout') return false
    unlinkSync(native(upper.at(at.path)))
    return true
  })
}

function inUpper(
  { directory, overlay, path }: UpperPath,
  use: (scanResult: ScanResult | null, upper: Beneath) => boolean,
): boolean {
  const upper = new Beneath(child(directory, `files/upper-${overlay}`))
  try {
    const scanAndUse = (): boolean => use(scanNow(upper, path, new Focus(), { upper: true }), upper)
    return tolerate([...VANISHED, 'EACCES'], scanAndUse) ?? false
  } finally {
    upper.close()
  }
}
