// What the dialog of an apply says about the things in its way.
import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { GitReview, Preflight } from '../../protocol/preflight.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Name } from '../parts.tsx'
import { blockingConflicts } from './forecast.ts'
import { summaryOf } from './git.tsx'
import { Words } from './group.tsx'

interface Props {
  workspace: number
  /** What the page already knows. It is shown until a new preflight arrives, since the host may have changed. */
  known: Preflight | undefined
  git: GitReview[]
}

export function ApplyAllWarnings({ workspace, known, git }: Props): JSX.Element {
  const { value: preflight = known, error } = useLoad('', 0, () => json(`GET /workspaces/${workspace}/preflight`))
  const { heldBack = [], notices = [] } = preflight ?? {}
  const refusal = preflight && whyRefused({ ...preflight, conflicts: blockingConflicts(preflight) })
  return (
    <>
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
