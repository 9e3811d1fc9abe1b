// What the routes for the daemon itself take and give.
import { z } from 'zod'
import { ENGINES } from '../api.ts'
import { absolute, countInQuery, flag, flagInQuery, text, variables } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'
import { oidcSettings } from './sign-in.ts'

export const daemonEndpoints = {
  'GET /openapi.json': { output: z.unknown() },
  'GET /daemon': { output: shapes.daemonInfo },
  'POST /daemon/stop': { output: shapes.onlyNotices },
  'GET /activity': { output: z.array(shapes.activity) },
  'GET /events': {
    input: z.strictObject({
      workspace: countInQuery.optional(),
      after: text.optional(),
      attend: flagInQuery.describe(
        'For a reviewer: accesses wait for answers meanwhile, and `waiting` events list the questions.',
      ),
    }),
    raw: 'events',
    output: shapes.event,
  },
  'POST /serve': {
    input: z.strictObject({
      listen: text,
      cert: text.optional(),
      key: text.optional(),
      env: variables,
      hosts: z.array(text).optional(),
      origins: z.array(text).optional(),
      engine: z.enum(ENGINES).optional(),
      disk: z.int().min(1).nullish().describe('The bytes of disk that a token may use. Null means no limit.'),
      requests: z
        .int()
        .min(1)
        .nullish()
        .describe('The requests that a token may make in a second. Null means no limit.'),
      ticket: z
        .object({ code: text.min(20), token: text })
        .optional()
        .describe('The code fetches the token, once.'),
      oidc: oidcSettings.optional(),
      lent: z.int().optional().describe('The id of a token that ends with this request, or when the daemon stops.'),
    }),
    raw: 'lines',
    output: z.object({ url: text, warning: text.optional() }),
  },
  'POST /ticket': { input: z.strictObject({ code: text }), output: shapes.redeemedTicket },
  'GET /identity': { output: shapes.identityInfo },
  'GET /doctor': { output: z.array(shapes.finding) },
  'POST /gc': {
    input: z.strictObject({ removed: flag.describe('Also free the files of removed workspaces, for good.') }),
    output: shapes.collected,
  },
  'POST /fsck': {
    input: z.strictObject({ repair: flag.describe('Mend what has a good copy anywhere, and list the rest.') }),
    output: shapes.checked,
  },
  'POST /relink': { input: z.strictObject({ project: absolute, from: absolute.optional() }), output: shapes.relinked },
} as const
