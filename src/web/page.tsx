// The entry point of the review page. It signs the user in, and picks the workspace to show.

import { type JSX, render } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { toPawlError } from '../model/errors.ts'
import { isAtLeast } from '../model/roles.ts'
import type { IdentityInfo } from '../protocol/api.ts'
import { useActions } from './actions/action.ts'
import { Confirm } from './actions/confirm.tsx'
import { watchPointer } from './actions/pointer.ts'
import { Toasts } from './actions/toasts.tsx'
import { hasToken, json } from './api.ts'
import { applyTheme, Bar } from './chrome.tsx'
import { useEventCounters } from './event-counters.ts'
import { useLoad, usePlace } from './hooks.ts'
import { useTypingGuard } from './keyboard.ts'
import { Await, Empty } from './parts.tsx'
import { returnFromProvider, SignOut } from './provider-sign-in.tsx'
import { type Known, SceneContext } from './scene.ts'
import { followLink, SignIn } from './sign-in.tsx'
import { WorkspacePage } from './workspace-page.tsx'

/** `failure` says why a sign-in through the provider has just failed. */
function Page({ failure }: { failure: string | undefined }): JSX.Element {
  const [attempt, setAttempt] = useState(0)
  const retry = (): void => setAttempt((count) => count + 1)
  const identity = useLoad(String(attempt), 0, () => json('GET /identity'))
  if (identity.error?.code === 'unauthorized')
    return <SignIn refusal={hasToken() ? identity.error.message : failure} onToken={retry} />
  return <Await loaded={identity}>{(value) => <SignedIn {...value} onRefused={retry} />}</Await>
}

/** `onRefused` is called when the token has ended, as when `pawl ui` was started anew. */
function SignedIn({ actor, role, onRefused }: IdentityInfo & { onRefused(): void }): JSX.Element {
  const mayReview = isAtLeast(role, 'reviewer')
  const [place, go] = usePlace()
  const [news, refresh] = useEventCounters(mayReview)
  useEffect(() => {
    if (news.connection === 'refused') onRefused()
  }, [news.connection])
  const actions = useActions(refresh)
  const isDroppingKeys = useTypingGuard()
  const all = useLoad('', news.any, () => json('GET /overview'))
  const questions = useLoad('', news.any, () => json('GET /questions')).value ?? []
  // Oldest first, so that a new question never pushes aside one that is being read.
  const waiting = questions
    .filter(({ state }) => state === 'waiting')
    .sort((a, b) => a.askedAt.localeCompare(b.askedAt))
  // If the URL names no workspace, stay with the first one that was shown, even if others are created later.
  const first = useRef<Known | undefined>(undefined)
  first.current = all.value?.find(({ id }) => id === first.current?.id) ?? all.value?.[0]
  const workspace = place.workspace ? all.value?.find(({ id }) => String(id) === place.workspace) : first.current
  useEffect(() => {
    document.title = `${waiting.length > 0 ? `(${waiting.length}) ` : ''}${workspace ? `${workspace.name} · ` : ''}pawl`
  })
  // Close any dialog when the workspace changes, because it was about the previous one.
  useLayoutEffect(() => actions.ask(undefined), [workspace?.id])
  const workspacePage = (known: Known[]): JSX.Element => {
    if (!workspace)
      return known.length === 0 ? (
        <Empty title="There are no workspaces">
          Make one with <code>pawl run -- COMMAND</code>. <SignOut actor={actor} />
        </Empty>
      ) : (
        <Empty title="That workspace is gone, or is not yours to see">
          <a href="#workspace=">Go to another</a> <SignOut actor={actor} />
        </Empty>
      )
    const version = `${news.all} ${news.byWorkspace[workspace.id]}`
    return (
      <SceneContext.Provider
        value={{ workspace, mayAct: isAtLeast(role, 'agent'), mayReview, version, reloads: news.all, go, actions }}
      >
        <Bar all={known} actor={actor} role={role} connection={news.connection} />
        <WorkspacePage all={known} place={place} questions={waiting} beat={news.any} />
        <Toasts />
        {actions.asking && <Confirm action={actions.asking} />}
      </SceneContext.Provider>
    )
  }
  return (
    <>
      {news.connection === 'ended' && (
        <p class="warning banner" role="alert">
          <strong>Disconnected.</strong> pawl has stopped serving this page, or cannot be reached, so what you see may
          be out of date. If <code>pawl ui</code> has ended, run it again and open its new link.
        </p>
      )}
      <Await loaded={all}>{workspacePage}</Await>
      {isDroppingKeys && (
        <p class="toast dropping" role="alert">
          What you were typing in has gone, so your keys are ignored. Press <kbd>Ctrl</kbd> <kbd>]</kbd> or click to go
          on.
        </p>
      )}
    </>
  )
}

async function start(): Promise<void> {
  applyTheme()
  const failure = await returnFromProvider().then(
    () => undefined,
    (error) => toPawlError(error).message,
  )
  // If the link's ticket was used already, the page falls back on the tab's token, or asks for one.
  await followLink(location.hash.slice(1)).catch(() => undefined)
  watchPointer()
  render(<Page failure={failure} />, document.body)
}

void start()
