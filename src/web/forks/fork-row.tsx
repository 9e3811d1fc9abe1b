// One fork's row: how its command ended, its checks, the size of its change and its time.
import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import { count, formatSeconds } from '../../model/units.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import { type Attempt, CHECK_TONES, type Outline } from '../../protocol/record.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Badge, titleOf, toneOf } from '../parts.tsx'
import type { Known } from '../scene.ts'

export function ForkRow({ fork, version }: { fork: Known; version: string }): JSX.Element {
  const { value, error } = useLoad(String(fork.id), version, () => json(`GET /workspaces/${fork.id}/attempt`))
  const { run, size, merged, checks = [] } = value ?? {}
  const work = run ? titleOf(run) : value && 'no command has run'
  return (
    <div class="fork-row">
      <span class="fork-name">
        <strong>{fork.name}</strong>
        {merged && <Badge tone="live">merged</Badge>}
      </span>
      <span class="fork-marks">
        {run && <Badge tone={toneOf(run)}>{run.endedAt ? (run.cutOff ?? `exit ${run.exitCode}`) : 'running'}</Badge>}
        <CheckBadges checks={checks} />
      </span>
      <span class="fork-work muted" title={work}>
        from {fork.forkedFrom?.name}
        {work && ` · ${work}`}
        {error && ` · ${printable(error.message)}`}
      </span>
      <span class="fork-size small">{size && <Size {...size} />}</span>
      <span class="fork-time small muted">{run && formatSeconds(secondsOf(run))}</span>
    </div>
  )
}

/** Names a single check. Several are counted by status, because a row has no room for their names. */
function CheckBadges({ checks }: { checks: CheckInfo[] }): JSX.Element {
  // A result that the fork inherited says nothing about its work once it has changed the check's inputs.
  const ran = checks.filter(({ step, workspace, changed }) => step !== undefined && !(workspace && changed.length > 0))
  return (
    <>
      {(['failed', 'stale', 'fresh'] as const).map((status) => {
        const [first, ...more] = ran.filter((check) => check.status === status)
        return (
          first && (
            <Badge key={status} tone={CHECK_TONES[status]}>
              {more.length > 0 ? count(more.length + 1, 'check') : printable(first.name)} {status}
            </Badge>
          )
        )
      })}
      {ran.some(({ changedTests }) => changedTests) && <Badge tone="doubt">changed tests</Badge>}
    </>
  )
}

function Size({ files, insertions, deletions }: NonNullable<Attempt['size']>): JSX.Element {
  if (files === 0) return <span class="muted">no changes</span>
  return (
    <>
      {count(files, 'file')} <span class="lines-added">+{insertions}</span>{' '}
      <span class="lines-deleted">-{deletions}</span>
    </>
  )
}

function secondsOf({ startedAt, endedAt }: Outline): number {
  return Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000
}
