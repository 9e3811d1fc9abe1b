// What stands in the way of an apply: a rejection, conflicts and held-back changes, each with a way to deal with it.
import type { JSX } from 'preact'
import { useContext } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { Preflight } from '../../protocol/preflight.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import { ActionButton } from '../actions/button.tsx'
import { Name } from '../parts.tsx'
import { useScene } from '../scene.ts'
import { applyHeldAction, forceAction, startRebaseAction } from './actions.tsx'
import { ForecastContext } from './forecast.ts'
import { Group, Some, Words } from './group.tsx'
import { resolveAction } from './resolve.tsx'

interface Props {
  preflight: Preflight
  standing: ReviewSummary
}

export function Obstacles(props: Props): JSX.Element {
  const { rejection, refusal, rebase, conflicts, heldBack } = props.preflight
  return (
    <>
      {rejection && (
        <p class="finding bad">
          <strong>
            {printable(rejection.by)} rejected this work{rejection.inherited && ' in the workspace that it came from'}
          </strong>
          {rejection.comment && `: “${printable(rejection.comment)}”`}. It cannot be applied until it is changed or
          approved.
        </p>
      )}
      {refusal && (
        <p class="finding bad">
          <strong>
            <Words of={refusal.message.replace(/^cannot/, 'Cannot')} />
          </strong>
          {refusal.hint && (
            <span class="muted hint">
              <Words of={refusal.hint} />
            </span>
          )}
        </p>
      )}
      {rebase && <Rebase {...props} rebase={rebase} />}
      {conflicts.length > 0 && <Conflicts {...props} />}
      {heldBack.length > 0 && <HeldBack {...props} />}
    </>
  )
}

function Rebase({ rebase, preflight, standing }: Props & { rebase: NonNullable<Preflight['rebase']> }): JSX.Element {
  const { workspace } = useScene()
  const forecast = useContext(ForecastContext)
  return (
    <div class="finding bad item">
      <p class="grow">
        <strong>
          The workspace's commits on <Name of={rebase.branch} /> conflict with yours
        </strong>{' '}
        in <Name of={abridge(rebase.paths)} />.
      </p>
      <div class="actions">
        <ActionButton
          needs="mayReview"
          alwaysAsks
          action={startRebaseAction(workspace, standing.state, rebase.branch)}
        />
        <ActionButton
          needs="mayReview"
          alwaysAsks
          isOff={Boolean(preflight.rejection)}
          action={forceAction(workspace, standing, forecast, rebase.paths)}
        />
      </div>
    </div>
  )
}

function Conflicts({ preflight: { conflicts }, standing: { state } }: Props): JSX.Element {
  const { workspace } = useScene()
  return (
    <Group tone="bad" title={<strong>{count(conflicts.length, 'conflict')} with your files</strong>}>
      <Some items={conflicts}>
        {({ path, kind }, at) => (
          <li key={path} class="item">
            <p class="grow">
              <Name of={path} />{' '}
              <span class="muted">{kind === 'host' ? 'you changed it too' : 'it has conflict markers'}</span>
            </p>
            <ActionButton
              needs="mayReview"
              shortcut={at === 0 ? 'R' : undefined}
              alwaysAsks
              action={resolveAction(workspace, path, state)}
            />
          </li>
        )}
      </Some>
    </Group>
  )
}

function HeldBack({ preflight: { heldBack, conflicts, rejection }, standing: { state } }: Props): JSX.Element {
  const { workspace } = useScene()
  const title = (
    <>
      <strong>{count(heldBack.length, 'change')} held back</strong> from Apply all
    </>
  )
  return (
    <Group tone="doubt" title={title}>
      <Some items={heldBack}>
        {(held) => (
          <li key={held.path} class="item">
            <p class="grow">
              <Name of={held.path} />{' '}
              <span class="muted">
                <Words of={held.reason} />
              </span>
            </p>
            {!held.closed && (
              <ActionButton
                needs="mayReview"
                alwaysAsks
                isOff={Boolean(rejection) || conflicts.some(({ path }) => path === held.path)}
                action={applyHeldAction(workspace, held, state)}
              />
            )}
          </li>
        )}
      </Some>
    </Group>
  )
}
