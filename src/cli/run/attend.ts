// Stands in for a command while it runs in a workspace: its streams, its signals and its job control.
import { constants } from 'node:os'
import { openRun } from '../../client/run.ts'
import type { Workspace } from '../../client/workspace.ts'
import type { RunRequest, RunResult, Stream } from '../../protocol/api.ts'
import { relay } from '../../protocol/relay.ts'
import { connection } from '../context.ts'
import { ownDirectory, ownEnvironment } from '../invocation.ts'
import { warn } from '../output.ts'
import { showProgress } from '../progress.ts'
import { describeStreams, isForeground, Outlet, setRaw, terminalSize } from './stdio.ts'

const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2', 'SIGTSTP', 'SIGCONT'] as const

export async function attend(
  workspace: Workspace,
  request: Pick<RunRequest, 'command' | 'timeoutSeconds' | 'apply'>,
): Promise<RunResult> {
  const streams = describeStreams()
  const raw = streams.terminal?.raw === true
  const outlet = (fd: number, stream: Stream): Outlet =>
    new Outlet(fd, () => void channel.tell('closeOutput', { stream }))
  const outlets = { stdout: outlet(1, 'stdout'), stderr: outlet(2, 'stderr') }
  const drained = (): Promise<unknown> => Promise.all([outlets.stdout.drained(), outlets.stderr.drained()])
  let stopProgress = showProgress(connection())
  let running = false
  let reading = false

  const resize = (): void => void channel.tell('resize', terminalSize())
  const takeInput = (): void => {
    if (!running || streams.stdin === 'none' || (streams.stdin === 'terminal' && !isForeground())) return
    if (raw) setRaw(true)
    process.stdin.resume()
    if (reading) return
    reading = true
    const end = (): void => void channel.tell('input', { bytes: Buffer.alloc(0) })
    relay(process.stdin.on('end', end).on('error', end), (bytes) => channel.tell('input', { bytes }))
  }
  const leaveInput = (): void => {
    if (reading) process.stdin.pause()
    if (reading && raw) setRaw(false)
  }
  const passOn = (name: (typeof PASSED_ON)[number]): void => {
    if (name === 'SIGCONT') {
      takeInput()
      if (streams.terminal) resize()
    }
    void channel.tell('signal', { signal: constants.signals[name] })
  }

  const channel = await openRun(connection(), workspace.id, {
    started: ({ notices }) => {
      stopProgress()
      warn(...notices)
      running = true
      for (const name of PASSED_ON) process.on(name, passOn)
      if (streams.terminal) process.on('SIGWINCH', () => setImmediate(resize))
      takeInput()
    },
    output: ({ stream, bytes }) => outlets[stream].write(bytes),
    suspended: async () => {
      await drained()
      leaveInput()
      // In raw mode the terminal did not send Ctrl-Z to this job, so that is done for it.
      process.off('SIGTSTP', passOn)
      process.kill(raw ? 0 : process.pid, 'SIGTSTP')
      process.on('SIGTSTP', passOn)
      // The kernel ignores that where no shell could resume this job, and then the command must go on too.
      if (isForeground()) passOn('SIGCONT')
    },
    exited: async () => {
      running = false
      for (const name of PASSED_ON) process.off(name, passOn)
      await drained()
      leaveInput()
      if (channel.isOpen) stopProgress = showProgress(connection())
    },
  })
  try {
    return await channel.call('run', {
      ...request,
      streams,
      cwd: ownDirectory(),
      env: ownEnvironment(),
      umask: process.umask(),
    })
  } finally {
    channel.close()
    running = false
    await drained()
    stopProgress()
    leaveInput()
  }
}
