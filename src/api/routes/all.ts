import { signInRoutes } from '../sign-in/routes.ts'
import { auditRoutes } from './audit.ts'
import { callerRoutes } from './caller.ts'
import { limitRoutes } from './limits.ts'
import { secretRoutes } from './secrets.ts'
import { tenantRoutes } from './tenants.ts'
import { tokenRoutes } from './tokens.ts'

/** The routes that need only the control plane. A daemon and a gateway both serve them. */
export const SHARED_ROUTES = [
  ...callerRoutes,
  ...secretRoutes,
  ...signInRoutes,
  ...tenantRoutes,
  ...limitRoutes,
  ...tokenRoutes,
  ...auditRoutes,
]
