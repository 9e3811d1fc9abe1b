// Finds the steps that changed a file, from the lists of changes that the log keeps.

import { type Description, describeStep } from '../../evidence/index.ts'
import { inSlices, type Sliced } from '../../model/slices.ts'
import type { StepFiles } from '../../protocol/api.ts'
import type { Workspace } from '../../workspace/index.ts'

/** For each step, the paths that it changed. They are one string, with a NUL around each, which is small and quick to search. */
type PathsByStep = Map<number, string>

/** What has been read of each workspace's log. A step's changes are fixed once it has ended. */
const known = new WeakMap<Workspace, { seq: number; paths: PathsByStep }>()

function* pathsByStep(workspace: Workspace): Sliced<PathsByStep> {
  const { log, store, workingState } = workspace
  const cache = known.get(workspace) ?? { seq: 0, paths: new Map() }
  known.set(workspace, cache)
  for (const { seq, step, changes } of log.ofType('ended', cache.seq)) {
    if (changes) cache.paths.set(step, joined(JSON.parse(store.readRecord(changes).toString()) as Description))
    cache.seq = Math.max(cache.seq, seq)
    yield
  }
  const running = workingState.open.flatMap((step): [number, string][] => {
    const description = describeStep(workspace, log.ofStep(step))
    return description ? [[step, joined(description)]] : []
  })
  return new Map([...cache.paths, ...running])
}

function joined({ changes }: Description): string {
  return `\0${changes.map(({ path, from }) => (from ? `${path}\0${from}` : path)).join('\0')}\0`
}

/** Returns the steps whose changes include this path, as users see it. */
export function* stepsChanging(workspace: Workspace, path: string): Sliced<number[]> {
  const all = yield* pathsByStep(workspace)
  return [...all].flatMap(([step, paths]) => (paths.includes(`\0${path}\0`) ? step : []))
}

/** Returns the steps that changed a file with `text` in its path, in any case. */
export function searchSteps(workspace: Workspace, text: string): Promise<StepFiles[]> {
  return inSlices(searching(workspace, text))
}

function* searching(workspace: Workspace, text: string): Sliced<StepFiles[]> {
  const wanted = text.toLowerCase()
  const hasIt = (paths: string): boolean => paths.toLowerCase().includes(wanted)
  const found: StepFiles[] = []
  for (const [step, paths] of yield* pathsByStep(workspace)) {
    const matches = hasIt(paths) ? paths.split('\0').filter(hasIt) : []
    if (matches[0]) found.push({ step, path: matches[0], count: matches.length })
    yield
  }
  return found.sort((a, b) => a.step - b.step)
}
