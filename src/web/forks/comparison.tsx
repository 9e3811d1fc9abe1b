// The diff between a fork and its own start or any other workspace of its family, with the button that merges it.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Change } from '../../protocol/api.ts'
import { siblingsOf } from '../../protocol/forks.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { Changes } from '../changes/changes.tsx'
import { useLoad } from '../hooks.ts'
import { followFocus } from '../keyboard.ts'
import { Await, Button, Empty } from '../parts.tsx'
import { type Known, useScene } from '../scene.ts'
import { mergeAction } from './merge.tsx'

interface Props {
  fork: Known
  family: Known[]
  version: string
}

export function Comparison({ fork, family, version }: Props): JSX.Element {
  const { go } = useScene()
  const [otherId, setOtherId] = useState('')
  const others = family.filter(({ id }) => id !== fork.id)
  const other = others.find(({ id }) => String(id) === otherId)
  const parent = others.find(({ id }) => id === fork.forkedFrom?.id)
  const from = other ? `${other.name}:` : `${fork.name}:0`
  // The state is read before the changes. If the fork changes in between, a merge is refused, so nothing goes unseen.
  const loaded = useLoad(`${fork.id} ${from}`, version, async () => ({
    attempt: await json(`GET /workspaces/${fork.id}/attempt`),
    changes: (await json(`POST /workspaces/${fork.id}/diff`, { from, format: 'changes', brief: true })) as Change[],
  }))
  const attempt = loaded.value?.attempt
  const losers = siblingsOf(fork, family)
  const next = attempt?.merged && parent ? parent : fork
  return (
    <section class="comparison" aria-label="Comparison">
      <header>
        <label class="grow">
          <strong>{fork.name}</strong> <span class="muted">against</span>
          <select
            aria-label={`Compare ${fork.name} against`}
            value={other?.id ?? ''}
            onChange={(event) => setOtherId(event.currentTarget.value)}
            onKeyDown={leaveAtEscape}
          >
            <option value="">its start</option>
            {others.map(({ id, name }) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <Button onPress={() => go({ workspace: String(next.id), tab: 'review' })}>Review {next.name}</Button>
        {parent && attempt && (
          <ActionButton
            needs="mayAct"
            kind="primary"
            shortcut="m"
            alwaysAsks
            isOff={attempt.merged}
            action={mergeAction(parent, attempt, losers)}
          />
        )}
      </header>
      <Await loaded={loaded}>
        {({ changes }) =>
          changes.length > 0 ? (
            <Changes key={`${fork.id} ${from}`} workspace={fork.id} from={from} changes={changes} version={changes} />
          ) : (
            <Empty title={other ? `${fork.name} and ${other.name} do not differ` : `${fork.name} has changed nothing`}>
              Ignored files and pawl's handoff notes are not compared.
            </Empty>
          )
        }
      </Await>
    </section>
  )
}

/** Shortcuts do not work in a field, so Escape leaves it. */
function leaveAtEscape(event: KeyboardEvent): void {
  if (event.key !== 'Escape') return
  ;(event.target as HTMLElement).blur()
  followFocus()
}
