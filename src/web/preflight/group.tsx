// The parts that the lists above the changed files share.
import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { Button, type Tone } from '../parts.tsx'

const AT_FIRST = 20

interface GroupProps {
  title: ComponentChildren
  tone: Tone
  /** Starts unfolded on any screen. */
  startsOpen?: boolean | undefined
  children: ComponentChildren
}

/** A list under a title that folds it. On a small screen it starts folded, to leave room for the diff. */
export function Group({ title, tone, startsOpen, children }: GroupProps): JSX.Element {
  const [isOpen, setOpen] = useState(() => startsOpen ?? matchMedia('(width > 900px) and (height > 600px)').matches)
  return (
    <details class={`finding ${tone}`} open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{title}</summary>
      {isOpen && children}
    </details>
  )
}

/** Shows the first items of a list, and a button for more. */
export function Some<Item>({
  items,
  children,
}: {
  items: Item[]
  children(item: Item, at: number): JSX.Element
}): JSX.Element {
  const [most, setMost] = useState(AT_FIRST)
  return (
    <ul>
      {items.slice(0, most).map(children)}
      {items.length > most && (
        <li>
          <Button kind="quiet" onPress={() => setMost(most * 5)}>
            Show more ({(items.length - most).toLocaleString('en')} left)
          </Button>
        </li>
      )}
    </ul>
  )
}

/** A message of the daemon's, in which backticks mark commands. */
export function Words({ of }: { of: string }): JSX.Element {
  const parts = printable(of, '\n').split(/`([^`]+)`/)
  return <>{parts.map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>
}
