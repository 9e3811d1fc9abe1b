// Streams a command's output from any offset, and waits for its end. A slow reader holds the command up only if it asks
// to with `paces`.
import { only, storedOutput } from '../evidence/index.ts'
import { findStep, readStep } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import type { Step } from '../protocol/api.ts'
import type { OutputEvent } from '../protocol/live.ts'
import { loggedUnlessGone } from '../store/index.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'

/** Waits until a step has ended, without waking the workspace. Takes the workspace's lock. */
export async function waitForStep(workspace: Workspace, reference: string, gone: AbortSignal): Promise<Step> {
  const number = await workspace.withLock('changes', (locked) => findStep(locked, reference))
  let changed = (): void => undefined
  const stop = workspace.eventBus.listen((event, { id }) => {
    if (id === workspace.id && (!('step' in event) || event.step === number)) changed()
  })
  gone.addEventListener('abort', () => changed())
  try {
    while (!gone.aborted) {
      const change = new Promise<void>((resolve) => (changed = resolve))
      const step = await workspace.withLock('changes', (locked) => readStep(locked, number))
      if (step?.endedAt) return step
      await change
    }
    throw new PawlError('aborted', 'the client left')
  } finally {
    stop()
  }
}

/**
 * Yields a step's output and then an `exit` event. Without `from` it starts with a terminal's present screen, or else
 * with the first byte.
 */
export async function* followOutput(
  workspace: Workspace,
  tag: number,
  from: number | undefined,
  gone: AbortSignal,
  paces = false,
): AsyncGenerator<OutputEvent> {
  const { workingCopy } = workspace
  const position = { offset: from }
  // A file operation's output is the file, which was read with its caller's rights, so others must not get it.
  const isFileStep = only(workspace.log.ofStep(tag), 'started')[0]?.kind === 'file'
  const isAtHand =
    workingCopy?.channel.isOpen && (workingCopy.steps.runs.has(tag) || !workingCopy.instance.isHibernated)
  const isComplete = isAtHand && !isFileStep && (yield* followLive(workingCopy, tag, position, paces))
  const step = await waitForStep(workspace, String(tag), gone)
  if (!isComplete)
    yield* replay(await workspace.withLock('none', () => storedOutput(workspace, tag)), step, position.offset ?? 0)
  yield { type: 'exit', step: tag, exitCode: step.exitCode }
}

/** Yields the output that the supervisor holds. Returns false if the supervisor could not supply it to the end. */
async function* followLive(
  { channel }: WorkingCopy,
  tag: number,
  position: { offset: number | undefined },
  paces: boolean,
): AsyncGenerator<OutputEvent, boolean> {
  let size: string | undefined
  let needsScreen = position.offset === undefined
  for (;;) {
    const screen =
      needsScreen && (await channel.call('screen', { tag }).catch(loggedUnlessGone('could not read the screen')))
    if (screen) {
      yield { type: 'screen', ...screen }
      position.offset = screen.offset
      size = JSON.stringify({ rows: screen.rows, columns: screen.columns })
    }
    const from = position.offset ?? 0
    const tail = await channel.call('tail', { tag, from, paces }).catch(loggedUnlessGone('could not follow the output'))
    if (!tail) return false
    const { offset, stream, bytes } = tail
    if (offset < from)
      throw new PawlError('invalid', `step ${tag} has written ${offset} bytes, so it has no offset ${from}`)
    if (offset > from) yield { type: 'gap', from, to: offset }
    // Terminal output after a gap would be drawn over an outdated screen, so the screen is sent again.
    needsScreen = offset > from && tail.size !== undefined && !screen && !paces
    if (needsScreen) continue
    if (tail.size && size && size !== JSON.stringify(tail.size)) yield { type: 'resize', ...tail.size }
    size = JSON.stringify(tail.size)
    if (bytes.length > 0) yield { type: 'output', offset, stream, bytes }
    position.offset = offset + bytes.length
    if (tail.ending) return true
  }
}

/** Yields stored output from an offset. It has stdout and stderr as one stream, and only both ends of a long output. */
function* replay(stored: Buffer, { output = { bytes: 0, cut: 0 } }: Step, from: number): Generator<OutputEvent> {
  const kept = (output.bytes - output.cut) / (output.cut > 0 ? 2 : 1)
  const parts = [{ offset: 0, bytes: stored.subarray(0, kept) }]
  if (output.cut > 0) parts.push({ offset: output.bytes - kept, bytes: stored.subarray(-kept) })
  let at = from
  for (const { offset, bytes } of parts.filter((part) => part.offset + part.bytes.length > from)) {
    if (offset > at) yield { type: 'gap', from: at, to: offset }
    at = Math.max(at, offset)
    yield { type: 'output', offset: at, stream: 'stdout', bytes: bytes.subarray(at - offset) }
    at = offset + bytes.length
  }
}
