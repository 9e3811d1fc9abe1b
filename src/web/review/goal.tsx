// The workspace's goal, as the title of the Review tab and the text below it.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { useLoad } from '../hooks.ts'
import { Button } from '../parts.tsx'
import { useScene } from '../scene.ts'

const LONGEST_GOAL = 50_000
/** The daemon ends a goal with this if it may hold text from the network. */
const UNREVIEWED = /\n\(unreviewed: (.*)\)$/

export function Goal({ goal }: { goal: string }): JSX.Element {
  const { workspace } = useScene()
  const [text = '', doubt] = goal.split(UNREVIEWED)
  const shown = text.length > LONGEST_GOAL ? `${text.slice(0, LONGEST_GOAL)}\n\n… The rest is too long to show.` : text
  // The parser loads only for a workspace that has a goal.
  const { value, error } = useLoad('', shown, async () =>
    shown ? (await import('../markdown.tsx')).renderGoal(shown) : undefined,
  )
  const body = value?.body ?? (error ? [<pre key="plain">{printable(shown, '\t\n')}</pre>] : [])
  return (
    <>
      <h1 class="goal-title">{value?.title.length ? value.title : `Work in ${workspace.name}`}</h1>
      {doubt && <p class="warning">Nobody has reviewed this goal: {printable(doubt)}</p>}
      {body.length > 0 && <Folded>{body}</Folded>}
    </>
  )
}

/** Shows the first lines of a text, and a button for the rest if there is more. */
function Folded({ children }: { children: ComponentChildren }): JSX.Element {
  const box = useRef<HTMLElement>(null)
  const [isOpen, setOpen] = useState(false)
  const [isCut, setCut] = useState(false)
  useLayoutEffect(() => {
    const element = box.current as HTMLElement
    const observer = new ResizeObserver(() => setCut(element.scrollHeight > element.clientHeight))
    observer.observe(element)
    return () => observer.disconnect()
  }, [children])
  return (
    <div class={`goal-text${isOpen ? ' open' : isCut ? ' cut' : ''}`}>
      <section ref={box} aria-label="Goal" tabIndex={isOpen ? 0 : undefined}>
        {children}
      </section>
      {(isCut || isOpen) && (
        <Button kind="quiet" onPress={() => setOpen(!isOpen)}>
          {isOpen ? 'Show less' : 'Show the whole goal'}
        </Button>
      )}
    </div>
  )
}
