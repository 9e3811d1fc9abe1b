// Finds the syntax in source code, with highlight.js. Only positions leave this file, so the text that the page shows
// never passes through the library's HTML.
import hljs from 'highlight.js/lib/common'
import cmake from 'highlight.js/lib/languages/cmake'
import dart from 'highlight.js/lib/languages/dart'
import dockerfile from 'highlight.js/lib/languages/dockerfile'
import elixir from 'highlight.js/lib/languages/elixir'
import haskell from 'highlight.js/lib/languages/haskell'
import nix from 'highlight.js/lib/languages/nix'
import protobuf from 'highlight.js/lib/languages/protobuf'
import scala from 'highlight.js/lib/languages/scala'

for (const [name, language] of Object.entries({ cmake, dart, dockerfile, elixir, haskell, nix, protobuf, scala }))
  hljs.registerLanguage(name, language)

export interface Source {
  language: string
  lines: string[]
}

/** A stretch of a line, and what highlight.js calls it, such as `keyword`. */
export interface Token {
  start: number
  end: number
  scope: string
}

/** The library writes only these: a span's start, a span's end, a line break, and escaped text. */
const HTML_PART = /<span class="(?:hljs-)?([\w-]+)[^>]*>|<\/span>|\n|[^<\n]+/g

/** Returns the tokens of each line. A language that the library does not know has none. */
export function tokenize({ language, lines }: Source): Token[][] {
  if (!hljs.getLanguage(language)) return []
  const html = hljs.highlight(lines.join('\n'), { language, ignoreIllegals: true }).value
  const tokens: Token[][] = [[]]
  const open: string[] = []
  let start = 0
  for (const [part, opened] of html.matchAll(HTML_PART)) {
    if (opened) open.push(opened)
    else if (part === '</span>') open.pop()
    else if (part === '\n') {
      tokens.push([])
      start = 0
    } else {
      const [end, scope] = [start + part.replace(/&[^;]+;/g, '&').length, open.at(-1)]
      if (scope) tokens.at(-1)?.push({ start, end, scope })
      start = end
    }
  }
  return tokens
}
