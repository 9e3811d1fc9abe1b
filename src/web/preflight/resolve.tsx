// The dialog that resolves one conflict: by a choice for each clash, or by taking one side whole.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { PawlError } from '../../model/errors.ts'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { ClashInfo, ConflictInfo, Resolution } from '../../protocol/preflight.ts'
import type { Action } from '../actions/action.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Await, Name } from '../parts.tsx'
import type { Known } from '../scene.ts'

type Side = 'workspace' | 'host'

export function resolveAction({ id }: Known, path: string, state: string): Action {
  return {
    label: 'Resolve',
    title: `Resolve ${path}`,
    seen: state,
    workspace: id,
    details: <Conflict workspace={id} path={path} />,
    async run(fields) {
      const version = fields?.get('version')?.toString()
      if (!fields || !version) throw new PawlError('refused', 'the conflict was not shown, so nothing was chosen')
      const { step, notices } = await json(`POST /workspaces/${id}/conflict/resolve`, {
        path,
        version,
        resolution: resolutionIn(fields),
      })
      return {
        text: `Resolved ${path}`,
        hint: notices.map(({ message }) => message).join('\n'),
        undo: step && { workspace: id, step: step.step },
      }
    },
  }
}

function resolutionIn(fields: FormData): Resolution {
  if (fields.has('side')) return fields.get('side') as Side
  const choices: Exclude<Resolution, Side> = []
  for (let at = 0; fields.has(`clash ${at}`); at++) {
    const choice = fields.get(`clash ${at}`) as Side | 'both' | 'text'
    choices.push(choice === 'text' ? { text: JSON.parse(String(fields.get(`text ${at}`))) } : choice)
  }
  return choices
}

function Conflict({ workspace, path }: { workspace: number; path: string }): JSX.Element {
  const conflict = useLoad(path, 0, () => json(`GET /workspaces/${workspace}/conflict`, { path }))
  const form = useRef<HTMLDivElement>(null)
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>('[type=radio]')?.focus(), [conflict.value])
  return (
    <div ref={form} class="conflict wide">
      <p class="muted">The result goes into the workspace. Your files change only when you apply it.</p>
      <Await loaded={conflict}>
        {(value) => (
          <>
            <input type="hidden" name="version" value={value.version} />
            {value.clashes.length === 0 && <WholeSides conflict={value} />}
            {value.clashes.map((clash, at) => (
              <Clash key={at} clash={clash} at={at} of={value.clashes.length} />
            ))}
          </>
        )}
      </Await>
    </div>
  )
}

function WholeSides({ conflict }: { conflict: ConflictInfo }): JSX.Element {
  const { base, related } = conflict
  const what = (side: Side): string => {
    const now = conflict[side]
    if (now === 'absent') return base === 'absent' ? 'Nothing is at this path.' : 'It was deleted or moved.'
    const noun = now === 'other' ? 'special file' : now
    return now === base
      ? `The ${noun} was changed.`
      : base === 'absent'
        ? `A ${noun} was added.`
        : `It is now a ${noun}.`
  }
  return (
    <fieldset>
      <legend>It cannot be merged by line, so take one side whole.</legend>
      {related.length > 0 && (
        <p>
          The choice also covers <Name of={abridge(related)} />.
        </p>
      )}
      <div class="sides">
        <Choice name="side" value="host" label="Yours">
          <p>{what('host')}</p>
        </Choice>
        <Choice name="side" value="workspace" label="The workspace's">
          <p>{what('workspace')}</p>
        </Choice>
      </div>
    </fieldset>
  )
}

function Clash({ clash, at, of }: { clash: ClashInfo; at: number; of: number }): JSX.Element {
  const { line, before, after, base, workspace, host } = clash
  const name = `clash ${at}`
  const [isWriting, setWriting] = useState(false)
  const both = host === '' || host.endsWith('\n') ? host + workspace : `${host}\n${workspace}`
  const [text, setText] = useState(both)
  const showsEnds = workspace.includes('\r\n') !== host.includes('\r\n') && workspace !== '' && host !== ''
  const choose = ({ target }: Event): void => {
    if (target instanceof HTMLInputElement) setWriting(target.value === 'text')
  }
  return (
    <fieldset onChange={choose}>
      <legend>
        Line {line}{' '}
        {of > 1 && (
          <span class="muted">
            ({at + 1} of {of})
          </span>
        )}
      </legend>
      {before && <Lines text={before} isContext />}
      <div class="sides">
        <Choice name={name} value="host" label="Yours">
          <Lines text={host} showsEnds={showsEnds} />
        </Choice>
        <Choice name={name} value="workspace" label="The workspace's">
          <Lines text={workspace} showsEnds={showsEnds} />
        </Choice>
        <Choice name={name} value="both" label="Both, yours first" />
        <Choice name={name} value="text" label="Write it myself" />
      </div>
      {/* It is only hidden, so that a look at another choice does not lose what was typed. */}
      <textarea
        aria-label={`The text for line ${line}`}
        hidden={!isWriting}
        spellcheck={false}
        rows={Math.min(12, both.split('\n').length)}
        defaultValue={both}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {/* A byte that is not UTF-8 is a lone surrogate here, which a form would replace and JSON keeps. */}
      <input type="hidden" name={`text ${at}`} value={JSON.stringify(text)} />
      {after && <Lines text={after} isContext />}
      {base && (
        <details>
          <summary>Before either change</summary>
          <Lines text={base} />
        </details>
      )}
    </fieldset>
  )
}

function Choice(props: { name: string; value: string; label: string; children?: ComponentChildren }): JSX.Element {
  const { name, value, label, children } = props
  return (
    <label class="choice">
      <span>
        <input type="radio" name={name} value={value} required /> {label}
      </span>
      {children}
    </label>
  )
}

interface LinesProps {
  text: string
  isContext?: boolean
  /** Shows each carriage return, for sides whose line ends differ. */
  showsEnds?: boolean
}

function Lines({ text, isContext, showsEnds }: LinesProps): JSX.Element {
  if (text === '') return <p class="muted">No lines</p>
  const shown = printable(showsEnds ? text : text.replaceAll('\r\n', '\n'), '\t\n').replace(
    /[\udc80-\udcff]/gu,
    (byte) => `\\x${(byte.charCodeAt(0) & 0xff).toString(16)}`,
  )
  return <pre class={isContext ? 'muted' : undefined}>{shown}</pre>
}
