// Small components that the views share. Names are only rendered as text, with their control characters escaped.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import { oneLine, printable } from '../model/text.ts'
import { shellWord } from '../model/units.ts'
import type { Outline } from '../protocol/record.ts'
import type { Loaded } from './hooks.ts'
import { followFocus } from './keyboard.ts'

export type Tone = 'good' | 'bad' | 'doubt' | 'plain' | 'live'
type Children = { children?: ComponentChildren }

export function Badge({ tone = 'plain', children }: { tone?: Tone } & Children): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>
}

export function Name({ of }: { of: string }): JSX.Element {
  return <code>{printable(of)}</code>
}

export function commandLine(command: string[]): string {
  return printable(command.map(shellWord).join(' '))
}

export function titleOf({ command, kind, target, merged, prompt, lost }: Outline): string {
  if (lost) return `loss of its machine, and of what was done after ${new Date(lost.after).toLocaleString()}`
  if (prompt) return printable(oneLine(prompt, 200))
  if (!command)
    return [kind, kind === 'background' && target ? 'from' : '', target, merged?.name]
      .filter((word) => word || word === 0)
      .join(' ')
  // For `sh -c LINE`, show only the line. Quote only real commands, because a tool call's subject is not a shell word.
  if (command.length === 3 && /^(ba|z)?sh$/.test(command[0] ?? '') && /^-\w*c$/.test(command[1] ?? ''))
    return printable(command[2] ?? '')
  return kind === 'run'
    ? commandLine(command)
    : printable([kind === 'checkpoint' ? [kind] : [], command].flat().join(' '))
}

export function toneOf({ endedAt, exitCode, cutOff, kind }: Outline): Tone {
  if (!endedAt) return 'live'
  return cutOff || exitCode || kind === 'loss' ? 'bad' : exitCode === 0 && kind !== 'file' ? 'good' : 'plain'
}

export function When({ at }: { at: string }): JSX.Element {
  const date = new Date(at)
  const isToday = date.toDateString() === new Date().toDateString()
  const shown = date.toLocaleString([], { ...(!isToday && { dateStyle: 'medium' }), timeStyle: 'short' })
  return (
    <time dateTime={at} title={at}>
      {shown}
    </time>
  )
}

interface ButtonProps extends Children {
  onPress(event: MouseEvent): unknown
  kind?: 'quiet' | undefined
  shortcut?: string | undefined
}

/** A button that changes nothing but what is shown. Anything else needs an `ActionButton`. */
export function Button({ onPress, kind, shortcut, children }: ButtonProps): JSX.Element {
  return (
    <button
      type="button"
      class={kind}
      title={shortcut && `Key: ${shortcut}`}
      aria-keyshortcuts={shortcut}
      onClick={onPress}
    >
      {children}
    </button>
  )
}

export function Empty({ title, children }: { title: string } & Children): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  )
}

export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>
  children(value: T): ComponentChildren
}): JSX.Element {
  const { value, error } = loaded
  if (value !== undefined && (!error || error.code === 'unavailable')) return <>{children(value)}</>
  if (error) return <Empty title={printable(error.message, '\n')}>{error.hint && printable(error.hint)}</Empty>
  return <div class="loading" role="status" aria-label="Loading" />
}

interface TabsProps<Id extends string> {
  label: string
  tabs: { id: Id; title: string; count?: number | undefined; tone?: Tone | undefined }[]
  chosen: string
  onChoose(id: Id): void
}

export function Tabs<Id extends string>({ label, tabs, chosen, onChoose }: TabsProps<Id>): JSX.Element {
  const move = (event: KeyboardEvent, from: number): void => {
    const to = (from + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0) + tabs.length) % tabs.length
    const next = to === from ? undefined : tabs[to]
    if (!next) return
    onChoose(next.id)
    ;((event.target as Element).parentElement?.children[to] as HTMLElement | undefined)?.focus()
  }
  return (
    <div class="tabs" role="tablist" aria-label={label}>
      {tabs.map(({ id, title, count, tone }, at) => (
        <button
          key={id}
          type="button"
          role="tab"
          aria-selected={id === chosen}
          tabIndex={id === chosen ? 0 : -1}
          onClick={() => onChoose(id)}
          onKeyDown={(event) => move(event, at)}
        >
          {title}
          {count ? <Badge tone={tone}>{count.toLocaleString('en')}</Badge> : null}
        </button>
      ))}
    </div>
  )
}

interface DialogProps extends Children {
  title: string
  /** The confirm button. It comes last, so that the dialog never opens with the focus on it. */
  confirm?: JSX.Element
  onClose(): void
}

/**
 * Closes a dialog, and calls `onClose` at once. The `close` event comes a frame later, by when the next key may have
 * opened another dialog.
 */
export function closeDialog(dialog: HTMLDialogElement, onClose: () => void): void {
  dialog.close()
  // If nothing had the focus before the dialog, it stays on a field in there, and later keys would count as typing.
  if (dialog.contains(document.activeElement)) (document.activeElement as HTMLElement).blur()
  onClose()
  followFocus()
}

export function Dialog({ title, confirm, onClose, children }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null)
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const close = (): void => {
    if (dialog.current) closeDialog(dialog.current, onClose)
  }
  return (
    <dialog ref={dialog} aria-label={title} onCancel={close} onClose={close}>
      <form onSubmit={(event) => event.preventDefault()}>
        <h2 class="heading">{title}</h2>
        {children}
        <footer>
          <button type="button" onClick={close}>
            {confirm ? 'Cancel' : 'Close'}
          </button>
          {confirm}
        </footer>
      </form>
    </dialog>
  )
}

export function Filter({
  label,
  value,
  onChange,
}: {
  label: string
  value: string
  onChange(text: string): void
}): JSX.Element {
  const leave = (event: KeyboardEvent): void => {
    const field = event.target as HTMLElement
    if (event.key === 'Escape') {
      field.blur()
      followFocus()
    }
    if (event.key === 'Enter' || event.key === 'ArrowDown')
      field.closest('section')?.querySelector<HTMLElement>('.rows')?.focus()
  }
  return (
    <input
      class="filter"
      type="search"
      placeholder={label}
      aria-label={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
      onKeyDown={leave}
    />
  )
}
