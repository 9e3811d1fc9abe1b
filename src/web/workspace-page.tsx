// The main view of one workspace: its history on the left, and the chosen tab on the right. On a narrow screen,
// the history is one of the tabs.

import type { JSX } from 'preact'
import { useMemo, useRef } from 'preact/hooks'
import type { Question } from '../protocol/api.ts'
import { CHECK_TONES } from '../protocol/record.ts'
import { json } from './api.ts'
import { Forks } from './forks/forks.tsx'
import { Graph } from './graph/graph.tsx'
import { familyOf } from './graph/layout.ts'
import { Outlines } from './graph/outlines.ts'
import { type Place, useIsNarrow, useLoad, usePulse } from './hooks.ts'
import { useKeys } from './keyboard.ts'
import { Await, Empty, Tabs } from './parts.tsx'
import { Review } from './review/review.tsx'
import { type Known, useScene } from './scene.ts'
import { Access } from './views/access.tsx'
import { Checks } from './views/checks.tsx'
import { Inbox, QuestionCard } from './views/inbox.tsx'
import { Previews } from './views/previews.tsx'
import { StepView } from './views/step.tsx'
import { isLive, Terminals } from './views/terminals.tsx'

/** How often to poll while a step runs. The daemon captures a running step's writes only when a client asks. */
const WHILE_BUSY_MS = 2000

interface Props {
  all: Known[]
  place: Place
  /** The waiting questions of every workspace. */
  questions: Question[]
  /** A counter that changes with every event, in any workspace. */
  beat: number
}

export function WorkspacePage({ all, place, questions, beat }: Props): JSX.Element {
  const { workspace, version, go } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const family = useMemo(() => familyOf(workspace, all), [workspace, all])
  const wholeFamily = useMemo(() => familyOf(workspace, all, all.length), [workspace, all])
  const forkCount = wholeFamily.filter(({ forkedFrom }) => forkedFrom).length
  const [outlines, wasBusy] = [useMemo(() => new Outlines(), []), useRef(false)]
  const pulse = usePulse(wasBusy.current, WHILE_BUSY_MS)
  const history = useLoad(base, `${beat} ${pulse} ${family.map(({ id }) => id)}`, () =>
    Promise.all(family.map((each) => outlines.update(each))),
  )
  const branches = useMemo(
    () => history.value ?? [],
    [history.value?.map(({ info, seq }) => `${info.id} ${seq}`).join()],
  )
  const own = history.value?.find(({ info }) => info.id === workspace.id)
  wasBusy.current = branches.some(({ isBusy }) => isBusy)

  const seen = `${version} ${own?.state}`
  const standing = useLoad(base, seen, () => json(`GET ${base}/standing`))
  const memory = useLoad(base, seen, () => json(`GET ${base}/memory`))
  const asked = useLoad(base, `${seen} ${own?.seq} ${questions.length}`, () =>
    json('GET /questions', { project: workspace.project, workspace: workspace.name }),
  )
  const notes = memory.value?.filter(({ status }) => status === 'withheld' || status === 'unreviewed') ?? []
  const missed = asked.value?.filter(({ state }) => state === 'missed') ?? []
  const { checks = [], changes = [], outside = [] } = standing.value ?? {}
  const worst = (['failed', 'stale', 'fresh'] as const).find((status) =>
    checks.some((check) => check.status === status),
  )

  const [ownerId, number = 0] = (place.step ?? '').split(':').map(Number)
  const owner = all.find(({ id }) => id === ownerId)
  const step = branches.find(({ info }) => info.id === ownerId)?.steps.find((each) => each.step === number)
  const tabs = [
    {
      id: 'review',
      title: 'Review',
      count:
        useMemo(() => changes.filter(({ applied, ignoredRoot }) => !applied && !ignoredRoot).length, [changes]) +
        outside.length,
    },
    {
      id: 'checks',
      title: 'Checks',
      count: checks.filter(({ status }) => status === worst).length,
      tone: worst && CHECK_TONES[worst],
    },
    { id: 'inbox', title: 'Inbox', count: notes.length + missed.length, tone: 'doubt' as const },
    { id: 'terminals', title: 'Terminals', count: own?.steps.filter(isLive).length, tone: 'live' as const },
    { id: 'previews', title: 'Previews' },
    { id: 'access', title: 'Access' },
    ...(forkCount > 0 ? [{ id: 'forks', title: 'Forks', count: forkCount }] : []),
    ...(owner ? [{ id: 'step', title: number > 0 ? `Step ${number}` : 'Start' }] : []),
  ]
  const isNarrow = useIsNarrow()
  const shownTabs = isNarrow ? [{ id: 'history', title: 'History' }, ...tabs] : tabs
  const tab = shownTabs.find(({ id }) => id === place.tab)?.id ?? 'review'
  useKeys(Object.fromEntries(tabs.map(({ id }, at) => [at + 1, () => go({ tab: id })])))
  useKeys({ 0: isNarrow && (() => go({ tab: 'history' })) })
  const graph =
    history.error && !history.value ? (
      <Empty title={history.error.message} />
    ) : (
      <Graph branches={branches} chosen={place.step} />
    )
  const views: Record<string, () => JSX.Element | undefined> = {
    review: () => <Await loaded={standing}>{(value) => <Review key={base} standing={value} />}</Await>,
    checks: () => <Await loaded={standing}>{() => <Checks checks={checks} family={family} />}</Await>,
    inbox: () => <Await loaded={memory}>{() => <Inbox missed={missed} notes={notes} />}</Await>,
    // Keep the terminal even if a reload fails, as when a fork is removed during it, because someone may be typing.
    terminals: () => (
      <Await loaded={own ? { value: branches } : history}>
        {() => <Terminals key={base} steps={own?.steps ?? []} />}
      </Await>
    ),
    previews: () => <Previews key={base} />,
    access: () => <Access />,
    forks: () => <Forks key={base} family={wholeFamily} version={`${beat} ${pulse}`} />,
    step: () =>
      owner && (
        <StepView owner={owner} number={number} version={`${step?.endedAt ?? pulse} ${step?.undone} ${step?.names}`} />
      ),
  }
  return (
    <div class="panes">
      {!isNarrow && graph}
      <main>
        <div class="questions" aria-live="assertive">
          {questions.map((question) => (
            <QuestionCard key={question.id} question={question} />
          ))}
        </div>
        <Tabs label="Views" tabs={shownTabs} chosen={tab} onChoose={(id) => go({ tab: id })} />
        {isNarrow && (
          // The history stays mounted behind the other tabs, so that its keys work and its filter is kept.
          <div class="panel" role="tabpanel" hidden={tab !== 'history'}>
            {graph}
          </div>
        )}
        {tab !== 'history' && (
          <div key={tab} class="panel" role="tabpanel">
            {views[tab]?.()}
          </div>
        )}
      </main>
    </div>
  )
}
