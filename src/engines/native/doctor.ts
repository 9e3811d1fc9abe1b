import { randomUUID } from 'node:crypto'
import { removeTree } from '../../linux/directories.ts'
import { diagnosisOf, PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import type { Finding } from '../../protocol/api.ts'
import { Channel } from '../../protocol/channel.ts'
import { rowsOf } from '../../protocol/effects.ts'
import type { SupervisorCalls, SupervisorEvents } from '../../protocol/supervisor.ts'
import type { Store } from '../../store/index.ts'
import { Tree } from '../../tree/tree.ts'
import { describeMounts } from './describe-mounts.ts'
import { inspect } from './diagnose.ts'
import { buildDisk, planMounts } from './disk.ts'
import { gatherFacts } from './facts.ts'
import { startSupervisor } from './launch.ts'

/** Checks the machine, and finally runs a command in a trial workspace that has no project. */
export async function doctor(store: Store, directories: number): Promise<Finding[]> {
  const facts = gatherFacts(store.home)
  const findings = inspect(facts, directories)
  const directory = store.path('tmp', randomUUID())
  try {
    await trial(store, directory)
    const mode = facts.privileged ? 'as root, with all of / copy-on-write' : 'in a user namespace'
    findings.push({ check: 'workspace', status: 'ok', detail: `a command ran and was traced, ${mode}` })
  } catch (error) {
    findings.push({ check: 'workspace', status: 'failed', ...diagnosisOf(error) })
  } finally {
    await removeTree(directory)
  }
  return findings
}

async function trial(store: Store, directory: string): Promise<void> {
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
  try {
    const streams = { stdin: 'none', stdout: 'pipe', stderr: 'stdout' } as const
    await channel.call('launch', { tag: 1, argv: ['/bin/sh', '-c', ':'], env: [], cwd: '/', umask: 0o22, streams })
    const { code, problem } = await channel.call('wait', { tag: 1 })
    const { effects } = await channel.call('observe', { full: false, hold: false })
    if (code === 0 && effects.some(({ table }) => rowsOf(table).some(({ op }) => op === 'exec'))) return
    throw new PawlError('unsupported', problem ?? 'a command ran, but the tracer could not read what it did', {
      hint: 'allow tracing of child processes: `sudo sysctl kernel.yama.ptrace_scope=1`',
    })
  } finally {
    await channel.tell('exit', {})
  }
}
