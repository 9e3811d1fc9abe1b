// Renders a report as Markdown for a pull request. All text that is not pawl's own goes in a code span or a fence,
// where it cannot become a link or a mention.
import { printable } from '../../model/text.ts'
import type { Report } from '../../protocol/record.ts'
import { type Inline, type Item, sectionsOf, summaryOf } from './sections.ts'

/** GitHub accepts at most 65,536 characters. */
const MOST_CHARACTERS = 60_000
/** Size limits, which are tried in order until the report fits. */
const BUDGETS = [
  { lines: 50, block: 4000, span: 500 },
  { lines: 20, block: 1000, span: 200 },
  { lines: 5, block: 300, span: 80 },
]

type Budget = (typeof BUDGETS)[number]

export function toMarkdown(report: Report): string {
  let text = ''
  for (const budget of BUDGETS) {
    const sections = sectionsOf(report, budget.lines).map(({ title, items, ifEmpty }) => {
      return `### ${title}\n\n${items.map((each) => item(each, budget)).join('\n') || ifEmpty}`.trimEnd()
    })
    const summary = summaryOf(report).map((part) => inline(part, budget))
    const title = `## Work in ${inline({ code: report.workspace }, budget)}`
    text = `${[title, summary.join(' · '), ...sections].join('\n\n')}\n`
    if (text.length <= MOST_CHARACTERS) break
  }
  return text
}

function item({ line, block }: Item, budget: Budget): string {
  const head = `- ${line.map((part) => inline(part, budget)).join('')}`
  if (!block) return head
  const { text, label, isOpen } = block
  const whole = printable(text.trimEnd(), '\n\t')
  // Keep the end of a command's output, which tells most, but the start of prose.
  const short = label ? `…${whole.slice(-budget.block)}` : `${whole.slice(0, budget.block)}…`
  const shown = whole.length > budget.block ? short : whole
  const fence = ticksAround(shown, 3)
  const fenced = `${fence}text\n${shown}\n${fence}`
  if (line.length === 0) return fenced
  const body = label
    ? `<details${isOpen ? ' open' : ''}><summary>${label}</summary>\n\n${fenced}\n\n</details>`
    : fenced
  return `${head}\n\n${body.replace(/^(?=.)/gm, '  ')}\n`
}

function inline(part: Inline, { span }: Budget): string {
  if (typeof part === 'string') return part
  if ('badge' in part) return part.tone === 'plain' ? part.badge : `**${part.badge}**`
  const text = printable(part.code.length > span ? `${part.code.slice(0, span)}…` : part.code) || ' '
  const [ticks, space] = [ticksAround(text, 1), /^[` ]|[` ]$/.test(text) ? ' ' : '']
  return ticks + space + text + space + ticks
}

function ticksAround(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length + 1), least))
}
