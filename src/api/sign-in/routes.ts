import type { IncomingMessage } from 'node:http'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { noteCaller } from '../../model/request-context.ts'
import { servedBy } from '../identity.ts'
import { route } from '../services.ts'
import type { SignIn } from './sign-in.ts'

export const signInRoutes = [
  route({
    at: 'GET /sign-in',
    summary: 'The identity provider that people can sign in through, if there is one',
    needs: 'nothing',
    handle: ({ request }) => ({ issuer: servedBy(request)?.signIn?.settings.issuer ?? null }),
  }),
  route({
    at: 'POST /sign-in',
    summary: "Start a sign-in, and get the provider's page to send the browser to",
    needs: 'nothing',
    handle: ({ request, input }) => signInOf(request).start(input.redirectUri, input.force),
  }),
  route({
    at: 'POST /sign-in/finish',
    summary: "Exchange the provider's answer for a token. To sign out, revoke that token",
    needs: 'nothing',
    async handle({ request, input }) {
      const { id, name, tenant, token } = await signInOf(request).finish(input.attempt, input.query)
      noteCaller({ actor: `${name}#${id}`, tenant })
      return { id, token }
    },
  }),
]

function signInOf(request: IncomingMessage): SignIn {
  const signIn = servedBy(request)?.signIn
  if (signIn) return signIn
  throw new PawlError('not-found', 'this server has no identity provider', {
    hint: prose`name one with ${cli`serve --oidc-issuer URL`}`,
  })
}
