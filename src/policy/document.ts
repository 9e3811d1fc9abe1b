// Reads a policy file as hand-written YAML. Every error names the line at fault.

import {
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from 'yaml'
import { PawlError } from '../model/errors.ts'
import { type Hint, prose } from '../model/hints.ts'
import { POLICY_BYTES } from '../model/limits.ts'
import { plain, tidyText } from '../model/text.ts'
import { formatBytes } from '../model/units.ts'

const MAX_NESTING = 16

export interface Field {
  /** The key's text, as it was typed. */
  name: string
  key: unknown
  value: unknown
}

type Reader = (value: unknown, key: unknown) => unknown

/** One reader for each key of some settings, so that the parser and the SDK's type cannot drift apart. */
export type Readers<Settings> = Record<keyof NonNullable<Settings>, Reader>

export class PolicyDocument {
  readonly document: Document
  private readonly file: string
  private readonly lines = new LineCounter()

  constructor(file: string, text: string) {
    this.file = file
    if (text.length > POLICY_BYTES) this.refuse(0, `the file is larger than ${formatBytes(POLICY_BYTES)}`)
    const tidy = tidyText(text).replaceAll('\u00a0', ' ')
    this.document = parseDocument(tidy, { lineCounter: this.lines, prettyErrors: false, uniqueKeys: false })
    const [error] = this.document.errors
    if (error?.code === 'RESOURCE_EXHAUSTION') this.refuse(error.pos[0], `it nests deeper than ${MAX_NESTING} levels`)
    if (error) {
      const line = tidy.split('\n')[this.lines.linePos(error.pos[0]).line - 1] ?? ''
      const advice = /^\s*\t/.test(line) ? '; indent with spaces' : /(^|[[,-])\s*\*/.test(line) ? QUOTE_STARS : ''
      this.refuse(error.pos[0], error.message + advice)
    }
    visit(this.document, (_, node, path) => {
      if (isAlias(node)) this.refuse(node, `aliases are not read${QUOTE_STARS}`)
      if (isCollection(node) && path.filter(isCollection).length >= MAX_NESTING)
        this.refuse(node, `it nests deeper than ${MAX_NESTING} levels`)
    })
  }

  /** The position of a node or a text offset, as `FILE:LINE`. */
  where(at: unknown): string {
    const offset = typeof at === 'number' ? at : isNode(at) ? (at.range?.[0] ?? 0) : 0
    return `${this.file}:${Math.max(1, this.lines.linePos(offset).line)}`
  }

  refuse(at: unknown, problem: Hint): never {
    throw new PawlError('invalid-policy', prose`${this.where(at)}: ${problem}`, {
      hint: `correct ${this.file}, outside the workspace`,
    })
  }

  /** The entries of a map whose keys the user chooses. Two keys that `fold` makes equal are refused as duplicates. */
  entries(node: unknown, example: string, fold = (name: string) => name): Field[] {
    if (isBlank(node)) return []
    if (!isMap(node)) this.refuse(node, `expected settings such as \`${example}\``)
    const seen = new Set<string>()
    return node.items.map(({ key, value }) => {
      const name = word(key)
      if (seen.has(fold(name))) this.refuse(key, `\`${name}\` is set twice`)
      seen.add(fold(name))
      return { name, key, value }
    })
  }

  /** Hands each setting of a map to its reader. Case, hyphens and underscores in its name do not matter. */
  read<Settings>(node: unknown, example: string, readers: NoInfer<Readers<Settings>>, nullable: string[] = []): void {
    const names = Object.keys(readers) as (keyof typeof readers & string)[]
    for (const { name, key, value } of this.entries(node, example, plain)) {
      const known = names.find((each) => plain(each) === plain(name))
      if (!known) this.refuse(key, `unknown setting \`${name}\`; ${suggest(name, names)}`)
      if (!isBlank(value) || nullable.includes(known)) readers[known]?.(value, key)
    }
  }

  choice<T extends string>(node: unknown, choices: readonly T[], at = node): T {
    const given = word(node)
    const found = choices.find((choice) => plain(choice) === plain(given))
    return (
      found ??
      this.refuse(at, `${given ? `unknown value \`${given}\`` : 'a value is missing'}; ${suggest(given, choices)}`)
    )
  }

  text(node: unknown): string {
    return word(node) || this.refuse(node, 'expected some text here')
  }

  /** The items of a list. A single value counts as a list of one. */
  list(node: unknown): unknown[] {
    return isSeq(node) ? node.items.filter((item) => !isBlank(item)) : [node]
  }
}

const QUOTE_STARS = '; put quotes around a value that starts with `*`'

export function isBlank(node: unknown): boolean {
  return node === null || (isScalar(node) && node.value === null)
}

/** A scalar as it was typed, so that a directory named `007` or `true`, and `~`, keep their names. */
export function word(node: unknown): string {
  return isScalar(node) ? String(node.source ?? node.value).trim() : ''
}

function suggest(given: string, choices: readonly string[]): string {
  const [nearest] = choices
    .map((choice) => ({ choice, edits: distance(plain(given).slice(0, 40), plain(choice)) }))
    .sort((a, b) => a.edits - b.edits)
  const isNear = nearest && nearest.edits <= 2 && nearest.edits < given.length
  return isNear ? `did you mean \`${nearest.choice}\`?` : `use one of ${choices.join(', ')}`
}

function distance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at)
  for (const [i, letter] of [...a].entries()) {
    const next = [i + 1]
    for (const [j, other] of [...b].entries())
      next.push(Math.min((row[j] ?? 0) + Number(letter !== other), (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1))
    row = next
  }
  return row[b.length] ?? 0
}
