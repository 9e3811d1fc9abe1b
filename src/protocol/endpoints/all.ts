// What each route of the API takes and gives, by its method and its path below `/v1`. The server validates requests with
// these schemas, and the compiler holds both the handlers and the clients to them.

import type { z } from 'zod'
import { commandEndpoints } from './commands.ts'
import { commentEndpoints } from './comments.ts'
import { daemonEndpoints } from './daemon.ts'
import { evidenceEndpoints } from './evidence.ts'
import { exposureEndpoints } from './exposure.ts'
import { fileEndpoints } from './files.ts'
import { historyEndpoints } from './history.ts'
import { hunkEndpoints } from './hunks.ts'
import { imageEndpoints } from './images.ts'
import { ledgerEndpoints } from './ledger.ts'
import { limitEndpoints } from './limits.ts'
import { operationEndpoints } from './operations.ts'
import { preflightEndpoints } from './preflight.ts'
import { recordEndpoints } from './record.ts'
import { ruleEndpoints } from './rules.ts'
import { secretEndpoints } from './secrets.ts'
import { sessionEndpoints } from './sessions.ts'
import { signInEndpoints } from './sign-in.ts'
import { taskEndpoints } from './tasks.ts'
import { templateEndpoints } from './templates.ts'
import { tenantEndpoints } from './tenants.ts'
import { tokenEndpoints } from './tokens.ts'
import { workspaceEndpoints } from './workspaces.ts'

export interface Endpoint {
  /** The input's schema. Input is in the query for GET and with `takesBytes`, and otherwise in the body as JSON. */
  input?: z.ZodType
  /** The body is bytes, which the route reads itself. */
  takesBytes?: true
  /** The JSON of the answer, or of each of its lines or events. */
  output?: z.ZodType
  /** How the route responds, if not with one JSON value. `bytes` with an `output` means that it may send either. */
  raw?: 'bytes' | 'lines' | 'events' | 'upgrade'
}

export const ENDPOINTS = {
  ...commandEndpoints,
  ...commentEndpoints,
  ...daemonEndpoints,
  ...evidenceEndpoints,
  ...exposureEndpoints,
  ...fileEndpoints,
  ...historyEndpoints,
  ...hunkEndpoints,
  ...imageEndpoints,
  ...ledgerEndpoints,
  ...operationEndpoints,
  ...preflightEndpoints,
  ...recordEndpoints,
  ...ruleEndpoints,
  ...secretEndpoints,
  ...sessionEndpoints,
  ...signInEndpoints,
  ...taskEndpoints,
  ...templateEndpoints,
  ...tenantEndpoints,
  ...limitEndpoints,
  ...tokenEndpoints,
  ...workspaceEndpoints,
} satisfies Record<string, Endpoint>

export type Endpoints = typeof ENDPOINTS

/** The schema of an endpoint's input or output, or `Otherwise` if it has none. */
export type SchemaOf<Of, Part extends 'input' | 'output', Otherwise> =
  Of extends Record<Part, infer Schema> ? Schema : Otherwise
