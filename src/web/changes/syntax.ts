// Highlights the lines of a patch. A hunk may start inside a comment or a string, so it highlights whole files where it
// can, and otherwise each hunk by itself.
import { useEffect, useState } from 'preact/hooks'
import type { FilePair } from '../../protocol/api.ts'
import { decode } from '../code/decode.ts'
import { highlight } from '../code/highlight.ts'
import { languageOf } from '../code/language.ts'
import type { Token } from '../code/tokens.ts'
import type { Hunk, Line } from './lines.ts'

/** How many characters of each version of a file are highlighted. */
const MOST_HIGHLIGHTED = 1_000_000
const NONE = new Map<Line, Token[]>()

/** Fetches both versions of the files that a patch changes. */
export type Versions = () => Promise<FilePair[]>

type Side = 'before' | 'after'

/** Consecutive lines of one version of a file. */
interface Excerpt {
  path: string
  side: Side
  /** The number of its first line. */
  first: number
  lines: string[]
  /** The patch's lines that are among them. */
  shown: Line[]
}

/** Returns the tokens of each line. There are none at first, so that the text need not wait for its colours. */
export function useSyntax(hunks: Hunk[], versions: Versions | undefined): Map<Line, Token[]> {
  const [found, setFound] = useState<{ hunks: Hunk[]; tokens: Map<Line, Token[]> }>()
  useEffect(() => {
    const stop = new AbortController()
    void tokensOf(hunks, versions, stop.signal).then((tokens) => stop.signal.aborted || setFound({ hunks, tokens }))
    return () => stop.abort()
  }, [hunks])
  return found?.hunks === hunks ? found.tokens : NONE
}

async function tokensOf(
  hunks: Hunk[],
  versions: Versions | undefined,
  signal: AbortSignal,
): Promise<Map<Line, Token[]>> {
  const sides = (['before', 'after'] as const).map((side) => hunks.flatMap((hunk) => excerptOf(hunk, side) ?? []))
  const needsFiles = sides.flat().some(({ first }) => first > 1)
  const [pair] = (needsFiles && (await versions?.().catch(() => undefined))) || []
  const sources = sides
    .flatMap((excerpts) => (pair && wholeFile(excerpts, pair)) ?? withinLimit(excerpts))
    .flatMap((excerpt) => {
      const language = languageOf(excerpt.path, excerpt.lines[0] ?? '')
      return language ? { excerpt, language } : []
    })
  const found = await highlight(
    sources.map(({ excerpt: { lines }, language }) => ({ language, lines })),
    signal,
  )
  const tokens = new Map<Line, Token[]>()
  for (const [at, { excerpt }] of sources.entries())
    for (const line of excerpt.shown) tokens.set(line, found[at]?.[(line[excerpt.side] ?? 0) - excerpt.first] ?? [])
  return tokens
}

function excerptOf(hunk: Hunk, side: Side): Excerpt | undefined {
  const shown = hunk.lines.filter((line) => line[side] !== undefined)
  const first = shown[0]?.[side]
  return first === undefined ? undefined : { path: hunk.path, side, first, lines: shown.map(({ text }) => text), shown }
}

/** Replaces the excerpts of one version with the whole file, unless it is too long or has changed since the patch. */
function wholeFile(excerpts: Excerpt[], pair: FilePair): Excerpt | undefined {
  const [head] = excerpts
  const base64 = head && pair[head.side]
  if (!head || !base64 || base64.length * 0.75 > MOST_HIGHLIGHTED) return undefined
  const lines = decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))).split(/\r?\n/)
  const shown = excerpts.flatMap((excerpt) => excerpt.shown)
  const isSame = shown.every((line) => lines[(line[head.side] ?? 0) - 1] === line.text)
  return isSame ? { ...head, first: 1, lines, shown } : undefined
}

function withinLimit(excerpts: Excerpt[]): Excerpt[] {
  let room = MOST_HIGHLIGHTED
  const fits = (line: string): boolean => {
    room -= line.length + 1
    return room >= 0
  }
  return excerpts.map((excerpt) => ({ ...excerpt, lines: excerpt.lines.filter(fits) }))
}
