// The Terminals tab: live terminals, and recordings of those that have ended.
import type { JSX } from 'preact'
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import { formatSeconds } from '../../model/units.ts'
import { type AttachMessage, FRAME_HEAD } from '../../protocol/live.ts'
import type { Outline } from '../../protocol/record.ts'
import { type StepPath, socketTo, text } from '../api.ts'
import { notLoaded, useLoad } from '../hooks.ts'
import { useKeys } from '../keyboard.ts'
import { Await, Badge, Empty, titleOf } from '../parts.tsx'
import type { mountPlayer } from '../player.ts'
import { neighbour, Rows } from '../rows.tsx'
import { useScene } from '../scene.ts'
import type { openScreen } from '../terminal.ts'

const RECONNECT_MS = 1000

export function isLive({ endedAt, kind, trigger }: Outline): boolean {
  return !endedAt && kind === 'run' && trigger !== 'setup'
}

export function Terminals({ steps }: { steps: Outline[] }): JSX.Element {
  const { workspace } = useScene()
  const [choice, setChoice] = useState<number>()
  const all = useMemo(
    () => [...steps.filter(isLive).reverse(), ...steps.filter(({ recording }) => recording).reverse()],
    [steps],
  )
  const at = Math.max(
    0,
    all.findIndex(({ step }) => step === choice),
  )
  const chosen = all[at]
  // The terminal on the screen counts as chosen, so that a command that starts later does not take its place.
  useLayoutEffect(() => setChoice(chosen?.step), [chosen?.step])
  const choose = (next: Outline | undefined): void => setChoice(next?.step)
  useKeys({ n: () => choose(neighbour(all, at, 1)), p: () => choose(neighbour(all, at, -1)) })
  if (!chosen)
    return (
      <Empty title="No terminals yet">
        Open one with <code>pawl term open NAME</code>, or run an agent. Each is recorded.
      </Empty>
    )
  const path: StepPath = `/workspaces/${workspace.id}/steps/${chosen.step}`
  return (
    <div class="split">
      <section class="files" aria-label="Terminals">
        <Rows<Outline> label="Terminals and recordings" items={all} height={34} chosen={at} onChoose={choose}>
          {(each) => (
            <div class="file-row">
              <span class="number">{each.step}</span>
              <span class="grow">{each.terminal ?? each.service ?? titleOf(each)}</span>
              {each.recording ? (
                <span class="muted small">{formatSeconds(each.recording.seconds)}</span>
              ) : (
                <Badge tone="live">live</Badge>
              )}
            </div>
          )}
        </Rows>
      </section>
      {chosen.endedAt ? <Replay path={path} /> : <LiveTerminal key={path} path={path} />}
    </div>
  )
}

export function Replay({ path }: { path: StepPath }): JSX.Element {
  const replay = useLoad(path, 0, () =>
    Promise.all([text(`GET ${path}/recording`), import('../player.ts').catch(notLoaded)]),
  )
  return <Await loaded={replay}>{([cast, player]) => <Player cast={cast} mount={player.mountPlayer} />}</Await>
}

function Player({ cast, mount }: { cast: string; mount: typeof mountPlayer }): JSX.Element {
  const host = useRef<HTMLDivElement>(null)
  useEffect(() => (host.current ? mount(host.current, cast) : undefined), [cast])
  return <div class="stage" ref={host} />
}

/** xterm.js is larger than the rest of the page, so it loads when the first terminal is shown. */
function LiveTerminal({ path }: { path: StepPath }): JSX.Element {
  const xterm = useLoad('xterm', 0, () => import('../terminal.ts').catch(notLoaded))
  return <Await loaded={xterm}>{(loaded) => <Screen path={path} open={loaded.openScreen} />}</Await>
}

/** Shows a running command's terminal. It follows the terminal's size and never sets it, as others may be attached. */
function Screen({ path, open }: { path: StepPath; open: typeof openScreen }): JSX.Element {
  const { mayAct } = useScene()
  const host = useRef<HTMLDivElement>(null)
  useEffect(() => {
    if (!host.current) return undefined
    const terminal = open(host.current, { rows: 30, columns: 100 }, mayAct)
    let socket: WebSocket
    let timer: ReturnType<typeof setTimeout> | undefined
    const hear = (message: AttachMessage): void => {
      // If no `screen` message follows `attached`, the command has no terminal, so its lines lack carriage returns.
      if (message.type === 'attached' || message.type === 'screen') terminal.reset()
      if (message.type === 'attached' || message.type === 'screen')
        terminal.options.convertEol = message.type === 'attached'
      if (message.type === 'screen' || message.type === 'resize') terminal.resize(message.columns, message.rows)
      if (message.type === 'screen') terminal.write(message.ansi)
      if (message.type === 'exit' || message.type === 'error') socket.onclose = null
    }
    const connect = (): void => {
      socket = socketTo(`${path}/attach`)
      socket.onmessage = ({ data }) =>
        typeof data === 'string' ? hear(JSON.parse(data)) : terminal.write(new Uint8Array(data, FRAME_HEAD))
      socket.onclose = () => (timer = setTimeout(connect, RECONNECT_MS))
    }
    connect()
    terminal.onData(
      (typed) => mayAct && socket.readyState === WebSocket.OPEN && socket.send(new TextEncoder().encode(typed)),
    )
    return () => {
      clearTimeout(timer)
      Object.assign(socket, { onclose: null, onmessage: null }).close()
      terminal.dispose()
    }
  }, [path, mayAct])
  return (
    <div class="stage">
      <div class="player">
        <div class="screen" ref={host} />
        <div class="controls">
          {mayAct ? (
            <span>
              Live. What you type goes to it; <kbd>Ctrl</kbd> <kbd>]</kbd> leaves it.
            </span>
          ) : (
            <span>Live. Your token may only look.</span>
          )}
        </div>
      </div>
    </div>
  )
}
