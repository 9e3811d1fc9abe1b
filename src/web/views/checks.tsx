import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import { CHECK_TONES } from '../../protocol/record.ts'
import { Badge, Button, commandLine, Empty, Name } from '../parts.tsx'
import { type Known, useScene } from '../scene.ts'

export function Checks({ checks, family }: { checks: CheckInfo[]; family: Known[] }): JSX.Element {
  const { workspace, go } = useScene()
  if (checks.length === 0)
    return (
      <Empty title="No checks yet">
        Run one with <code>pawl check NAME -- COMMAND</code>. It stays fresh until a file that it read changes.
      </Empty>
    )
  return (
    <div class="cards">
      {checks.map((check) => {
        const { name, status, command, step, external, changedTests } = check
        const owner = check.workspace ? family.find((each) => each.name === check.workspace) : workspace
        return (
          <article key={name} class="card">
            <header>
              <Badge tone={CHECK_TONES[status]}>{status}</Badge>
              <h3>{printable(name)}</h3>
              <code class="muted grow">{commandLine(command)}</code>
              {step !== undefined && owner && (
                <Button onPress={() => go({ tab: 'step', step: `${owner.id}:${step}` })}>Step {step}</Button>
              )}
            </header>
            <p>
              <Reason check={check} />
              {external && ' It used the network, so files cannot vouch for it.'}
            </p>
            {changedTests && (
              <p>
                It read tests that were changed in the workspace: <Name of={abridge(changedTests, 12)} />
              </p>
            )}
          </article>
        )
      })}
    </div>
  )
}

function Reason({ check: { status, step, changed } }: { check: CheckInfo }): JSX.Element {
  if (step === undefined) return <>It has not run here.</>
  if (changed.length > 0)
    return (
      <>
        Changed since it {status === 'failed' ? 'failed' : 'passed'}: <Name of={abridge(changed, 12)} />
      </>
    )
  return <>It {status === 'failed' ? 'failed' : 'passed'} on the very files that are there now.</>
}
