// For the dialog that undoes a turn. A prompt's step changes nothing itself, so this sums up the steps that follow it.
import type { JSX } from 'preact'
import type { Change, Step } from '../../protocol/api.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Await } from '../parts.tsx'
import { Consequences } from './tally.tsx'

export function TurnConsequences({ workspace, prompt }: { workspace: number; prompt: Step }): JSX.Element {
  const changes = useLoad('', 0, async () => {
    const later = await json(`POST /workspaces/${workspace}/log`, { from: prompt.step + 1, session: prompt.session })
    const end = later.findIndex(({ kind }) => kind === 'prompt')
    const turn = end < 0 ? later : later.slice(0, end)
    return netChanges(turn.filter(({ kind, undone }) => !undone && !['sync', 'undo', 'apply'].includes(kind)))
  })
  return <Await loaded={changes}>{(value) => <Consequences changes={value} deletes="added" />}</Await>
}

/** Gives one change for each path. A file that was added and then edited or renamed counts as added. */
function netChanges(steps: Step[]): Change[] {
  const net = new Map<string, Change>()
  for (const change of steps.flatMap(({ changes }) => changes)) {
    const { path, from = path, kind } = change
    const earlier = net.get(from)?.kind
    net.delete(from)
    if (earlier !== 'added') net.set(path, earlier === 'deleted' ? { path, kind: 'modified' } : change)
    else if (kind !== 'deleted') net.set(path, { path, kind: 'added' })
  }
  return [...net.values()]
}
