// What the routes for signing in through OpenID Connect take and give.
import { z } from 'zod'
import { flag, text } from '../schemas/fields.ts'

export const oidcSettings = z.strictObject({
  issuer: text,
  clientId: text.min(1).default('pawl'),
  clientSecret: text.optional(),
  audience: text.min(1).optional().describe("What a token for the API must have in `aud`. By default the client's id."),
  scope: text.default('openid email profile'),
  mappings: z.array(text).min(1).describe('Each is `[CLAIM=VALUE:]TENANT:ROLE`. The first that fits a person counts.'),
  ttlSeconds: z.number().positive().default(28_800).describe('How long a sign-in to the page lasts.'),
})
export type OidcSettings = z.infer<typeof oidcSettings>

export const signInEndpoints = {
  'GET /sign-in': { output: z.object({ issuer: text.nullable() }) },
  'POST /sign-in': {
    input: z.strictObject({
      redirectUri: z.url({ protocol: /^https?$/ }).max(2048),
      force: flag.describe('The provider asks even a person who is signed in there.'),
    }),
    output: z.object({ url: text, attempt: text.describe('Keep it for the end of the sign-in.') }),
  },
  'POST /sign-in/finish': {
    input: z.strictObject({
      attempt: text,
      query: text.describe('The query that the provider sent the browser back with.'),
    }),
    output: z.object({ id: z.int(), token: text }),
  },
} as const
