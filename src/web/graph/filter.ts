// Filters the history by what a step says, and by the files that it changed.

import { useMemo } from 'preact/hooks'
import type { PawlError } from '../../model/errors.ts'
import type { StepFiles } from '../../protocol/api.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { titleOf } from '../parts.tsx'
import type { Branch, GraphRow } from './layout.ts'

type FilesByRow = Map<string, StepFiles>

interface Filtered {
  rows: GraphRow[]
  /** For the rows that matched by a file, which. */
  files: FilesByRow | undefined
  /** Set until the daemon has answered for this filter. Meanwhile the files are those of the filter before. */
  isSearching: boolean
  error: PawlError | undefined
}

export function useFiltered(branches: Branch[], all: GraphRow[], filter: string): Filtered {
  const text = filter.trim().toLowerCase()
  const version = useMemo(() => ({}), [text && branches, text])
  // A step's files can be tens of thousands, so the page does not have them.
  const { value, error } = useLoad(String(text !== ''), version, async () => {
    const searches = (text ? branches : []).map(async ({ info: { id } }) => {
      const steps = await json(`POST /workspaces/${id}/log/files`, { text: text.replace(/^\.\/(?=.)/, '') })
      return steps.map((found) => [`${id}:${found.step}`, found] as const)
    })
    return { text, files: new Map((await Promise.all(searches)).flat()) }
  })
  const rows = useMemo(() => (text ? matching(all, text, value?.files) : all), [all, text, text && value])
  return { rows, files: value?.files, isSearching: value?.text !== text && !error, error }
}

/** Keeps the rows that match, and the prompt of each turn that changed a matching file. Rows come latest first. */
function matching(all: GraphRow[], text: string, files: FilesByRow | undefined): GraphRow[] {
  const awaitingPrompt = new Set<string>()
  return all.filter(({ key, step, info }) => {
    if (!step) return info.name.toLowerCase().includes(text)
    const session = `${info.id} ${step.session}`
    const isCause = step.kind === 'prompt' && awaitingPrompt.delete(session)
    const hasFile = files?.has(key)
    if (hasFile && step.session && !step.agent && step.trigger !== 'idle') awaitingPrompt.add(session)
    const words = `${step.step} ${titleOf(step)} ${step.names} ${step.check ?? ''} ${info.forkedFrom ? info.name : ''}`
    return isCause || hasFile || words.toLowerCase().includes(text)
  })
}
