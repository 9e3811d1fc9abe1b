// One row of the list of changed files: a file, or a folded directory.
import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import type { Entry } from './entries.ts'

export function FileRow({ entry: { path, change, folder, isOpen, isNested } }: { entry: Entry }): JSX.Element {
  const kind = (change ?? folder)?.kind
  const isIgnored = change ? change.ignoredRoot !== undefined : folder?.place === 'ignored'
  // The last name stays in view when the path is too long. A directory's name includes its final slash.
  const cut = path.lastIndexOf('/', path.length - 2) + 1
  return (
    <div class={`file-row${isNested ? ' nested' : ''}${isIgnored ? ' ignored' : ''}`} title={printable(path)}>
      <span class={`kind ${kind}`} role="img" aria-label={isIgnored ? `ignored, ${kind}` : kind}>
        {kind?.[0]}
      </span>
      <span class="path grow">
        <span class="directory">{printable(path.slice(0, cut))}</span>
        <span>{printable(path.slice(cut))}</span>
      </span>
      {folder && (
        <>
          <span class="muted small">{folder.changes.length.toLocaleString('en')}</span>
          <span class="twisty" role="img" aria-label={isOpen ? 'unfolded' : 'folded'}>
            {isOpen ? '▾' : '▸'}
          </span>
        </>
      )}
    </div>
  )
}
