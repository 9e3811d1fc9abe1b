// The content of a report, shared by the Markdown and HTML renderers. A plain string is always pawl's own text. All
// other text goes in `code` or a block.

import { AGENT_DIRECTORY, AGENT_FILES } from '../../model/agent-files.ts'
import { foldGroup, groupChanges, nameOf, ROWS_PER_KIND, type Tally, tallyOf } from '../../model/change-order.ts'
import { cutRows } from '../../model/fold.ts'
import { abridge, count, formatBytes, formatSeconds, shellWord } from '../../model/units.ts'
import type { Change, GitChange } from '../../protocol/api.ts'
import type { Approval, CheckEvidence, Report, StepRef } from '../../protocol/record.ts'
import { CHECK_TONES } from '../../protocol/record.ts'

export type Tone = 'good' | 'bad' | 'doubt' | 'plain'
export type Inline = string | { code: string } | { badge: string; tone: Tone }

export interface Item {
  line: Inline[]
  /** Text to show as it is. */
  block?: { text: string; label?: string; isOpen?: boolean } | undefined
  recording?: StepRef | undefined
  /** The files of a folded directory, for a format that can unfold them. */
  files?: string[] | undefined
}

export interface Section {
  title: string
  items: Item[]
  /** The text to show if there are no items. Without it, an empty section is left out. */
  ifEmpty?: string
}

const TONES: Record<Tally['name'], Tone> = {
  deleted: 'bad',
  outside: 'doubt',
  modified: 'doubt',
  renamed: 'doubt',
  added: 'good',
  ignored: 'plain',
}

const code = (text: string): Inline => ({ code: text })
const words = (command: string[]): Inline => code(command.map(shellWord).join(' '))

/** The badges at the top of a report, with what a reviewer wants to know first. */
export function summaryOf(report: Report): Inline[] {
  const { checks, changes, denied, outside, approvals, problems } = report
  if (report.altered) return [{ badge: 'the log was altered, so nothing below can be trusted', tone: 'bad' }]
  const holding = approvals.find(({ status }) => status === 'holds')
  const tally = (['failed', 'stale', 'fresh'] as const).flatMap((status): Inline[] => {
    const { length } = checks.filter((check) => check.status === status)
    return length > 0 ? [{ badge: `${count(length, 'check')} ${status}`, tone: CHECK_TONES[status] }] : []
  })
  const external = checks.filter((check) => check.external).length
  const doubts = [
    problems.length > 0 && 'the record is incomplete',
    report.commit?.lacks.length && 'the checks read what is not in the commit',
    external > 0 && count(external, 'external check'),
    checks.some(({ changedTests }) => changedTests) && 'tests changed',
    report.imported && 'imported',
    denied.length > 0 && `${denied.length} denied`,
    outside.length > 0 && `${count(outside.length, 'change')} outside the project`,
  ]
  const ignored = (report.commit ?? report).ignored ?? 0
  const besides = ignored > 0 ? `, and ${count(ignored, 'ignored file')} ${report.commit ? 'left out' : 'added'}` : ''
  return [
    { badge: `${count(changes.length - ignored, 'file')} changed${besides}`, tone: 'plain' },
    ...(tally.length > 0 ? tally : [{ badge: 'no checks', tone: 'doubt' as const }]),
    holding ? verdictOf(holding) : { badge: 'not approved', tone: 'plain' },
    ...doubts.flatMap((badge): Inline[] => (badge ? [{ badge, tone: 'doubt' }] : [])),
  ]
}

/** The report's sections, with each list cut to about `most` lines. */
export function sectionsOf(report: Report, most: number): Section[] {
  const lines = <T>(all: T[], itemOf: (each: T) => Inline[] | Item): Item[] => [
    ...all
      .slice(0, most)
      .map(itemOf)
      .map((item) => (Array.isArray(item) ? { line: item } : item)),
    ...(all.length > most ? [{ line: [`and ${count(all.length - most, 'more', 'more')}`] }] : []),
  ]
  const { goal, changes, git, outside, checks, denied, hosts, lookups, answers, previews, recordings } = report
  return [
    { title: 'Problems with the record', items: lines(report.problems, (problem) => [code(problem)]) },
    {
      title: 'Goal',
      items: goal ? [{ line: aboutGoal(changes), block: { text: goal } }] : [],
      ifEmpty: 'None was written down.',
    },
    {
      title: 'Prompts',
      items: lines(report.prompts ?? [], (each) => ({
        line: ['Prompt', ...inSteps([each])],
        block: { text: each.text },
      })),
    },
    { title: 'Checks', items: lines(checks, checkItem), ifEmpty: 'None was run.' },
    {
      title: 'Changes',
      items: [
        ...tallyItems(changes),
        ...changeItems(
          changes.filter(({ applied }) => !applied),
          most,
          '',
        ),
        ...changeItems(
          changes.filter(({ applied }) => applied),
          most,
          ' (applied)',
        ),
        ...lines(git, gitLine),
      ],
      ifEmpty: 'None.',
    },
    { title: 'Changed outside the project', items: changeItems(outside, most, ''), ifEmpty: 'Nothing.' },
    {
      title: 'Denied',
      items: lines(denied, ({ op, subject, exe, steps }) => [
        `${op} `,
        code(subject),
        ' by ',
        code(exe),
        ...inSteps(steps),
      ]),
      ifEmpty: 'Nothing.',
    },
    {
      title: 'Hosts reached',
      items: lines(hosts, ({ host, steps }) => [code(host), ...inSteps(steps)]),
      ifEmpty: 'None.',
    },
    { title: 'Other names looked up', items: lines(lookups, ({ host, steps }) => [code(host), ...inSteps(steps)]) },
    {
      title: 'Questions answered',
      items: lines(answers, (each) => [
        ...[
          code(`${each.op} ${each.directory ?? each.path ?? each.host ?? ''}`),
          `: ${each.answer}, by `,
          code(each.by),
        ],
        ...inSteps([each]),
      ]),
    },
    {
      title: 'Previews',
      items: lines(previews, (each) => [
        `port ${each.port} at `,
        code(each.url),
        each.public ? ', public' : ', private',
      ]),
    },
    {
      title: 'Terminal recordings',
      items: lines(recordings.toReversed(), (each) => ({
        line: [words(each.command), `, ${formatSeconds(each.seconds)}`, ...inSteps([each])],
        recording: each,
      })),
    },
    {
      title: 'Artifacts',
      items: lines(report.artifacts, ({ name, version, size, sha256, step }) => [
        ...[code(name), ` version ${version}, ${formatBytes(size)}, from step ${step}, SHA-256 `, code(sha256)],
      ]),
    },
    {
      title: 'Approvals',
      items: lines(report.approvals.toReversed(), approvalItem),
      ifEmpty: 'Nobody has reviewed it.',
    },
    { title: 'Record', items: recordLines(report).map((line) => ({ line })) },
  ].filter(({ items, ifEmpty }) => items.length > 0 || ifEmpty)
}

function aboutGoal(changes: Change[]): Inline[] {
  const change = changes.find(({ path }) => path === `${AGENT_DIRECTORY}/${AGENT_FILES.goal}`)
  return change ? [{ badge: `${change.kind} in the workspace`, tone: 'doubt' }] : []
}

function inSteps(steps: StepRef[]): Inline[] {
  const numbers = abridge(steps.map(({ step, workspace }) => (workspace ? `${workspace}:${step}` : String(step))))
  return [
    `, in ${steps.length > 1 ? 'steps' : 'step'} `,
    /^[\d, ]+( and [\d,]+ more)?$/.test(numbers) ? numbers : code(numbers),
  ]
}

/** The counts by kind, where there is more than one kind. */
function tallyItems(changes: Change[]): Item[] {
  const tally = tallyOf(groupChanges(changes))
  return tally.length > 1 ? [{ line: [tally.map(({ text }) => text).join(', ')] }] : []
}

function changeItems(changes: Change[], most: number, mark: string): Item[] {
  return groupChanges(changes).flatMap((group) => {
    const { kind, place } = group
    const badge: Inline = { badge: kind, tone: TONES[place === 'ignored' ? place : kind] }
    const marks = [place === 'ignored' ? ', ignored by Git' : '', mark]
    const { kept, more } = cutRows(foldGroup(group, Math.min(most, ROWS_PER_KIND)), most)
    const items = kept.map((row): Item => {
      const { directory, members } = row
      if (!directory) return { line: [badge, ' ', code(nameOf(row)), ...marks] }
      const files = members.slice(0, most).map((change) => nameOf({ members: [change] }))
      if (members.length > most) files.push(`and ${count(members.length - most, 'more', 'more')}`)
      return { line: [badge, ' ', code(`${nameOf(row)} (${count(members.length, 'file')})`), ...marks], files }
    })
    return more > 0 ? [...items, { line: [badge, ` and ${count(more, 'more', 'more')}`, ...marks] }] : items
  })
}

/** The project's name, which is that of its directory. Undefined for a workspace without a project. */
export function projectNameOf({ project }: Report): string | undefined {
  return project?.split('/').at(-1) || undefined
}

function gitLine({ path, kind, refs, index, files }: GitChange): Inline[] {
  const moves = refs.map(
    ({ name, to }) => `${name} ${to ? `at ${to.replace(/^([\da-f]{12})[\da-f]+$/, '$1')}` : 'deleted'}`,
  )
  const what = kind === 'modified' ? abridge([...moves, ...files, ...(index ? ['index'] : [])], 10) : kind
  return [{ badge: 'git', tone: 'plain' }, ' ', code(`${path}: ${what}`)]
}

function checkItem(check: CheckEvidence): Item {
  const { name, status, command, cwd, step, workspace, exitCode, external, changed, changedTests, output } = check
  const line: Inline[] = [{ badge: status, tone: CHECK_TONES[status] }, ' ', code(name), ': ', words(command)]
  if (cwd !== '.') line.push(' in ', code(cwd))
  if (step === undefined) line.push('. It has not run here')
  else line.push(exitCode === undefined ? '' : `, exit ${exitCode}`, ...inSteps([{ step, workspace }]))
  if (changed.length > 0) line.push('. Changed since: ', code(abridge(changed)))
  if (changedTests) line.push('. It read tests that were changed in the workspace: ', code(abridge(changedTests, 10)))
  if (external) line.push('. It is external: it used the network, so files cannot vouch for it')
  return { line, block: output?.trim() ? { text: output, label: 'Output', isOpen: status === 'failed' } : undefined }
}

function verdictOf({ verdict, status }: Approval): Inline {
  return { badge: verdict, tone: status !== 'holds' ? 'plain' : verdict === 'approved' ? 'good' : 'bad' }
}

function approvalItem(approval: Approval): Item {
  const { step, by, at, comment, status, imported, verdict } = approval
  const why =
    status === 'replaced' ? 'a later verdict stands' : imported ? 'it was imported' : 'the files have changed since'
  const what = [` checkpoint ${step}, by `, code(by), ' at ', code(at)]
  return {
    line:
      status === 'holds'
        ? [verdictOf(approval), ...what]
        : [{ badge: 'void', tone: 'doubt' }, ` (${why}): ${verdict}`, ...what],
    block: comment ? { text: comment } : undefined,
  }
}

function recordLines(report: Report): Inline[][] {
  const { workspace, step, engine, at, policy, earlierPolicies, log, imported, removedAt, sources, commit } = report
  const others = sources.slice(1).map(({ name, step: last }) => `${name}:${last}`)
  const lines: (Inline[] | false | undefined | '')[] = [
    ['Workspace ', code(workspace), ` after step ${step}, on the ${engine} engine, at `, code(at)],
    commit && ['Commit ', code(commit.id)],
    commit?.lacks[0] && [
      'The checks read these, which the commit lacks or has otherwise: ',
      code(abridge(commit.lacks, 10)),
    ],
    others.length > 0 && ['With the work of ', code(abridge(others, 10))],
    removedAt && ['Removed at ', code(removedAt)],
    imported && [
      ...['Imported by ', code(imported.by), ' at ', code(imported.at), ' from an export signed by the key '],
      code(imported.key),
      ...(imported.via ? [', which had it from ', code(abridge(imported.via))] : []),
      ...['. No kernel here saw the steps before that'],
    ],
    ['Policy ', code(policy)],
    earlierPolicies.length > 0 && ['Some commands ran under other policies: ', code(abridge(earlierPolicies))],
    [`Log of ${count(log.events, 'event')}, ending in `, code(log.hash), ', signed by the key ', code(log.key)],
  ]
  return lines.filter((line) => Array.isArray(line))
}
