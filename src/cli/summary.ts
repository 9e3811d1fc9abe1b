// Formats steps and changes for people, with what they would least expect first.

import { homedir } from 'node:os'
import { foldGroup, type Group, groupChanges, nameOf, ROWS_PER_KIND } from '../model/change-order.ts'
import { labelsOf } from '../model/fold.ts'
import { cli, cliIn, type Hint, joinHints, prose, type Subject } from '../model/hints.ts'
import { isSigner, SIGNERS } from '../model/rules.ts'
import { oneLine, printable } from '../model/text.ts'
import { abridge, formatSeconds, shellWord } from '../model/units.ts'
import { render, sourceOf, worded } from '../model/wording.ts'
import type { Applied, Change, Denial, GitChange, Preserved, Step } from '../protocol/api.ts'
import { SSH_TRIGGER } from '../protocol/ssh.ts'
import { addressRemedy, subject } from './hints.ts'
import { type Colors, colorsFor, say, warn } from './output.ts'

const LABEL_WIDTH = 10
const CUT_OFF = { timeout: 'timed out', killed: 'killed', lost: 'cut off' }
const KIND_COLORS = { deleted: 'red', modified: 'yellow', renamed: 'yellow', added: 'green' } as const

/** A part of a summary: the word in the margin, its colour, and what is listed beside it. */
type Row = [name: string, paint: (text: string) => string, items: string[]]

export interface Work {
  changes: Change[]
  git: GitChange[]
  denied?: Denial[]
  dropped?: string[] | undefined
}

/** `brief` puts each kind of change on one line; `full` gives each path its own. */
export type Detail = 'brief' | 'full'

export function tilde(path: string): string {
  const home = homedir()
  return printable(home.length > 1 && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path)
}

export function shellWords(command: string[]): string {
  return command.map((word) => printable(shellWord(word))).join(' ')
}

export function stepTitle(step: Step, colors: Colors, width = 100): string {
  const command = step.command && `${step.kind === 'checkpoint' ? 'checkpoint ' : ''}${shellWords(step.command)}`
  const target = step.target === undefined ? '' : ` ${step.kind === 'background' ? 'from step ' : ''}${step.target}`
  const other = step.merged ? ` ${step.merged.name} at ${step.merged.step}` : step.kind === 'setup' ? ', reused' : ''
  const prompt = step.prompt && ` ${colors.cyan(`> ${printable(oneLine(step.prompt, Math.min(width, 100)))}`)}`
  const what =
    command && command.length > width
      ? `${command.slice(0, width - 1)}…`
      : (command ?? step.kind + target + other + (prompt ?? ''))
  const parts = [colors.bold(`step ${step.step}`), what]
  if (step.lost) parts.push(colors.red(describeLoss(step.lost)))
  else if (step.cutOff) parts.push(colors.red(CUT_OFF[step.cutOff]))
  else if (step.exitCode !== undefined)
    parts.push((step.exitCode === 0 ? colors.green : colors.red)(`exit ${step.exitCode}`))
  if (!step.endedAt) parts.push(colors.cyan('running'))
  else if (command && !['note', 'checkpoint', 'policy'].includes(step.kind))
    parts.push(colors.dim(formatSeconds((Date.parse(step.endedAt) - Date.parse(step.startedAt)) / 1000)))
  const origin = step.terminal
    ? `terminal ${step.terminal}`
    : step.service
      ? `service ${step.service}`
      : step.triggerId
        ? `${step.trigger} ${step.triggerId}`
        : step.kind === 'file'
          ? 'file API'
          : step.command && step.trigger === 'setup' && 'setup'
  const role = step.agent
    ? `session ${step.session}`
    : step.check
      ? `check ${step.check}`
      : step.once && `once ${step.once}`
  const marks = [
    step.trigger === SSH_TRIGGER ? `${printable(step.actor)} over SSH` : origin,
    role && printable(role),
    ...step.names,
    step.memory && 'with memory',
    step.undone && 'undone',
    step.expired && 'expired',
    step.imported && 'imported',
  ].filter(Boolean)
  if (marks.length > 0) parts.push(colors.yellow(`(${marks.join(', ')})`))
  return parts.join('  ')
}

function describeLoss({ after, effects }: NonNullable<Step['lost']>): string {
  const steps = effects.length > 0 ? `, including the steps of once ${printable(effects.join(', '))}` : ''
  return `of its machine, and of what was done after ${after}${steps}`
}

export function workLines({ changes, git, denied = [], dropped = [] }: Work, colors: Colors, detail: Detail): string[] {
  const limit = detail === 'brief' ? 5 : ROWS_PER_KIND
  const groups = groupChanges(changes)
  const isFirst = ({ place, kind }: Group<Change>): boolean => place === 'project' && kind === 'deleted'
  const rowOf = (group: Group<Change>): Row => changeRow(group, colors, detail, limit)
  const rows: Row[] = [
    ...groups.filter(isFirst).map(rowOf),
    ['denied', colors.red, denialLines(denied, colors, limit)],
    ...groups.filter((group) => !isFirst(group)).map(rowOf),
    ['git', colors.cyan, git.slice(0, limit).map(gitLabel)],
    // The summary after a command leaves these out, because pawl has already named each one once in this workspace.
    [
      'withheld',
      colors.dim,
      detail === 'full' && dropped.length > 0 ? [`the secrets in ${printable(dropped.join(', '))}`] : [],
    ],
  ]
  return rows.flatMap(([name, paint, items]) =>
    (detail === 'brief' && items.length > 0 && name !== 'denied' ? [items.join(', ')] : items).map(
      (item) => `  ${paint(name.padEnd(LABEL_WIDTH))}${item}`,
    ),
  )
}

function changeRow(group: Group<Change>, colors: Colors, detail: Detail, limit: number): Row {
  const { kind, place } = group
  if (place === 'outside') {
    // The home directory is shortened first, so that `~/.npm` and `~/.bashrc` are not folded together.
    const changes = group.changes.map(({ path, from }) => ({ kind, path: tilde(path), from: from && tilde(from) }))
    const labels = labelsOf(foldGroup({ ...group, changes }, limit), limit, nameOf)
    return [
      'outside',
      colors.magenta,
      labels.map((label, at) => (at === 0 || detail === 'full' ? `${kind} ${label}` : label)),
    ]
  }
  const labels = labelsOf(foldGroup(group, limit), limit, (row) => printable(nameOf(row)))
  if (place === 'ignored') return [kind, colors.dim, labels.map((label) => `${label}  ${colors.dim('ignored by Git')}`)]
  return [kind, colors[KIND_COLORS[kind]], labels]
}

/** Formats denied accesses, one line for each remedy. Denials that a rule can lift come first. */
function denialLines(denied: Denial[], colors: Colors, limit: number): string[] {
  const byRemedy = new Map<string | undefined, Set<string>>()
  for (const denial of denied.toSorted((a, b) => Number(!a.remedy) - Number(!b.remedy))) {
    const { op, path, host, exe } = denial
    const command = sourceOf(denial, 'remedy')
    const remedy = command && addressRemedy(command)
    const what = isSigner(host)
      ? `sign with the ${SIGNERS[host].title}`
      : host === 'push'
        ? "push with the project's login"
        : `${op} ${tilde(path ?? host ?? '')}`
    byRemedy.set(
      remedy,
      (byRemedy.get(remedy) ?? new Set()).add(`${what} by ${printable(exe.split('/').at(-1) ?? '')}`),
    )
  }
  const lines = [...byRemedy].map(
    ([remedy, what]) =>
      `${abridge([...what], remedy ? 3 : limit)}${remedy ? `  ${colors.dim(`→ ${printable(remedy)}`)}` : ''}`,
  )
  return lines.length > 4 * limit
    ? [
        ...lines.slice(0, 4 * limit),
        render(prose`and ${lines.length - 4 * limit} more; ${cli`show --json`} has them all`, 'terminal', subject()),
      ]
    : lines
}

function gitLabel({ path, kind, refs, index, files }: GitChange): string {
  if (kind !== 'modified') return `repository ${tilde(path)} ${kind}`
  const short = (value: string): string =>
    value.startsWith('ref: ') ? value.replace(/^ref: (refs\/heads\/)?/, '') : value.slice(0, 7)
  const moves = refs.map(({ name, from, to }) => {
    const ref = name.replace(/^refs\/(heads\/|remotes\/)?/, '')
    return to === undefined ? `${ref} deleted` : `${ref} ${from === undefined ? 'at' : `${short(from)} →`} ${short(to)}`
  })
  return `${path === '.git' ? '' : `${tilde(path)}: `}${printable(abridge([...moves, ...files, ...(index ? ['index'] : [])]))}`
}

export function sayStep(step: Step, denied: Denial[] = []): void {
  const colors = colorsFor(2)
  say(stepTitle(step, colors), ...workLines({ ...step, denied }, colors, 'brief'))
}

export function sayHeldBack({ heldBack, notices }: Applied, subject: Subject): void {
  const shown = heldBack.slice(0, 20).map((held): Hint => prose`\n  ${held.path}: ${sourceOf(held, 'reason')}`)
  if (heldBack.length > shown.length) shown.push(`\n  and ${heldBack.length - shown.length} more`)
  if (shown.length > 0)
    warn(
      worded({
        message: prose`held back:${joinHints(shown, '')}`,
        hint: heldBack.every(({ closed }) => closed)
          ? undefined
          : prose`look at it first, then name it: ${cliIn(subject)`apply PATH`}`,
      }),
    )
  warn(...notices)
}

export function preservedWords({ processes, reboot }: Preserved): string {
  if (!processes) return 'files are kept; processes, their memory and terminals are not'
  return `files, processes and terminals are kept${reboot ? ' on disk, also across a reboot' : '; a reboot would leave only the files'}`
}
