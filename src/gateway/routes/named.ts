// Routes that name their workspace in the body, or name none.
import { sendJson } from '../../api/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliOption, prose } from '../../model/hints.ts'
import { evidenceNamed, reachOf, workspaceNamed } from '../directory.ts'
import { type Destination, homeOf, type Passed, passed, passedByBody } from './ways.ts'

interface Naming {
  workspace?: string | undefined
}

export const namedRoutes = [
  passedByBody('POST /rules', 'agent', oneWorkspace),
  passedByBody('POST /rules/list', 'viewer', orAnyHome),
  passedByBody('POST /rules/explain', 'viewer', orAnyHome),
  passedByBody('POST /artifacts/list', 'viewer', orAnyHome),
  passedByBody('POST /artifacts/content', 'viewer', orAnyHome),
  passedByBody('DELETE /artifacts', 'tenant', orAnyHome),
  passedByBody('POST /sql', 'viewer', async (call, { workspace }) => {
    if (workspace !== undefined) return homeOf(await evidenceNamed(call, workspace))
    return onlyHome(call, 'a query reads the logs of one family of forks')
  }),
  passed('GET /reports/:evidence', 'viewer', (call) =>
    onlyHome(call, 'a report is found in the logs of one family of forks'),
  ),
  // Only a worker has the routes that the document is made from, and a stranger must wake none.
  passed('GET /openapi.json', 'viewer', (call) => orAnyHome(call, {})),
  // Progress is only a courtesy, so a client whose request went through another gateway is told of none.
  passed('GET /activity', 'viewer', async ({ workers, homes, identity, request, response }) => {
    const home = workers.homeInUseBy(request)
    return home && (await homes.get(home))?.tenant === identity.tenant ? { home } : void sendJson(response, 200, [])
  }),
]

function nameOne(why: string): PawlError {
  return new PawlError('refused', `in a cluster, ${why}`, {
    hint: prose`name a workspace with ${cliOption('-w NAME', '`workspace`')}`,
  })
}

async function oneWorkspace(call: Passed, { workspace }: Naming): Promise<Destination> {
  if (workspace === undefined && !call.identity.scope) throw nameOne('a rule is set for one workspace')
  return homeOf(await workspaceNamed(call, workspace))
}

/** For what all of a tenant's workspaces share, any of its homes can answer. One that is awake is the quickest. */
async function orAnyHome(call: Passed, naming: Naming): Promise<Destination> {
  const { directory, identity, workers } = call
  if (naming.workspace !== undefined || identity.scope) return oneWorkspace(call, naming)
  const all = await directory.workspaces(reachOf(identity))
  const awake = all.find(({ tenant, isAwake }) => isAwake && tenant === identity.tenant)
  return { home: awake?.home ?? (await workers.newHome(identity.tenant)) }
}

/** The one home that has all that the caller reaches. */
async function onlyHome({ directory, identity, workers }: Passed, why: string): Promise<Destination> {
  const among = reachOf(identity)
  const all = await Promise.all([directory.workspaces(among), directory.removedWorkspaces(among)])
  const [home, other] = new Set(all.flat().map((each) => each.home))
  if (other) throw nameOne(why)
  return { home: home ?? (await workers.newHome(identity.tenant)) }
}
