// A player for terminal recordings in the asciicast format. The page and the HTML report share it.
import { formatSeconds } from '../model/units.ts'
import { openScreen } from './terminal.ts'

const LONGEST_PAUSE = 2
const FRAME_MS = 30
const RESET = '\x1bc'

/** Adds a player to `host`, showing the recording's last screen. Returns a function that removes the player. */
export function mountPlayer(host: HTMLElement, cast: string): () => void {
  const [header, ...lines] = cast
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line))
  let [clock, before] = [0, 0]
  const events = (lines as [number, string, string][]).map(([time, code, data]) => {
    clock += Math.max(0, Math.min(time - before, LONGEST_PAUSE))
    before = time
    return { at: clock, code, data: String(data) }
  })
  const add = <Tag extends 'div' | 'button' | 'input' | 'span'>(
    parent: Element,
    tag: Tag,
    fields: Record<string, string>,
  ) => Object.assign(parent.appendChild(document.createElement(tag)), fields as object)
  const frame = add(host, 'div', { className: 'player' })
  const screen = add(frame, 'div', { className: 'screen' })
  const controls = add(frame, 'div', { className: 'controls' })
  const button = add(controls, 'button', { type: 'button', textContent: 'Play' })
  const slider = add(controls, 'input', { type: 'range', max: String(clock), step: 'any', ariaLabel: 'Position' })
  const time = add(controls, 'span', {})
  const sized = (value: unknown): number => Math.max(2, Math.min(1000, Math.trunc(Number(value)) || 80))
  const terminal = openScreen(screen, { rows: sized(header.height), columns: sized(header.width) }, false)
  // xterm queues its writes, so the resize must wait its turn among them.
  const resize = ([columns, rows]: unknown[]): void =>
    terminal.write('', () => terminal.resize(sized(columns), sized(rows)))

  let [position, shown] = [0, 0]
  let timer: ReturnType<typeof setInterval> | undefined
  const seek = (to: number): void => {
    if (to < position) {
      terminal.write(RESET)
      resize([header.width, header.height])
      shown = 0
    }
    position = Math.min(to, clock)
    for (let event = events[shown]; event && event.at <= position; event = events[++shown]) {
      if (event.code === 'o') terminal.write(event.data)
      if (event.code === 'r') resize(event.data.split('x'))
    }
    slider.value = String(position)
    time.textContent = `${formatSeconds(position)} / ${formatSeconds(clock)}`
  }
  const pause = (): void => {
    clearInterval(timer)
    timer = undefined
    button.textContent = 'Play'
  }
  button.onclick = () => {
    if (timer) return pause()
    if (position >= clock) seek(0)
    button.textContent = 'Pause'
    timer = setInterval(() => (position < clock ? seek(position + FRAME_MS / 1000) : pause()), FRAME_MS)
  }
  slider.oninput = () => seek(Number(slider.value))
  seek(clock)
  return () => {
    pause()
    terminal.dispose()
    frame.remove()
  }
}
