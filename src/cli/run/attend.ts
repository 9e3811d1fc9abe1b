// Runs a command in a workspace in the foreground, and relays its streams, signals and job control.

import { RunChannel } from '../../client/run.ts'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import type { Warning } from '../../protocol/api.ts'
import { relay } from '../../protocol/relay.ts'
import type { RunRequest, RunResult, Stream } from '../../protocol/run.ts'
import { connection, subjectFor } from '../context.ts'
import { noticeLines, warn } from '../output.ts'
import { showProgress } from '../progress.ts'
import { Prompt } from '../prompt.ts'
import { openInBrowser } from './browser.ts'
import { openInput } from './input.ts'
import { LINUX_SIGNALS, type PassedSignal } from './signals.ts'
import { Stage } from './stage.ts'
import { describeStreams, isForeground, OutputQueue, setRaw, terminalSize } from './stdio.ts'
import { surroundings } from './surroundings.ts'

const REDRAW_MS = 150
const PASSED_ON = Object.keys(LINUX_SIGNALS) as PassedSignal[]

export async function attend(
  workspace: Workspace,
  request: Pick<
    RunRequest,
    'command' | 'timeoutSeconds' | 'apply' | 'bare' | 'agent' | 'unattended' | 'check' | 'once'
  >,
  streams = describeStreams(),
  allToStderr = false,
): Promise<RunResult> {
  const raw = streams.terminal?.raw === true
  const outlet = (fd: number, stream: Stream): OutputQueue =>
    new OutputQueue(fd, () => void channel.tell('closeOutput', { stream }))
  const outlets = { stdout: outlet(allToStderr ? 2 : 1, 'stdout'), stderr: outlet(2, 'stderr') }
  const drained = (): Promise<unknown> => Promise.all([outlets.stdout.drained(), outlets.stderr.drained()])
  let stopProgress = showProgress(connection())
  let running = false
  let reading = false
  let isOver = false
  let step: number | undefined
  let inputTaken: number | undefined
  const input = streams.stdin === 'pipe' ? openInput() : undefined

  const resize = (): void => void channel.tell('resize', terminalSize())
  const takeInput = (): void => {
    if ((!running && !prompt.isAsking) || streams.stdin !== 'terminal' || !isForeground()) return
    if (raw && running) setRaw(true)
    process.stdin.resume()
    if (reading) return
    reading = true
    const end = (): void => void channel.tell('input', { bytes: Buffer.alloc(0) })
    relay(process.stdin.on('end', end).on('error', end), async (bytes) =>
      prompt.isAsking ? prompt.press(bytes) : channel.tell('input', { bytes }),
    )
  }
  const leaveInput = (): void => {
    if (reading) process.stdin.pause()
    if (reading && raw) setRaw(false)
  }
  const passOn = (name: PassedSignal): void => {
    if (name === 'SIGCONT') {
      takeInput()
      if (streams.terminal) resize()
    }
    void channel.tell('signal', { signal: LINUX_SIGNALS[name] })
  }

  const stage = new Stage(raw)
  const postponed: Warning[] = []
  const prompt = new Prompt({
    take: async () => {
      stopProgress()
      if (running) await stage.take(drained)
      // Use raw mode even before the command starts, so that a single key is enough to answer.
      if (raw && !running) process.stdin.setRawMode(true)
      takeInput()
    },
    show: (lines) => stage.show(lines),
    giveBack: () => {
      if (!running && !isOver) leaveInput()
      if (!stage.giveBack()) return
      // Make the program redraw by briefly changing its width. Programs ignore a SIGWINCH that brings no new size.
      const { rows, columns } = terminalSize()
      void channel.tell('resize', { rows, columns: Math.max(1, columns - 1) })
      setTimeout(resize, REDRAW_MS)
    },
    interrupt: () => (running ? passOn('SIGINT') : process.kill(process.pid, 'SIGINT')),
  })

  const channel = await RunChannel.open(connection(), workspace.id, {
    started: ({ step: number, notices }) => {
      step = number
      stopProgress()
      leaveInput()
      warn(...notices)
      running = true
      for (const name of PASSED_ON) process.on(name, passOn)
      if (streams.terminal) process.on('SIGWINCH', () => setImmediate(resize))
      takeInput()
      input?.start((bytes) => channel.tell('input', { bytes }))
    },
    output: ({ stream, bytes }) => stage.pass(bytes, () => outlets[stream].write(bytes)),
    notices: ({ notices }) => {
      if (!stage.interject(notices.flatMap(noticeLines))) postponed.push(...notices)
    },
    questions: ({ waiting }) => void (isOver || prompt.update(isForeground() ? waiting : [])),
    browse: ({ url }) => openInBrowser(url),
    suspended: async () => {
      // Windows has no job control, so nothing could resume the command later.
      if (process.platform === 'win32') return passOn('SIGCONT')
      await drained()
      leaveInput()
      // In raw mode the terminal did not send SIGTSTP to this job, so send it to the whole process group.
      process.off('SIGTSTP', passOn)
      process.kill(raw ? 0 : process.pid, 'SIGTSTP')
      process.on('SIGTSTP', passOn)
      // The kernel ignores SIGTSTP if no shell could resume this job. The command must then continue too.
      if (isForeground()) passOn('SIGCONT')
    },
    exited: async (ending) => {
      inputTaken = ending.inputTaken
      isOver = true
      await prompt.update([])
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
      streams: { ...streams, stdinFile: input?.copy?.toString('base64') },
      interactive:
        !request.unattended &&
        streams.stdin === 'terminal' &&
        (streams.stdout === 'terminal' || streams.stderr === 'terminal') &&
        isForeground(),
      ...surroundings(workspace),
    })
  } catch (error) {
    if (!(error instanceof PawlError) || channel.isOpen || step === undefined || isOver) throw error
    const hint = prose`step ${step} may still be running, with no network; start the daemon and join it with ${cliIn(subjectFor(workspace))`attach ${step}`}`
    throw new PawlError(error.code, error.message, { hint, cause: error })
  } finally {
    channel.close()
    running = false
    await prompt.update([])
    await drained()
    stopProgress()
    leaveInput()
    warn(...postponed)
    if (input && step !== undefined) warn(...(await input.giveBack(inputTaken)))
  }
}
