import { randomUUID } from 'node:crypto'
import { removeTree } from '../../linux/directories.ts'
import { findLooseCache } from '../../linux/mounts/loose-caches.ts'
import { peerOf } from '../../linux/sockets.ts'
import { diagnosisOf, PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Finding } from '../../protocol/api.ts'
import { Channel } from '../../protocol/channel.ts'
import { rowsOf } from '../../protocol/effects.ts'
import type { SupervisorCalls, SupervisorEvents } from '../../protocol/supervisor.ts'
import type { Store } from '../../store/index.ts'
import { Tree } from '../../tree/tree.ts'
import type { Unenforced } from '../engine.ts'
import { limitGroups, removeGroups } from './cgroups.ts'
import { describeMounts } from './describe-mounts.ts'
import { inspect } from './diagnose.ts'
import { buildDisk, planMounts } from './disk.ts'
import { gatherFacts } from './facts.ts'
import { startSupervisor } from './launch.ts'

const TRIAL_LIMITS = { cpus: 1, memory: 256 * MiB }

/** Checks the machine, and finally runs a command in a trial workspace that has no project. */
export async function doctor(store: Store, directories: number): Promise<Finding[]> {
  const facts = gatherFacts(store.home)
  const findings = inspect(facts, directories)
  const loose = findLooseCache()
  if (loose) findings.push(worded({ check: 'shared folder', status: 'warning' as const, ...loose }))
  const directory = store.path('tmp', randomUUID())
  try {
    const limits = await trial(store, directory)
    const mode = facts.privileged ? 'as root, with all of / copy-on-write' : 'in a user namespace'
    findings.push({ check: 'workspace', status: 'ok', detail: `a command ran and was traced, ${mode}` }, limits)
  } catch (error) {
    findings.push({ check: 'workspace', status: 'failed', ...diagnosisOf(error) })
  } finally {
    await removeGroups(directory)
    await removeTree(directory)
  }
  return findings
}

/** Throws if a command cannot be run and traced. Returns the finding on limits. */
async function trial(store: Store, directory: string): Promise<Finding> {
  const world = describeMounts({ project: '/', zones: [], skipped: [], gitDir: '' }, toBytes(store.home), {
    showsHost: true,
    recordReads: true,
    hidden: [],
    writable: [],
  })
  const disk = { directory, world, layer: undefined }
  await buildDisk(store, disk, Tree.empty, Tree.empty)
  const stream = await startSupervisor(store.home, directory, await planMounts(store, disk), { isTrial: true })
  const channel = new Channel<SupervisorCalls, Pick<SupervisorEvents, 'output'>>(stream, 'the supervisor', {
    output: () => undefined,
  })
  const run = async (tag: number) => {
    const streams = { stdin: 'none', stdout: 'pipe', stderr: 'stdout' } as const
    await channel.call('launch', { tag, argv: ['/bin/sh', '-c', ':'], env: [], cwd: '/', umask: 0o22, streams })
    return channel.call('wait', { tag })
  }
  const tryLimits = async (): Promise<Unenforced | undefined> => {
    const { files, obstacle } = await limitGroups(directory, TRIAL_LIMITS, peerOf(stream))
    await channel.call('enclose', { files })
    return obstacle ?? ((await run(2)).code === 0 ? undefined : { reason: 'no command could start under them' })
  }
  try {
    const { code, problem } = await run(1)
    const { effects } = await channel.call('observe', { full: false, hold: false })
    if (code === 0 && effects.some(({ table }) => rowsOf(table).some(({ op }) => op === 'exec')))
      return limitsFinding(await tryLimits().catch((error: Error) => ({ reason: error.message })))
    throw new PawlError('unsupported', problem ?? 'a command ran, but the tracer could not read what it did', {
      hint: 'allow tracing of child processes: `sudo sysctl kernel.yama.ptrace_scope=1`',
    })
  } finally {
    await channel.tell('exit', {})
  }
}

function limitsFinding(obstacle: Unenforced | undefined): Finding {
  if (!obstacle) return { check: 'limits', status: 'ok', detail: 'CPU and memory can be limited' }
  const detail = `\`resources\` would not be enforced: ${obstacle.reason}`
  return worded({ check: 'limits', status: 'warning' as const, detail, remedy: obstacle.hint })
}
