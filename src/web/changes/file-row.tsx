// One row of the list of changed files: a file, or a folded directory.
import type { ComponentChildren, JSX } from 'preact'
import { Path } from '../code/path.tsx'
import type { Entry } from './entries.ts'

export function FileRow({ entry, children }: { entry: Entry; children?: ComponentChildren }): JSX.Element {
  const { path, change, folder, isOpen, isNested } = entry
  const kind = (change ?? folder)?.kind
  const isIgnored = change ? change.ignoredRoot !== undefined : folder?.place === 'ignored'
  return (
    <div class={`file-row${isNested ? ' nested' : ''}${isIgnored ? ' ignored' : ''}`}>
      <span class={`kind ${kind}`} role="img" aria-label={isIgnored ? `ignored, ${kind}` : kind}>
        {kind?.[0]}
      </span>
      <Path of={path} />
      {children}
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
