// Makes workspaces in new homes, and finds the home of a workspace that a request names.
import { forbidden, type Identity, ownsHost, pathAndQuery, sendJson } from '../../api/index.ts'
import { noSuchTemplate } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliOption, prose } from '../../model/hints.ts'
import { checkName, DEFAULT_WORKSPACE } from '../../model/names.ts'
import * as shapes from '../../protocol/shapes.ts'
import { evidenceNamed, findNamed, reachOf, workspaceById, workspaceNamed } from '../directory.ts'
import { homeFromTemplate } from '../templates/homes.ts'
import { type Destination, homeOf, type Passed, passed, passedByBody } from './ways.ts'

export const workspaceRoutes = [
  passedByBody('POST /workspaces', 'agent', async (call, { project, git, name, template }) => {
    if (call.identity.scope?.length) throw forbidden(call.identity, 'host')
    checkName('workspace', name)
    if (template === undefined || project || git) return newHome(call, project, git?.url)
    const home = await homeFromTemplate(call, template)
    if (!home) throw noSuchTemplate(template)
    return { home }
  }),
  passed('POST /imports', 'host', (call) => {
    const query = new URLSearchParams(pathAndQuery(call.request)[1])
    return newHome(call, query.get('project'), query.get('git'))
  }),
  passedByBody('POST /imports/s3', 'host', (call, { project, git }) => newHome(call, project, git)),
  passedByBody('POST /workspaces/open', 'viewer', async (call, { project, name, existing, orRemoved }) => {
    const { identity, response } = call
    const makesDefault =
      ownsHost(identity) && project !== undefined && !existing && (name ?? DEFAULT_WORKSPACE) === DEFAULT_WORKSPACE
    if (makesDefault && !(orRemoved && name) && !(await findNamed(call, name))) return newHome(call, project)
    const { info } = await (orRemoved && name ? evidenceNamed(call, name) : workspaceNamed(call, name))
    return void sendJson(response, 200, 'removedAt' in info ? info : shapes.workspace.parse(info))
  }),
  passed('GET /workspaces/:workspace', 'viewer', async (call) => {
    const { info } = await workspaceById(call, Number(call.param('workspace')))
    return void sendJson(call.response, 200, shapes.workspace.parse(info))
  }),
  passedByBody('POST /workspaces/:workspace/merge', 'agent', async (call, { from }) => {
    const target = await workspaceById(call, Number(call.param('workspace')))
    const named = await call.directory.workspaces({ ...reachOf(call.identity), name: from })
    const source = named.find(({ tenant }) => tenant === target.tenant)
    if (!source || source.home === target.home) return homeOf(target)
    throw new PawlError(
      'refused',
      `a cluster merges only within a family of forks, and ${from} is not in that of ${target.info.name}`,
    )
  }),
]

/** Makes a home for a workspace that is about to be made. It refuses a place on the host, which could be any machine. */
export async function newHome(
  { identity, workers }: Passed,
  project: string | null | undefined,
  git?: string | null,
): Promise<Destination> {
  if (project || /^(file:|\/)/i.test(git ?? '')) throw noHostPaths(identity)
  return { home: await workers.newHome(identity.tenant) }
}

function noHostPaths(identity: Identity): PawlError {
  if (!ownsHost(identity)) return forbidden(identity, 'host')
  return new PawlError('refused', 'a cluster has no directories of a host to make a workspace from', {
    hint: prose`start from a repository on a server with ${cliOption('--git URL', '`git`')}, or empty with ${cliOption('--no-project', '`project: null`')}`,
  })
}
