// What a caller can ask about the server, and about itself.
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { noteChange } from '../../model/request-context.ts'
import { VERSION } from '../../model/version.ts'
import { API_VERSION } from '../../protocol/api.ts'
import { servedBy } from '../identity.ts'
import { route } from '../services.ts'

export const callerRoutes = [
  route({
    at: 'GET /daemon',
    summary: "The daemon's version",
    needs: 'viewer',
    handle: () => ({ pid: process.pid, api: API_VERSION, version: VERSION }),
  }),
  route({
    at: 'POST /ticket',
    summary: 'Exchange the code with which `pawl ui` opened a browser for its token',
    needs: 'nothing',
    handle({ request, input }) {
      const token = servedBy(request)?.redeem(input.code)
      if (!token)
        throw new PawlError('unauthorized', 'this link was used already', {
          hint: prose`open the one that ${cli`ui`} printed`,
        })
      noteChange()
      return { token }
    },
  }),
  route({
    at: 'GET /identity',
    summary: 'Who the caller is',
    needs: 'viewer',
    handle: ({ identity: { actor, tenant, role } }) => ({ actor, tenant, role }),
  }),
]
