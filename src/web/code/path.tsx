import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'

/** A path on one line. If it does not fit, it loses its start, and keeps the file's name and the nearest directories. */
export function Path({ of }: { of: string }): JSX.Element {
  const cut = of.lastIndexOf('/', of.length - 2) + 1
  return (
    <span class="path grow" title={printable(of)}>
      {cut > 0 && (
        <span class="directory">
          <bdi dir="ltr">{printable(of.slice(0, cut))}</bdi>
        </span>
      )}
      <span>
        <bdi dir="ltr">{printable(of.slice(cut))}</bdi>
      </span>
    </span>
  )
}
