// Renders a report as one HTML file. Its Content Security Policy lets it load nothing, and run no script but its own
// player.

import { createHash } from 'node:crypto'
import { printable } from '../../model/text.ts'
import { optionsFor } from '../../model/wording.ts'
import type { Report, StepRef } from '../../protocol/record.ts'
import { type Inline, type Item, projectNameOf, sectionsOf, summaryOf } from './sections.ts'

const MOST_LINES = 1000
/** How many files of the patch are shown unfolded. It has those that matter most first. */
const OPEN_FILES = 20
const PATCH_LINES: [RegExp, string][] = [
  [/^@@/, 'hunk'],
  [/^\+/, 'added'],
  [/^-/, 'deleted'],
]

export interface InlineAssets {
  style: string
  /** The script that plays recordings. */
  player(): string
  /** A step's recording as asciicast, or undefined if there is no room for it. */
  recording(of: StepRef): string | undefined
  patch?: { text: string; isCut: boolean } | undefined
}

/** `hasProjects` says whether the reader can have projects, and so needs `--no-project` for a workspace with none. */
export function toHtml(report: Report, { style, player, recording, patch }: InlineAssets, hasProjects = true): string {
  const flag = (workspace = report.workspace): string =>
    escaped(optionsFor({ project: report.project === null && hasProjects ? null : undefined, workspace }))
  let hasRecordings = false
  const enclose = (of: StepRef): string => {
    const cast = recording(of)
    hasRecordings ||= cast !== undefined
    if (cast === undefined)
      return `<p class="note">Too long to enclose: see <code>pawl show${flag(of.workspace)} ${of.step} --cast</code>.</p>`
    return `<details class="recording" data-cast="${Buffer.from(cast).toString('base64')}"><summary>Play</summary></details>`
  }
  const sections = sectionsOf(report, MOST_LINES).map(({ title, items, ifEmpty }) => {
    const list = items
      .map((each) => `<li>${item(each)}${each.recording ? enclose(each.recording) : ''}</li>`)
      .join('\n')
    const more = title === 'Changes' && patch ? patchOf(patch, flag()) : ''
    return `<section><h2>${title}</h2>\n${list ? `<ul>${list}</ul>` : `<p class="note">${ifEmpty}</p>`}${more}</section>`
  })
  const script = hasRecordings ? player() : ''
  const allowed = script ? `'sha256-${createHash('sha256').update(script).digest('base64')}'` : "'none'"
  const project = projectNameOf(report)
  const title = escaped(`${project ? `${project} · ` : ''}Work in ${report.workspace}`)
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src ${allowed}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${style}</style>
</head>
<body>
<header><h1>${title}</h1><p>${summaryOf(report).map(inline).join(' ')}</p></header>
${sections.join('\n')}
${script && `<script>${script}</script>`}
</body>
</html>
`
}

function item({ line, block, files }: Item): string {
  const head = line.map(inline).join('')
  if (files)
    return `<details class="folded"><summary>${head}</summary><pre>${files.map((name) => escaped(name)).join('\n')}</pre></details>`
  if (!block) return head
  const text = `<pre>${escaped(block.text.trimEnd(), '\n\t')}</pre>`
  return (
    head +
    (block.label ? `<details${block.isOpen ? ' open' : ''}><summary>${block.label}</summary>${text}</details>` : text)
  )
}

function inline(part: Inline): string {
  if (typeof part === 'string') return escaped(part)
  return 'badge' in part
    ? `<span class="badge ${part.tone}">${escaped(part.badge)}</span>`
    : `<code>${escaped(part.code)}</code>`
}

function patchOf({ text, isCut }: NonNullable<InlineAssets['patch']>, flag: string): string {
  const files = text.split(/^diff --git /m).slice(1)
  const shown = files.map((file, at) => {
    const part = file.replace(/^index .*\n--- .*\n\+\+\+ .*\n/m, '').replace(/\n$/, '')
    // If some lines end in LF alone, the others show their carriage return, so that a change of line ends can be seen.
    const hasPlainEnds = /\n[-+ ](?:[^\n]*[^\r\n])?(?:\n(?!\\)|$)/.test(part)
    const [names = '', ...lines] = part.split('\n').map((line) => (hasPlainEnds ? line : line.replace(/\r$/, '')))
    const body = lines.map((line) => {
      const kind = PATCH_LINES.find(([start]) => start.test(line))?.[1]
      return `<span${kind ? ` class="${kind}"` : ''}>${escaped(line, '\t')}\n</span>`
    })
    const name = /^("?)a\/(.+) \1b\/\2$/.exec(names)?.slice(1).join('') ?? names
    return `<details class="file"${at < OPEN_FILES ? ' open' : ''}><summary>${escaped(name)}</summary><pre>${body.join('')}</pre></details>`
  })
  return (
    shown.join('\n') +
    (isCut ? `<p class="note">The patch is cut short: see all of it with <code>pawl diff${flag}</code>.</p>` : '')
  )
}

function escaped(text: string, keep = ''): string {
  return printable(text, keep).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}
