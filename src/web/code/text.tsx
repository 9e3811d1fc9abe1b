// One line of a file or of output, with its colours, its changed part, and its invisible characters spelled out.
import type { ComponentChildren, JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import { RAW_BYTES } from './decode.ts'
import type { Token } from './tokens.ts'

/** How many characters of a line are shown at first. A browser takes seconds to lay out a line of megabytes. */
const FIRST_SHOWN = 5000
const MORE_SHOWN = 50_000
/** How many characters are shown on each side of a change in a longer line. */
const LEAD = 200
/**
 * Characters that look like nothing or like an ordinary space, and bytes that are not UTF-8. Emoji and many scripts need
 * joiners and variation selectors, so those count only after ASCII or in a run.
 */
const INVISIBLE =
  /((?![\t ]|\p{Join_C}|\p{VS})[\p{Cc}\p{Cs}\p{Z}\p{DI}\u2800\ufff9-\ufffc]|(?<![^\p{ASCII}\p{Join_C}])[\p{Join_C}\p{VS}]|(?<=\p{VS})\p{VS})/u

export interface Range {
  start: number
  end: number
}

interface Props {
  text: string
  tokens?: Token[] | undefined
  /** The part that differs from the line's other version. */
  changed?: Range | undefined
}

export function LineText({ text, tokens, changed }: Props): JSX.Element {
  const [more, setMore] = useState({ before: 0, after: 0 })
  const first = firstShown(text, changed)
  const from = wholeCharacter(text, Math.max(0, first.start - more.before))
  const to = wholeCharacter(text, Math.min(text.length, first.end + more.after))
  // Scrolling renders every row again, and a line may have thousands of tokens.
  const shown = useMemo(() => {
    const part = (start: number, end: number): ComponentChildren =>
      coloured(text, tokens ?? [], { start: Math.max(start, from), end: Math.min(end, to) })
    const { start, end } = changed ?? { start: to, end: to }
    return (
      <>
        {part(from, start)}
        {start < end && <mark class={text.slice(start, end).trim() ? undefined : 'blank'}>{part(start, end)}</mark>}
        {part(end, to)}
      </>
    )
  }, [text, tokens, changed, from, to])
  return (
    <>
      <More hidden={from} which="earlier" onPress={() => setMore({ ...more, before: more.before + MORE_SHOWN })} />
      {shown}
      <More
        hidden={text.length - to}
        which="more"
        onPress={() => setMore({ ...more, after: more.after + MORE_SHOWN })}
      />
    </>
  )
}

function firstShown(text: string, changed: Range | undefined): Range {
  if (!changed || text.length <= FIRST_SHOWN) return { start: 0, end: FIRST_SHOWN }
  const start = Math.max(0, changed.start - LEAD)
  return { start, end: Math.min(changed.end + LEAD, start + FIRST_SHOWN) }
}

function More({ hidden, which, onPress }: { hidden: number; which: string; onPress(): void }): JSX.Element | null {
  if (hidden === 0) return null
  const press = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    // The button goes once all is shown, and the keyboard should stay in the list.
    if (hidden <= MORE_SHOWN) currentTarget.closest<HTMLElement>('.rows')?.focus({ preventScroll: true })
    onPress()
  }
  return (
    <button type="button" class="more" onClick={press}>
      Show {hidden > MORE_SHOWN && `${MORE_SHOWN.toLocaleString('en')} of `}
      {count(hidden, `${which} character`)}
    </button>
  )
}

/** Moves an index back if it is between the halves of a surrogate pair. */
function wholeCharacter(text: string, index: number): number {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff ? index - 1 : index
}

function coloured(text: string, tokens: Token[], { start, end }: Range): ComponentChildren {
  const parts: ComponentChildren[] = []
  let at = start
  for (const token of tokens) {
    const [from, to] = [Math.max(token.start, at), Math.min(token.end, end)]
    if (from >= to) continue
    parts.push(visible(text.slice(at, from)), <span data-syntax={token.scope}>{visible(text.slice(from, to))}</span>)
    at = to
  }
  return [...parts, visible(text.slice(at, end))]
}

function visible(text: string): ComponentChildren {
  const parts = text.split(INVISIBLE)
  if (parts.length === 1) return text
  return parts.map((part, at) =>
    at % 2 ? (
      <span key={at} class="invisible">
        {escaped(part)}
      </span>
    ) : (
      part
    ),
  )
}

function escaped(character: string): string {
  if (/\p{Cs}/u.test(character)) return `\\x${(character.charCodeAt(0) - RAW_BYTES).toString(16)}`
  const code = (character.codePointAt(0) ?? 0).toString(16).padStart(4, '0')
  const shown = printable(character)
  return shown !== character ? shown : code.length > 4 ? `\\u{${code}}` : `\\u${code}`
}
