// Lets a link choose the file that a list of changes opens with.

import { useMemo } from 'preact/hooks'
import type { Change } from '../../protocol/api.ts'
import { readPlace } from '../hooks.ts'
import type { Target } from './target.ts'

/** Returns the change that the URL's `file` names. It is looked for again only when `list` changes, and not on a refresh. */
export function usePlacedFile(list: unknown, changes: Change[]): Target | undefined {
  return useMemo(() => {
    const { file } = readPlace()
    const change = file && changes.find(({ path, pathBase64, from }) => [path, pathBase64, from].includes(file))
    return change ? { change } : undefined
  }, [list])
}
