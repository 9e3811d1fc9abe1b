// A step's output or prompt, with wrapped lines. It says so if a part was not stored.
import type { JSX } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import { count } from '../../model/units.ts'
import { Button } from '../parts.tsx'
import { type Reveal, WrappedRows } from '../wrapped-rows.tsx'
import { LineText } from './text.tsx'

/** The line that pawl stores in place of what it leaves out. */
const CUT = /^\[pawl: ([\d,]+ \w+)(?: of output)? cut here\]$/

interface Props {
  label: string
  text: string
  /** How many bytes were not stored, if that is known. A line that only imitates pawl's is then ordinary text. */
  cutBytes?: number | undefined
  /** Keeps the end in view as the text grows, unless the user has scrolled away. */
  follows?: boolean
}

export function Output({ label, text, cutBytes, follows = false }: Props): JSX.Element {
  const lines = useMemo(() => text.split(/\r?\n/), [text])
  const cut = useMemo(() => {
    const amount = cutBytes === undefined ? '' : ` ${count(cutBytes, 'byte')} `
    return cutBytes === 0 ? -1 : lines.findIndex((line) => CUT.test(line) && line.includes(amount))
  }, [lines, cutBytes])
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
        {(line, at) => (
          <div class={at === cut ? 'text cut' : 'text'}>
            <LineText text={line} />
          </div>
        )}
      </WrappedRows>
    </>
  )
}
