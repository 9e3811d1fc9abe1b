// What the dialog of an apply says about its effects, and about the things in its way.
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { Preflight } from '../../protocol/preflight.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import { json } from '../api.ts'
import { Consequences } from '../changes/tally.tsx'
import { useLoad } from '../hooks.ts'
import { Name } from '../parts.tsx'
import { blockingConflicts, changesToApply, type Forecast } from './forecast.ts'
import { summaryOf } from './git.tsx'
import { Words } from './group.tsx'

interface Props {
  workspace: number
  standing: ReviewSummary
  /** What the page already knows. It may be missing or out of date, so it is shown only until new answers arrive. */
  known: Forecast
  /** The workspace wins every conflict, so none is a reason to refuse. */
  isForced?: boolean
}

/** What an apply of the whole project changes and deletes, what it does in Git, and what is in its way. */
export function ApplyAllDetails({ workspace, standing, known, isForced }: Props): JSX.Element {
  const base = `/workspaces/${workspace}` as const
  const { value: git = known.git.value ?? [] } = useLoad('', 0, async () =>
    standing.git.length > 0 ? json(`GET ${base}/git`, {}) : [],
  )
  const { value: preflight = known.preflight.value, error } = useLoad('', 0, () => json(`GET ${base}/preflight`))
  const { heldBack = [], notices = [] } = preflight ?? {}
  const changes = useMemo(() => changesToApply(standing, preflight), [standing, preflight])
  const refusal = preflight && !isForced && whyRefused({ ...preflight, conflicts: blockingConflicts(preflight) })
  return (
    <>
      <Consequences changes={changes} deletes="deleted" from="your project" />
      {git.map((repository) => (
        <p key={repository.path}>
          In <Name of={repository.path} />: {summaryOf(repository)}.
        </p>
      ))}
      {!preflight && !error && <p class="muted">Looking for conflicts…</p>}
      {refusal && <Refusal why={refusal} />}
      {heldBack.length > 0 && (
        <p class="warning">
          It holds back {count(heldBack.length, 'change')}: <Name of={abridge(heldBack.map(({ path }) => path))} />
        </p>
      )}
      {notices.map(({ message }) => (
        <p key={message} class="muted">
          Expected: <Words of={message} />.
        </p>
      ))}
    </>
  )
}

/** The warnings for an apply of some paths. `preflight` has only what is about those paths. */
export function PathWarnings({ preflight }: { preflight: Preflight }): JSX.Element {
  const refusal = whyRefused(preflight)
  return (
    <>
      {refusal && <Refusal why={refusal} />}
      {preflight.heldBack.slice(0, 5).map(({ path, reason }) => (
        <p key={path} class="warning">
          Apply all holds back <Name of={path} />: <Words of={reason} />.
        </p>
      ))}
      {preflight.heldBack.length > 5 && <p class="warning">It holds back {preflight.heldBack.length - 5} more.</p>}
    </>
  )
}

function Refusal({ why }: { why: string }): JSX.Element {
  return (
    <p class="warning refusal" role="alert">
      This will be refused: <Words of={why} />
    </p>
  )
}

function whyRefused({ rejection, conflicts, rebase, refusal }: Preflight): string | undefined {
  if (rejection) return `${printable(rejection.by)} rejected this work. Approve it first.`
  if (conflicts.length > 0) {
    const paths = abridge(conflicts.map(({ path }) => path))
    return `${paths} ${conflicts.length === 1 ? 'has a conflict' : 'have conflicts'} to resolve first.`
  }
  if (rebase) return `the workspace's commits on ${rebase.branch} conflict with yours.`
  return refusal?.message.replace(/^cannot apply: /, '')
}
