// A step's output or prompt, with wrapped lines. It says so if a part was not stored.
import type { JSX } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import { Button } from '../parts.tsx'
import { type Reveal, WrappedRows } from '../wrapped-rows.tsx'
import { LineText } from './text.tsx'

/** The line that pawl stores in place of what it leaves out. */
const CUT = /^\[pawl: ([\d,]+ \w+)(?: of output)? cut here\]$/

interface Props {
  label: string
  text: string
  /** Keeps the end in view as the text grows, unless the user has scrolled away. */
  follows?: boolean
}

export function Output({ label, text, follows = false }: Props): JSX.Element {
  const lines = useMemo(() => text.split(/\r?\n/), [text])
  const cut = useMemo(() => lines.findIndex((line) => CUT.test(line)), [lines])
  const [reveal, setReveal] = useState<Reveal>()
  useLayoutEffect(() => (follows ? setReveal({ index: lines.length - 1, align: 'end' }) : undefined), [])
  return (
    <>
      {cut >= 0 && (
        <p class="cut-notice">
          <span>
            The {label.toLowerCase()} is too long to store whole: {CUT.exec(lines[cut] ?? '')?.[1]} from its middle are
            missing.
          </span>
          <Button onPress={() => setReveal({ index: cut, align: 'center' })}>Show where</Button>
        </p>
      )}
      <WrappedRows label={label} class="output" items={lines} follows={follows} reveal={reveal}>
        {(line) => (
          <div class={CUT.test(line) ? 'text cut' : 'text'}>
            <LineText text={line} />
          </div>
        )}
      </WrappedRows>
    </>
  )
}
