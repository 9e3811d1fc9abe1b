import { route } from '../services.ts'

export const auditRoutes = [
  route({
    at: 'GET /audit',
    summary: 'Who changed what, and who was refused, oldest first',
    needs: 'host',
    handle: ({ observer, input }) => observer.audit.list(input),
  }),
]
