import { openApiDocument, SHARED_ROUTES } from '../../api/index.ts'
import { type Route, route } from '../route.ts'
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
import { operationRoutes } from './operations.ts'
import { preflightRoutes } from './preflight.ts'
import { recordRoutes } from './record.ts'
import { ruleRoutes } from './rules.ts'
import { sessionRoutes } from './sessions.ts'
import { taskRoutes } from './tasks.ts'
import { templateRoutes } from './templates.ts'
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
  ...templateRoutes,
  ...SHARED_ROUTES,
]
