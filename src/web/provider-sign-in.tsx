// Signs a person in through the server's identity provider, and out again.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { toPawlError } from '../model/errors.ts'
import { json, keepToken } from './api.ts'
import { Button } from './parts.tsx'

const ATTEMPT = 'pawl sign-in'
const TOKEN_ID = 'pawl sign-in token'
/** The provider must ask again. Otherwise it would sign the same person in at once, whoever is at the browser. */
const MUST_ASK = 'pawl sign-in asks'

export async function goToProvider(): Promise<void> {
  const redirectUri = location.origin + location.pathname
  const { url, attempt } = await json('POST /sign-in', { redirectUri, force: localStorage.getItem(MUST_ASK) !== null })
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ attempt, place: location.hash }))
  location.assign(url)
}

/** Finishes the sign-in, if the provider has just sent the browser back. The code leaves the address bar at once. */
export async function returnFromProvider(): Promise<void> {
  const query = location.search
  if (!new URLSearchParams(query).has('state')) return
  const { attempt = '', place = '' } = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? '{}') as Record<string, string>
  // An earlier token has ended, or is somebody else's.
  if (attempt) sessionStorage.clear()
  history.replaceState(null, '', location.pathname + place)
  // Somebody who is refused must be able to try another account.
  localStorage.setItem(MUST_ASK, '')
  const { id, token } = await json('POST /sign-in/finish', { attempt, query })
  localStorage.removeItem(MUST_ASK)
  keepToken(token)
  sessionStorage.setItem(TOKEN_ID, String(id))
}

/** A button that revokes the person's token. A token that was pasted in is not theirs to revoke, so it gets none. */
export function SignOut({ actor }: { actor: string }): JSX.Element | null {
  const [failure, setFailure] = useState<string>()
  const id = sessionStorage.getItem(TOKEN_ID)
  if (!actor.endsWith(`#${id}`)) return null
  const signOut = async (): Promise<void> => {
    localStorage.setItem(MUST_ASK, '')
    try {
      await json(`DELETE /tokens/${Number(id)}`)
    } catch (error) {
      const { code, message } = toPawlError(error)
      if (code !== 'unauthorized') return setFailure(`still signed in: ${message}`)
    }
    sessionStorage.clear()
    location.replace(location.pathname)
  }
  return (
    <>
      {failure && <span role="alert">{failure}</span>}
      <Button kind="quiet" onPress={signOut}>
        Sign out
      </Button>
    </>
  )
}
