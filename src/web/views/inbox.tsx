// The Inbox tab: questions and quarantined memory that wait for a person.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Answer } from '../../model/rules.ts'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { Question } from '../../protocol/api.ts'
import type { MemoryInfo } from '../../protocol/handoff.ts'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Await, Badge, Button, Empty, Name, When } from '../parts.tsx'
import { useScene } from '../scene.ts'

/** The message after each answer. `satisfies` makes the compiler require one for every answer that the daemon takes. */
const ANSWERED = {
  once: 'Allowed once',
  always: 'Allowed from now on',
  deny: 'Denied',
  never: 'Denied from now on',
} satisfies Record<Answer | 'never', string>

export function Inbox({ missed, notes }: { missed: Question[]; notes: MemoryInfo[] }): JSX.Element {
  if (missed.length + notes.length === 0)
    return (
      <Empty title="Nothing waits for you">
        Questions that nobody answered come here, and so does memory of doubtful origin.
      </Empty>
    )
  return (
    <div class="cards">
      {notes.length > 0 && <h2>Memory in quarantine</h2>}
      {notes.map((note) => (
        <Note key={note.path} note={note} />
      ))}
      {missed.length > 0 && <h2>Missed questions</h2>}
      {missed.map((question) => (
        <QuestionCard key={question.id} question={question} />
      ))}
    </div>
  )
}

export function QuestionCard({ question }: { question: Question }): JSX.Element {
  const { id, state, exe, op, path, paths = [], host, name, directory, workspace, project, step, askedAt } = question
  // Show the project's whole path, because two checkouts often end in the same name.
  const place = `${workspace} ${project ? `of ${printable(project)}` : '(no project)'}`
  const verb = op === 'sign' ? 'sign with' : op === 'connect' || op === 'push' ? `${op} to` : op
  const program = exe.split('/').at(-1) ?? ''
  const subjects = paths.length > 0 ? paths : [path ?? host ?? '']
  const answer = (label: string, given: keyof typeof ANSWERED, forDirectory = false): Action => {
    const subject = forDirectory ? directory : abridge(subjects)
    return {
      label,
      title: `${label}: ${verb} ${subject}`,
      seen: String(id),
      details: (
        <p>
          <Name of={exe} /> asked in {place}.
        </p>
      ),
      async run() {
        await json(`POST /questions/${id}/answer`, { answer: given, directory: forDirectory })
        return { text: `${ANSWERED[given]}: ${subject}, for ${place}` }
      },
    }
  }
  return (
    <article class={`card question ${state}`} aria-label={`Question ${id}`}>
      <div class="grow">
        <p>
          <strong title={printable(exe)}>{printable(program)}</strong> {state === 'waiting' ? 'wants' : 'wanted'} to{' '}
          {verb}{' '}
          {subjects.map((each) => (
            <Name key={each} of={each} />
          ))}
          {name && (
            <>
              {' '}
              for <Name of={name} />
            </>
          )}
        </p>
        <p class="muted small">
          {place}
          {step > 0 && `, step ${step}`} · <When at={askedAt} />
        </p>
      </div>
      <div class="actions">
        <ActionButton needs="mayReview" kind="danger" action={answer('Deny', 'deny')} />
        <ActionButton needs="mayReview" kind="danger" action={answer('Never allow', 'never')} />
        {directory && <ActionButton needs="mayReview" action={answer('Always allow its directory', 'always', true)} />}
        <ActionButton needs="mayReview" action={answer('Always allow', 'always')} />
        <ActionButton
          needs="mayReview"
          kind="primary"
          action={answer(state === 'waiting' ? 'Allow once' : 'Allow next time', 'once')}
        />
      </div>
    </article>
  )
}

function Note({ note }: { note: MemoryInfo }): JSX.Element {
  const { path, status, reason = '' } = note
  const { workspace } = useScene()
  const [isOpen, setOpen] = useState(false)
  const base = `/workspaces/${workspace.id}` as const
  const content = useLoad(`${base} ${path} ${isOpen}`, note.id, async () =>
    isOpen ? (await json(`GET ${base}/memory`, { whole: path })).find((each) => each.path === path) : note,
  )
  const seen = (content.value ?? note).id
  const review = (label: string, verdict: 'accept' | 'reject'): Action => ({
    label,
    title: `${label} ${path}`,
    seen,
    workspace: workspace.id,
    async run() {
      await json(`POST ${base}/memory/review`, { verdict, paths: [path], seen: [seen] })
      return { text: `${label}ed ${path}` }
    },
  })
  const isRead = isOpen && content.value?.text !== undefined
  return (
    <article class="card" aria-label={printable(path)}>
      <header>
        <Badge tone="doubt">{status}</Badge>
        <span class="grow">
          <Name of={path} /> <span class="muted">{printable(reason)}</span>
        </span>
        {!isOpen && <Button onPress={() => setOpen(true)}>Read it all</Button>}
        <ActionButton needs="mayReview" kind="danger" action={review('Reject', 'reject')} />
        <ActionButton needs="mayReview" kind="primary" isOff={!isRead} action={review('Accept', 'accept')} />
      </header>
      <Await loaded={content}>
        {(value) => value && <pre>{printable((value.text ?? value.summary).trimEnd(), '\n\t')}</pre>}
      </Await>
    </article>
  )
}
