// Leads from a pending file, and from each of its hunks, to the steps and the prompts that made it.

import type { JSX } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import type { Blame, Origin } from '../../protocol/api.ts'
import { json } from '../api.ts'
import { type Entry, pathsOf } from '../changes/entries.ts'
import { type Loaded, useLoad } from '../hooks.ts'
import { useKeys } from '../keyboard.ts'
import { Dialog, titleOf } from '../parts.tsx'
import { useScene } from '../scene.ts'

/** The daemon is asked once a file has been on the screen this long, so that leafing through files stays quick. */
const LINGER_MS = 150

export interface Blames {
  /** Where the change of a file came from, once `ask` has been called for it. */
  of(entry: Entry): Loaded<Blame | undefined>
  ask(entry: Entry): void
}

/** Keeps the origins of the file that was last asked about. `state` is that of the workspace. */
export function useBlames(state: string): Blames {
  const { workspace } = useScene()
  const [asked, ask] = useState<Entry>()
  const loaded = useLoad(
    `${workspace.id} ${asked?.key}`,
    useMemo(() => ({}), [asked, state]),
    async () => {
      const [path] = asked ? pathsOf(asked) : []
      return path ? json(`POST /workspaces/${workspace.id}/blame`, { path }) : undefined
    },
  )
  return { of: ({ key }) => (key === asked?.key ? loaded : {}), ask }
}

/** Whether the entry is one of Git's own files, which go whole and which no step lists. */
export function isInGit({ path }: Entry): boolean {
  return /(^|\/)\.git(\/|$)/.test(path)
}

interface Props {
  entry: Entry
  blames: Blames
}

/** One line above a patch: the latest step that made it, that step's prompt, and a way to the other steps. */
export function FileOrigins({ entry, blames }: Props): JSX.Element {
  useEffect(() => {
    const timer = setTimeout(() => blames.ask(entry), LINGER_MS)
    return () => clearTimeout(timer)
  }, [entry.key])
  const { value, error } = blames.of(entry)
  const origins = value?.origins ?? []
  const [latest] = origins
  const visit = useVisit(entry)
  // In a patch with hunks, the current hunk takes these keys.
  useKeys(value?.hunks.length === 0 ? keysFor(latest, visit) : {})
  return (
    <nav class="origins" aria-label="Where the change came from">
      {latest && (
        <>
          <span class="muted">Made by</span>
          <Links origin={latest} visit={visit} />
          <More origins={origins} visit={visit} title={`The steps that changed ${printable(entry.path)}`} />
        </>
      )}
      {value && !latest && <span class="muted">No step that is still kept made this change</span>}
      {error && !value && <span class="muted">Cannot tell what made this: {printable(error.message)}</span>}
    </nav>
  )
}

interface HunkProps extends Props {
  header: string
  /** The workspace state that the patch shows. In another, the same header may be another hunk's. */
  state: string | undefined
  isCurrent: boolean
}

export function HunkOrigins({ entry, blames, header, state, isCurrent }: HunkProps): JSX.Element {
  const { value } = blames.of(entry)
  const own = value?.state === state ? value?.hunks.find((hunk) => hunk.header === header) : undefined
  const origins = own?.origins.flatMap((at) => value?.origins[at] ?? []) ?? []
  const [latest] = origins
  const visit = useVisit(entry)
  useKeys(isCurrent && own ? keysFor(latest ?? value?.origins[0], visit) : {})
  // If one step made the whole file, the line above the patch has said so.
  const isTelling = latest && (value?.origins.length ?? 0) > 1
  return (
    <span class="origins">
      {isTelling && <Links origin={latest} visit={visit} isShort={latest.prompt !== undefined} />}
      {isTelling && <More origins={origins} visit={visit} title="The steps that made this hunk" />}
    </span>
  )
}

type Visit = (origin: Origin, part: 'step' | 'prompt') => void

function useVisit({ key }: Entry): Visit {
  const { go } = useScene()
  return (origin, part) => {
    // The first move notes the file for the browser's back button.
    go({ file: key })
    go({ step: `${origin.workspace.id}:${origin[part]?.step}`, tab: 'step' })
  }
}

function keysFor(origin: Origin | undefined, visit: Visit): Parameters<typeof useKeys>[0] {
  return { b: origin && (() => visit(origin, 'step')), B: origin?.prompt && (() => visit(origin, 'prompt')) }
}

/** `isShort` leaves out the step's command, to make room for the prompt. */
function Links({ origin, visit, isShort }: { origin: Origin; visit: Visit; isShort?: boolean }): JSX.Element {
  const { workspace, step, prompt } = origin
  const isOwn = useScene().workspace.id === workspace.id
  return (
    <>
      <button
        type="button"
        class={isShort ? 'origin short' : 'origin'}
        title={titleOf(step)}
        onClick={() => visit(origin, 'step')}
      >
        <b>
          step {step.step}
          {isOwn ? '' : ` of ${workspace.name}`}
        </b>{' '}
        {!isShort && <code>{titleOf(step)}</code>}
      </button>
      {prompt && (
        <button type="button" class="origin asked" title={titleOf(prompt)} onClick={() => visit(origin, 'prompt')}>
          <b>prompt</b> {prompt.prompt ? titleOf(prompt) : prompt.step}
        </button>
      )}
    </>
  )
}

function More({ origins, visit, title }: { origins: Origin[]; visit: Visit; title: string }): JSX.Element | null {
  const [isOpen, setOpen] = useState(false)
  if (origins.length < 2) return null
  return (
    <>
      <button
        type="button"
        class="origin more"
        aria-label={`All ${count(origins.length, 'step')}`}
        onClick={() => setOpen(true)}
      >
        +{origins.length - 1}
      </button>
      {isOpen && (
        <Dialog title={title} onClose={() => setOpen(false)}>
          <ul class="all-origins">
            {origins.map((origin) => (
              <li key={`${origin.workspace.id}:${origin.step.step}`} class="origins">
                <Links origin={origin} visit={visit} />
              </li>
            ))}
          </ul>
        </Dialog>
      )}
    </>
  )
}
