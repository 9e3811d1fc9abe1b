// Renders Markdown that an agent may have written. It becomes elements and never HTML text, and it loads nothing.
import MarkdownIt, { type Token } from 'markdown-it'
import { type ComponentChild, h } from 'preact'
import { printable } from '../model/text.ts'

/** A longer first paragraph is not made the title. */
const LONGEST_TITLE = 200

const parser = new MarkdownIt({ html: false })

/** Splits a goal into its title and the rest. The title is its first heading or short paragraph, except for "Goal". */
export function renderGoal(text: string): { title: ComponentChild[]; body: ComponentChild[] } {
  const tokens = parser.parse(text, {})
  // Each of these blocks is three tokens: its start, its text and its end.
  const firstText = (): Token | undefined =>
    /^(heading|paragraph)_open$/.test(tokens[0]?.type ?? '') ? tokens[1] : undefined
  if (/^goal:?$/i.test(firstText()?.content ?? '')) tokens.splice(0, 3)
  const first = firstText()
  const hasTitle = first !== undefined && first.content.length <= LONGEST_TITLE
  return { title: hasTitle ? elementsOf([first]) : [], body: elementsOf(hasTitle ? tokens.slice(3) : tokens) }
}

function elementsOf(tokens: Token[]): ComponentChild[] {
  const enclosing: { start: Token; siblings: ComponentChild[] }[] = []
  let children: ComponentChild[] = []
  for (const token of tokens) {
    if (token.nesting === 0) children.push(leafOf(token))
    else if (token.nesting === 1) {
      enclosing.push({ start: token, siblings: children })
      children = []
    } else {
      const { start, siblings } = enclosing.pop() ?? { start: token, siblings: [] }
      siblings.push(containerOf(start, children))
      children = siblings
    }
  }
  return children
}

function containerOf(start: Token, children: ComponentChild[]): ComponentChild {
  if (start.hidden) return children
  if (start.type === 'heading_open') return <h2>{children}</h2>
  if (start.type === 'ordered_list_open') return <ol start={Number(start.attrGet('start') ?? 1)}>{children}</ol>
  if (start.type !== 'link_open') return h(start.tag, null, children)
  const address = String(start.attrGet('href'))
  if (!/^https?:\/\//i.test(address)) return children
  return (
    <a href={address} title={address} target="_blank" rel="noreferrer">
      {children}
    </a>
  )
}

function leafOf({ type, content, children }: Token): ComponentChild {
  const text = printable(content, '\t\n')
  switch (type) {
    case 'inline':
      return elementsOf(children ?? [])
    case 'image':
      return `[image: ${text}]`
    case 'code_inline':
      return <code>{text}</code>
    case 'code_block':
    case 'fence':
      return <pre>{text}</pre>
    case 'softbreak':
      return ' '
    case 'hardbreak':
      return <br />
    case 'hr':
      return <hr />
    default:
      return text
  }
}
