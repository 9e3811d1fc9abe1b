// Signs the user in, with the link that opened the page, through the provider, or with what they paste into the form.
import type { JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { PawlError, toPawlError } from '../model/errors.ts'
import { json, keepToken } from './api.ts'
import { Logo } from './chrome.tsx'
import { useLoad } from './hooks.ts'
import { followFocus } from './keyboard.ts'
import { goToProvider } from './provider-sign-in.tsx'

/**
 * Keeps the token that a link's fragment holds, or exchanges its one-time ticket for one. The rest of the fragment
 * goes into the address bar at once, so that neither the history nor a copied link has the secret.
 */
export async function followLink(fragment: string): Promise<void> {
  const given = new URLSearchParams(fragment)
  const [token, code] = [given.get('token'), given.get('ticket')]
  for (const secret of ['token', 'ticket']) given.delete(secret)
  history.replaceState(null, '', `#${given}`)
  if (token) keepToken(token)
  if (code) keepToken((await json('POST /ticket', { code })).token)
}

/** Signs in with a bare token or a whole link. A terminal may have broken either into lines. */
async function signIn(pasted: string): Promise<void> {
  const text = pasted.replace(/[^!-~]/g, '')
  if (!/[#/]/.test(text)) return keepToken(text)
  const secret = /[#&]((token|ticket)=[\w-]+)/.exec(text)?.[1]
  if (!secret) throw new PawlError('invalid', 'that link holds no token')
  await followLink([secret, /[#&](workspace=\d+)/.exec(text)?.[1] ?? location.hash.slice(1)].join('&'))
}

interface Props {
  /** Why the last token did not work, if there was one. */
  refusal: string | undefined
  onToken(): void
}

export function SignIn({ refusal, onToken }: Props): JSX.Element {
  const field = useRef<HTMLInputElement>(null)
  const [mistake, setMistake] = useState<string>()
  const { issuer } = useLoad('', 0, () => json('GET /sign-in')).value ?? {}
  useLayoutEffect(() => field.current?.focus(), [])
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault()
    try {
      await signIn(field.current?.value ?? '')
    } catch (error) {
      return setMistake(toPawlError(error).message)
    }
    // The field is about to go. Leave it first, or the page would take later keys for text that was meant for it.
    field.current?.blur()
    followFocus()
    onToken()
  }
  return (
    <form class="card door" onSubmit={submit}>
      <Logo />
      {issuer && (
        <button
          type="button"
          class="primary"
          onClick={() => goToProvider().catch((error) => setMistake(toPawlError(error).message))}
        >
          Sign in with {new URL(issuer).hostname}
        </button>
      )}
      <p>
        Paste the link that <code>pawl ui</code> printed, or a token from <code>pawl token create</code>.
      </p>
      {(mistake ?? refusal) && (
        <p class="warning" role="alert">
          {mistake ?? refusal}
        </p>
      )}
      <input ref={field} type="password" aria-label="Token" placeholder="Link or token" autocomplete="off" required />
      <button type="submit" class={issuer ? undefined : 'primary'}>
        Open
      </button>
    </form>
  )
}
