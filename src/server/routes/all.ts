import { openApiDocument } from '../openapi.ts'
import { type Route, route } from '../route.ts'
import { signInRoutes } from '../sign-in/routes.ts'
import { commandRoutes } from './commands.ts'
import { commentRoutes } from './comments.ts'
import { daemonRoutes } from './daemon.ts'
import { evidenceRoutes } from './evidence.ts'
import { exposureRoutes } from './exposure.ts'
import { fileRoutes } from './files.ts'
import { historyRoutes } from './history.ts'
import { hunkRoutes } from './hunks.ts'
import { imageRoutes } from './images.ts'
import { ledgerRoutes } from './ledger.ts'
import { limitRoutes } from './limits.ts'
import { operationRoutes } from './operations.ts'
import { preflightRoutes } from './preflight.ts'
import { recordRoutes } from './record.ts'
import { ruleRoutes } from './rules.ts'
import { secretRoutes } from './secrets.ts'
import { sessionRoutes } from './sessions.ts'
import { taskRoutes } from './tasks.ts'
import { templateRoutes } from './templates.ts'
import { tenantRoutes } from './tenants.ts'
import { tokenRoutes } from './tokens.ts'
import { workspaceRoutes } from './workspaces.ts'

let document: object | undefined

export const ROUTES: Route[] = [
  route({
    at: 'GET /openapi.json',
    summary: 'This document',
    needs: 'nothing',
    handle: () => (document ??= openApiDocument(ROUTES)),
  }),
  ...daemonRoutes,
  ...operationRoutes,
  ...workspaceRoutes,
  ...imageRoutes,
  ...historyRoutes,
  ...preflightRoutes,
  ...hunkRoutes,
  ...evidenceRoutes,
  ...recordRoutes,
  ...commandRoutes,
  ...commentRoutes,
  ...fileRoutes,
  ...sessionRoutes,
  ...taskRoutes,
  ...ledgerRoutes,
  ...exposureRoutes,
  ...ruleRoutes,
  ...secretRoutes,
  ...signInRoutes,
  ...templateRoutes,
  ...tenantRoutes,
  ...limitRoutes,
  ...tokenRoutes,
]
