// Samples of a sandbox's CPU, memory and disk, for the SDK's `getMetrics`. They are kept in the daemon's memory.
import { statfsSync } from 'node:fs'
import { z } from 'zod'
import { countInQuery, parse } from '../../api/index.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { logError } from '../../store/index.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { E2bCall } from './call.ts'
import { machineOf, openSandbox } from './sandboxes.ts'

const PERIOD_MS = 5000
/** A request takes a sample of its own, unless the latest is newer than this. */
const FRESH_MS = 1000
const MOST_SAMPLES = 720

interface Sample {
  at: number
  /** The CPU time that the running instance has used so far. */
  cpuMs: number
  memory: number
  disk: number
  /** How many CPUs were busy since the sample before, on average. */
  load: number
}

const samplesOf = new WeakMap<Workspace, Sample[]>()
const sampled = new WeakSet<Workspace>()
const treeBytes = new WeakMap<Tree, number>()

/** Samples a sandbox from now until it pauses or stops. Does nothing if that is being done already. */
export function keepSampling(sandbox: Workspace): void {
  if (sampled.has(sandbox)) return
  const tick = (): void => {
    if (sandbox.removed || sandbox.condition !== 'running') return void sampled.delete(sandbox)
    sampled.add(sandbox)
    setTimeout(() => outsideRequest(tick, sandbox), PERIOD_MS).unref()
    try {
      takeSample(sandbox)
    } catch (error) {
      logError('could not measure a sandbox', error, sandbox)
    }
  }
  // The first sample comes after the request, which should not wait for it.
  sampled.add(sandbox)
  setTimeout(() => outsideRequest(tick, sandbox), FRESH_MS).unref()
}

export async function metrics(call: E2bCall, id: string): Promise<object[]> {
  const sandbox = openSandbox(call, id)
  const range = z.object({ start: countInQuery.default(0), end: countInQuery.default(Number.POSITIVE_INFINITY) })
  const { start, end } = parse(range, Object.fromEntries(call.query))
  const { cpuCount, memory: memTotal } = machineOf(sandbox)
  const limit = (await call.registry.limits.of(sandbox.tenant)).disk ?? call.served.limits.disk
  const { bavail, bsize } = statfsSync(sandbox.store.home)
  return takeSample(sandbox).flatMap(({ at, load, memory, disk }) => {
    const timestampUnix = Math.floor(at / 1000)
    if (timestampUnix < start || timestampUnix > end) return []
    return {
      timestamp: new Date(at).toISOString(),
      timestampUnix,
      cpuCount,
      cpuUsedPct: Math.min(100, Math.round((load / cpuCount) * 10_000) / 100),
      memUsed: memory,
      memTotal,
      memCache: 0,
      diskUsed: disk,
      diskTotal: Math.min(limit ?? Number.POSITIVE_INFINITY, disk + bavail * bsize),
    }
  })
}

/** Adds a sample unless the latest is fresh, and returns them all. */
function takeSample(sandbox: Workspace): Sample[] {
  const samples = samplesOf.get(sandbox) ?? []
  samplesOf.set(sandbox, samples)
  const [at, last] = [Date.now(), samples.at(-1)]
  if (last && at - last.at < FRESH_MS) return samples
  const reading = sandbox.condition === 'stopped' ? undefined : sandbox.workingCopy?.instance.measure()
  const { cpuMs = 0, memory = 0 } = reading ?? {}
  const load = last ? Math.max(0, cpuMs - last.cpuMs) / (at - last.at) : 0
  if (samples.push({ at, cpuMs, memory, disk: bytesIn(sandbox.state.head), load }) > MOST_SAMPLES) samples.shift()
  return samples
}

/** The size of a tree's files. Checkpoints share their unchanged subtrees, so only what has changed is added up again. */
function bytesIn(tree: Tree): number {
  let bytes = treeBytes.get(tree)
  if (bytes !== undefined) return bytes
  bytes = 0
  for (const entry of tree.entries.values())
    bytes += entry.type === 'dir' ? bytesIn(entry.tree) : entry.type === 'file' ? entry.size : 0
  treeBytes.set(tree, bytes)
  return bytes
}
