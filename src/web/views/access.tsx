// The Access tab: the hosts reached, the names looked up and the accesses denied.
import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import type { StepRef } from '../../protocol/record.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Await, Button, Name } from '../parts.tsx'
import { useScene } from '../scene.ts'

const STEPS_LISTED = 4
const MOST_LISTED = 200

export function Access(): JSX.Element {
  const { workspace, version } = useScene()
  const path = `/workspaces/${workspace.id}/report` as const
  return (
    <Await loaded={useLoad(path, version, () => json(`GET ${path}`))}>
      {({ hosts, lookups, denied, problems, log, policy }) => (
        <div class="cards">
          {problems.map((problem) => (
            <p key={problem} class="warning">
              {printable(problem)}
            </p>
          ))}
          <h2>Denied</h2>
          <Findings
            ifNone="Nothing was denied."
            rows={denied.map(({ op, subject, exe, steps }) => ({ what: subject, note: `${op}, by ${exe}`, steps }))}
          />
          <h2>Hosts reached</h2>
          <Findings
            ifNone="No host was reached."
            rows={hosts.map(({ host, steps }) => ({ what: host, note: '', steps }))}
          />
          <h2>Other names looked up</h2>
          <Findings
            ifNone="No other name was looked up."
            rows={lookups.map(({ host, steps }) => ({ what: host, note: '', steps }))}
          />
          <p class="muted small">
            Policy <Name of={policy} />. The log has {log.events.toLocaleString('en')} events, and is signed by the key{' '}
            <Name of={log.key} />.
          </p>
        </div>
      )}
    </Await>
  )
}

function Findings({
  rows,
  ifNone,
}: {
  rows: { what: string; note: string; steps: StepRef[] }[]
  ifNone: string
}): JSX.Element {
  const { workspace, go } = useScene()
  if (rows.length === 0) return <p class="muted">{ifNone}</p>
  return (
    <div class="card list">
      {rows.slice(0, MOST_LISTED).map(({ what, note, steps }) => (
        <div key={what + note} class="effect">
          <Name of={what} />
          <span class="muted grow">{printable(note)}</span>
          {steps.length > STEPS_LISTED && <span class="muted small">{steps.length - STEPS_LISTED} earlier, and</span>}
          {steps.slice(-STEPS_LISTED).map(({ step, workspace: other }) =>
            other ? (
              <span key={`${other}${step}`} class="muted small">
                {other}:{step}
              </span>
            ) : (
              <Button key={step} kind="quiet" onPress={() => go({ tab: 'step', step: `${workspace.id}:${step}` })}>
                step {step}
              </Button>
            ),
          )}
        </div>
      ))}
      {rows.length > MOST_LISTED && <div class="effect muted">and {rows.length - MOST_LISTED} more</div>}
    </div>
  )
}
