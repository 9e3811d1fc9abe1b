// Attaches a WebSocket to a command that runs independently of any client. Each client reads at its own pace.

import { type RawData, type WebSocket, WebSocketServer } from 'ws'
import { errorFor, forbidden, parse, takeOver, untilAborted } from '../api/index.ts'
import { followOutput } from '../exec/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { JSON_BODY_BYTES } from '../model/limits.ts'
import { Mutex } from '../model/locks.ts'
import { ATTACH_PROTOCOL, type AttachMessage, encodeOutput } from '../protocol/live.ts'
import { attachOrder } from '../protocol/shapes.ts'
import { logFault } from '../store/index.ts'
import type { WorkingCopy } from '../workspace/index.ts'
import { checkNotPrivate } from './prompts.ts'
import type { Call } from './route.ts'

const ESC = '\x1b'
/**
 * A terminal's replies to a program's queries, which are removed from the input. The supervisor's screen has answered
 * each query already, and every client's terminal would answer it again.
 */
const ANSWERS = new RegExp(`${ESC}\\[(?:[?>][\\d;]*c|\\??\\d+;\\d+R|0n|\\??\\d+;\\d\\$y)`, 'g')
const CLOSED = { done: 1000, refused: 1008 }

const handshakes = new WebSocketServer({
  noServer: true,
  clientTracking: false,
  maxPayload: JSON_BODY_BYTES,
  handleProtocols: (offered) => offered.has(ATTACH_PROTOCOL) && ATTACH_PROTOCOL,
})

type Attaching = Call<{ offset?: number | undefined }>

export function attach(call: Attaching, step: number): undefined {
  const { request, response, workspace, identity } = call
  checkNotPrivate(workspace, identity, step)
  handshakes.handleUpgrade(
    request,
    takeOver(request, response, 'websocket'),
    Buffer.alloc(0),
    (socket) => void serve(call, step, socket),
  )
}

async function serve(call: Attaching, step: number, socket: WebSocket): Promise<void> {
  const { workspace, identity, input, gone } = call
  const workingCopy = workspace.workingCopy?.steps.runs.has(step) ? workspace.workingCopy : undefined
  const send = (data: string | Buffer): Promise<unknown> => new Promise((sent) => socket.send(data, sent))
  const tell = (message: AttachMessage): Promise<unknown> => send(JSON.stringify(message))
  const fail = (error: unknown): void => {
    logFault('a request failed', error, workspace)
    void tell({ type: 'error', error: errorFor(call.request, toPawlError(error)) })
    socket.close(CLOSED.refused)
  }
  const inOrder = new Mutex()
  let waiting = 0
  // The client broke the connection or its protocol, and can attach again.
  socket.on('error', () => socket.terminate())
  socket.on('message', (data, isBinary) => {
    // Apply back-pressure, so that input which the program does not read cannot pile up here.
    if (++waiting > 16) socket.pause()
    inOrder
      .run(() => obey(call, workingCopy, step, data, isBinary))
      .catch(fail)
      .finally(() => --waiting === 0 && socket.resume())
  })
  if (workingCopy) {
    workingCopy.steps.attachViewer(step)
    void untilAborted(gone).then(() => workingCopy.steps.detachViewer(step))
    if (identity.role !== 'viewer') workingCopy.noteUse()
  }
  try {
    await tell({ type: 'attached', step })
    for await (const event of followOutput(workspace, step, input.offset, gone)) {
      if (gone.aborted) return
      await (event.type === 'output' ? send(encodeOutput(event)) : tell(event))
    }
    socket.close(CLOSED.done)
  } catch (error) {
    fail(error)
  }
}

async function obey(
  { identity }: Attaching,
  workingCopy: WorkingCopy | undefined,
  tag: number,
  data: RawData,
  isBinary: boolean,
): Promise<unknown> {
  const given = isBinary ? undefined : parse(attachOrder, parseOrder(data.toString()))
  // A viewer's resize is ignored rather than refused, because its window may change size at any time.
  if (identity.role === 'viewer' && given?.type !== 'resize') throw forbidden(identity, 'agent')
  const run = workingCopy?.steps.runs.get(tag)
  if (!workingCopy || !run || run.isRaw || identity.role === 'viewer') return undefined
  const { channel } = workingCopy
  workingCopy.noteUse()
  if (given?.type === 'resize') return channel.tell('resize', { tag, rows: given.rows, columns: given.columns })
  if (given?.type === 'signal') return channel.tell('signal', { tag, signal: given.signal })
  if (given) return channel.tell('input', { tag, bytes: Buffer.alloc(0) })
  const bytes = run.hasTerminal
    ? Buffer.from((data as Buffer).toString('latin1').replace(ANSWERS, ''), 'latin1')
    : (data as Buffer)
  return bytes.length > 0 && channel.tell('input', { tag, bytes })
}

function parseOrder(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    throw new PawlError('invalid', 'a text frame is an order in JSON; input goes in binary frames')
  }
}
