// Shows one step: its output, its changes, and the effects that the kernel reported.
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { plainOutput, printable } from '../../model/text.ts'
import { formatSeconds } from '../../model/units.ts'
import type { StepDetail } from '../../protocol/api.ts'
import { ActionButton } from '../actions/button.tsx'
import { undoAction } from '../actions/undo.ts'
import { json, type StepPath, text } from '../api.ts'
import { Changes } from '../changes/changes.tsx'
import { usePlacedFile } from '../changes/place.ts'
import { Consequences } from '../changes/tally.tsx'
import { TurnConsequences } from '../changes/turn.tsx'
import { Output } from '../code/output.tsx'
import { readPlace, useLoad } from '../hooks.ts'
import { useKeys } from '../keyboard.ts'
import { Await, Badge, Button, Empty, Name, Tabs, titleOf, toneOf, When } from '../parts.tsx'
import { StepGit } from '../preflight/git.tsx'
import { neighbour } from '../rows.tsx'
import { type Known, useScene } from '../scene.ts'
import { Effects, Processes } from './effects.tsx'
import { Replay } from './terminals.tsx'

interface Props {
  owner: Known
  number: number
  /** Changes whenever the step may have changed. */
  version: unknown
}

export function StepView({ owner, number, version }: Props): JSX.Element {
  const path: StepPath = `/workspaces/${owner.id}/steps/${number}`
  const [wanted, setWanted] = useState<string>()
  const step = useLoad(path, version, async () => (number > 0 ? json(`GET ${path}`) : undefined))
  if (number === 0) return <Start owner={owner} />
  return (
    <Await loaded={step}>
      {(value) => (
        <Detail
          owner={owner}
          path={path}
          version={version}
          wanted={wanted}
          setWanted={setWanted}
          step={value as StepDetail}
        />
      )}
    </Await>
  )
}

function Start({ owner: { id, name, forkedFrom, createdAt } }: { owner: Known }): JSX.Element {
  const { workspace, go } = useScene()
  return (
    <Empty
      title={
        forkedFrom ? `${name} was forked from ${forkedFrom.name} at step ${forkedFrom.step}` : `${name} starts here`
      }
    >
      <When at={createdAt} />{' '}
      {id !== workspace.id && (
        <Button onPress={() => go({ workspace: String(id), tab: 'review' })}>Review {name}</Button>
      )}
    </Empty>
  )
}

interface DetailProps extends Omit<Props, 'number'> {
  step: StepDetail
  path: StepPath
  /** The tab that the user last chose, which is kept from step to step. */
  wanted: string | undefined
  setWanted(part: string): void
}

function Detail({ owner, step, path, version, wanted, setWanted }: DetailProps): JSX.Element {
  const { workspace, go } = useScene()
  const { effects, changes, processes, startedAt, endedAt, exitCode, cutOff } = step
  const denied = useMemo(() => effects.filter(({ outcome }) => outcome === 'denied').length, [effects])
  const parts = [
    { id: 'output', title: step.prompt ? 'Prompt' : 'Output' },
    { id: 'changes', title: 'Changes', count: changes.length },
    ...(step.git.length > 0 ? [{ id: 'git', title: 'Git' }] : []),
    { id: 'effects', title: 'Effects', count: effects.length },
    { id: 'processes', title: 'Processes', count: new Set(processes.map(({ pid }) => pid)).size },
    ...(step.recording ? [{ id: 'replay', title: 'Replay' }] : []),
  ]
  const placed = usePlacedFile(`${path} ${readPlace().file}`, changes)
  const isAboutChanges = placed || (!step.recording && !step.output && changes.length > 0)
  const usual = isAboutChanges ? 'changes' : step.recording ? 'replay' : 'output'
  const part = parts.find(({ id }) => id === wanted)?.id ?? usual
  const stepBy = (by: number) => () =>
    setWanted(
      neighbour(
        parts,
        parts.findIndex(({ id }) => id === part),
        by,
      )?.id ?? part,
    )
  const isPrompt = step.kind === 'prompt'
  const canUndo =
    endedAt !== undefined && !step.undone && !step.expired && (isPrompt || changes.length + step.git.length > 0)
  const undo = {
    ...undoAction(isPrompt ? 'Undo turn' : 'Undo step', owner.id, step.step),
    details: (
      <>
        <p>
          {owner.forkedFrom && `In the fork ${owner.name}: `}
          <code>{titleOf(step)}</code>
        </p>
        {isPrompt ? (
          <TurnConsequences workspace={owner.id} prompt={step} />
        ) : (
          <Consequences changes={changes} deletes="added" />
        )}
      </>
    ),
  }
  useKeys({ '[': stepBy(-1), ']': stepBy(1) })
  return (
    <div class="step">
      <div class="summary">
        <div class="grow">
          <h1 class="command">{titleOf(step)}</h1>
          <div class="chips">
            {(exitCode !== undefined || cutOff || !endedAt) && (
              <Badge tone={toneOf(step)}>{endedAt ? (cutOff ?? `exit ${exitCode}`) : 'running'}</Badge>
            )}
            {denied > 0 && (
              <button type="button" class="badge bad" onClick={() => setWanted('effects')}>
                {denied} denied
              </button>
            )}
            {[
              step.undone && 'undone',
              step.expired && 'expired',
              step.imported && 'imported',
              step.memory && 'with memory',
              step.check && `check ${step.check}`,
              ...step.names,
            ].map((mark) => mark && <Badge key={mark}>{printable(mark)}</Badge>)}
            <span class="muted">
              Step {step.step} of {owner.name} · by {printable(step.actor)} · <When at={startedAt} />
              {endedAt && step.command && ` · ${formatSeconds((Date.parse(endedAt) - Date.parse(startedAt)) / 1000)}`}
            </span>
          </div>
          {step.answers.map(({ id, answer, by, op, path: file, host }) => (
            <p key={id} class="muted">
              {printable(by)} answered {answer} to {op} <Name of={file ?? host ?? ''} />
            </p>
          ))}
        </div>
        <div class="actions">
          {owner.id !== workspace.id && (
            <Button onPress={() => go({ workspace: String(owner.id), tab: 'review' })}>Review {owner.name}</Button>
          )}
          <ActionButton needs="mayAct" shortcut="u" isOff={!canUndo} action={undo} />
        </div>
      </div>
      <Tabs label="Parts of the step" tabs={parts} chosen={part} onChoose={setWanted} />
      {part === 'output' &&
        (step.prompt ? (
          <Output key={path} label="Prompt" text={step.prompt} />
        ) : (
          <StepOutput path={path} version={version} step={step} />
        ))}
      {part === 'git' && <StepGit workspace={owner.id} step={step.step} version={version} />}
      {part === 'changes' &&
        (changes.length > 0 ? (
          <Changes
            key={path}
            target={placed}
            workspace={owner.id}
            changes={changes}
            step={step.step}
            version={version}
          />
        ) : (
          <Empty title="It changed no files" />
        ))}
      {part === 'effects' && <Effects step={step} />}
      {part === 'processes' && <Processes step={step} />}
      {part === 'replay' && <Replay path={path} />}
    </div>
  )
}

function StepOutput({ path, version, step }: Pick<DetailProps, 'path' | 'version' | 'step'>): JSX.Element {
  const output = useLoad(path, version, async () => plainOutput(await text(`GET ${path}/output`)).trimEnd())
  return (
    <Await loaded={output}>
      {(value) =>
        value ? (
          <Output key={path} label="Output" text={value} cutBytes={step.output?.cut} follows={!step.endedAt} />
        ) : (
          <Empty title="It printed nothing" />
        )
      }
    </Await>
  )
}
