// Changed files on the left, and the chosen one's diff on the right.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import { groupChanges } from '../../model/change-order.ts'
import { count } from '../../model/units.ts'
import type { Change } from '../../protocol/api.ts'
import { patchOf } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { useKeys } from '../keyboard.ts'
import { Await, Badge, Button, Empty, Filter, Name } from '../parts.tsx'
import { neighbour, Rows } from '../rows.tsx'
import { type Entry, entriesOf, entryOf, matching, pathsOf, unfolded } from './entries.ts'
import { FileRow } from './file-row.tsx'
import { Pager } from './pager.tsx'
import { Patch, type PatchSlots } from './patch.tsx'
import { Tally } from './tally.tsx'
import type { Target } from './target.ts'

interface Props {
  workspace: number
  changes: Change[]
  /** The step that made the changes. Without it, they are the pending changes. */
  step?: number
  /** Compares the workspace's present files with this checkpoint or other workspace instead. */
  from?: string
  version: unknown
  /** Renders the buttons for the chosen entry. `state` is the workspace state that the patch on the screen shows. */
  actions?(entry: Entry, state: string | undefined): ComponentChildren
  /** What to add to the chosen file's patch. `state` is as for `actions`. */
  patchSlots?(entry: Entry, state: string | undefined): PatchSlots
  /** Renders what goes between the chosen file's name and its patch. */
  abovePatch?(entry: Entry, patch: string): ComponentChildren
  /** Renders what follows the path in an entry's row. */
  marks?(entry: Entry): ComponentChildren
  target?: Target | undefined
}

export function Changes({ workspace, changes, step, from, version, actions, target, ...slots }: Props): JSX.Element {
  const [filter, setFilter] = useState('')
  const [opened, setOpened] = useState<ReadonlySet<string>>(new Set())
  const [choice, setChoice] = useState<{ key: string; at: number; isLine?: Target['isLine'] }>({ key: '', at: 0 })
  const groups = useMemo(() => groupChanges(changes), [changes])
  const folded = useMemo(() => entriesOf(groups), [groups])
  const entries = useMemo(
    () => (filter ? matching(groups, filter) : unfolded(folded, opened)),
    [folded, opened, filter],
  )
  // When the chosen file has gone, the next takes its place.
  const at = useMemo(() => {
    const found = entries.findIndex(({ key }) => key === choice.key)
    return found < 0 ? Math.min(filter ? 0 : choice.at, entries.length - 1) : found
  }, [entries, choice])
  const entry = entries[at]
  const choose = (next: Entry | undefined): void => next && setChoice({ key: next.key, at: entries.indexOf(next) })
  // On a narrow screen the diff is below the list, and may be out of sight.
  const diff = useRef<HTMLElement>(null)
  const reveal = (): void => diff.current?.scrollIntoView({ block: 'nearest' })
  const move = (by: number): void => {
    choose(neighbour(entries, at, by))
    reveal()
  }
  const open = (next: Entry): void => {
    choose(next)
    if (next.folder)
      setOpened(new Set(next.isOpen ? [...opened].filter((key) => key !== next.key) : [...opened, next.key]))
    else reveal()
  }
  useLayoutEffect(() => {
    if (!target) return
    const folder = folded.find((each) => each.folder?.changes.includes(target.change))
    if (folder) setOpened(new Set([...opened, folder.key]))
    setFilter('')
    setChoice({ key: entryOf(target.change).key, at, isLine: target.isLine })
    reveal()
  }, [target])
  useKeys({ n: () => move(1), p: () => move(-1) })
  const patch = useLoad(
    `${workspace} ${step} ${from} ${entry?.key}`,
    version,
    async () => entry?.change && patchOf(workspace, pathsOf(entry), step?.toString(), from),
  )
  return (
    <div class="split">
      <section class="files" aria-label="Changed files">
        <header>
          <Filter label="Filter files" value={filter} onChange={setFilter} />
        </header>
        <Tally groups={groups} />
        <Rows<Entry> label="Files" items={entries} height={30} chosen={at} onChoose={choose} onOpen={open}>
          {(each) => <FileRow entry={each}>{slots.marks?.(each)}</FileRow>}
        </Rows>
      </section>
      <section ref={diff} class="diff" aria-label="The chosen file">
        {entry ? (
          <header>
            <span class="grow whole-path">
              <Name
                of={entry.folder?.name ?? (entry.change?.from ? `${entry.change.from} → ${entry.path}` : entry.path)}
              />
            </span>
            {entry.path.startsWith('/') && <Badge tone="doubt">outside the project</Badge>}
            {entry.change?.ignoredRoot && <Badge>ignored by Git</Badge>}
            {actions?.(entry, patch.value?.state)}
          </header>
        ) : (
          <Empty title="No file matches" />
        )}
        {entry?.change && (
          <Await loaded={patch}>
            {(value) => (
              <>
                {slots.abovePatch?.(entry, value?.text ?? '')}
                <Patch
                  key={entry.key}
                  text={value?.text ?? ''}
                  versions={value?.versions}
                  goTo={entry.key === choice.key ? choice.isLine : undefined}
                  {...slots.patchSlots?.(entry, value?.state)}
                />
              </>
            )}
          </Await>
        )}
        {entry?.folder && (
          <Empty title={`${count(entry.folder.changes.length, 'file')} ${entry.folder.kind} in here`}>
            {entry.folder.place === 'ignored' && 'Git ignores them. '}
            <Button onPress={() => open(entry)}>{entry.isOpen ? 'Fold' : 'Unfold'} them</Button>
          </Empty>
        )}
        {entries.length > 1 && <Pager at={at} total={entries.length} onMove={move} />}
      </section>
    </div>
  )
}
