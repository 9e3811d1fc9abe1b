import type { Scope } from '../../access/index.ts'
import { reaches, sendStream, takingBody } from '../../api/index.ts'
import { Artifacts, type Label } from '../../blob/index.ts'
import { artifactStore, openArtifact, putArtifact, writeFile } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import {
  type Exporting,
  exportToFile,
  exportToS3,
  type Importing,
  importFromFile,
  importFromS3,
} from '../../transfer/index.ts'
import { type Call, route } from '../route.ts'
import { gitPlaceFor, placeOf, scopeOf, type Where } from '../scope.ts'

type Ambient = Call<{ ambient?: Record<string, string> | undefined }>

export const recordRoutes = [
  route({
    at: 'POST /workspaces/:workspace/artifacts',
    summary: 'Copy a file out, for the project to keep. A name in use gets a new version',
    needs: 'agent',
    status: 201,
    async handle(call) {
      const { workspace, identity, input, gone, quotas } = call
      const artifact = await putArtifact(
        workspace,
        identity,
        artifactsOf(call, { project: workspace.project, workspace }),
        {
          ...input,
          gone,
        },
      )
      quotas.addArtifact(identity, workspace.project.id, artifact.name, artifact.size)
      return artifact
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/artifacts/get',
    summary: 'Write an artifact into the workspace, as a step',
    needs: 'agent',
    async handle(call) {
      const { workspace, identity, input } = call
      const artifacts = artifactsOf(call, { project: workspace.project, workspace })
      return writeFile(
        workspace,
        identity,
        { path: input.to },
        call.quotas.meter(identity, artifacts.read(await artifacts.find(input.name, input.version))),
      )
    },
  }),
  route({
    at: 'POST /artifacts/list',
    summary: "A project's artifacts: the latest of each name, or `all` versions",
    needs: 'viewer',
    handle: async (call) => artifactsOf(call, await scopeOf(call, call.input)).list({ all: call.input.all }),
  }),
  route({
    at: 'POST /artifacts/content',
    summary: "An artifact's bytes, once they have been checked",
    needs: 'viewer',
    async handle(call) {
      const artifacts = artifactsOf(call, await scopeOf(call, call.input))
      const artifact = await artifacts.find(call.input.name, call.input.version)
      await sendStream(call.response, await openArtifact(call.registry.store, artifacts, artifact))
    },
  }),
  route({
    at: 'DELETE /artifacts',
    summary: 'Delete every version of an artifact',
    needs: 'tenant',
    async handle(call) {
      const scope = await scopeOf(call, call.input)
      const removed = await artifactsOf(call, scope).remove(call.input.name)
      call.quotas.dropArtifact(scope.project.id, call.input.name)
      return removed
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/export',
    disk: 'none',
    summary: 'The workspace with its snapshot and history, as one file',
    needs: 'admin',
    handle: (call) => exportToFile(exporting(call), (file) => sendStream(call.response, file)),
  }),
  route({
    at: 'POST /workspaces/:workspace/export/s3',
    summary: 'Send it to S3, apart from what the exports in that directory have already',
    needs: 'host',
    handle: (call) => exportToS3(exporting(call), call.input.url, environmentOf(call), call.gone),
  }),
  route({
    at: 'POST /imports',
    summary: 'Make a workspace of the export in the body',
    needs: 'host',
    status: 201,
    handle: (call) => takingBody(call.request, (body) => importFromFile(importing(call), body)),
  }),
  route({
    at: 'POST /imports/s3',
    summary: 'Make a workspace of an export in S3, fetching only what the store lacks',
    needs: 'host',
    status: 201,
    handle: (call) => importFromS3(importing(call), call.input.url, environmentOf(call)),
  }),
]

function environmentOf({ identity, input }: Ambient): NodeJS.ProcessEnv {
  return identity.host ?? input.ambient ?? process.env
}

/**
 * The artifacts that the caller may see. An agent inside a project's workspace sees all that earlier work left. Any
 * other identity with a scope sees only those of the workspaces that it can reach.
 */
function artifactsOf(call: Ambient, scope: Scope): Artifacts {
  const { identity, registry, gone } = call
  const seesAll =
    identity.scope === null || (identity.inside !== undefined && scope.project.source.sharedKey !== undefined)
  const isVisible = ({ origin: { key, id, owners }, workspace: name }: Label): boolean =>
    seesAll ||
    (key === registry.store.key.fingerprint &&
      reaches(identity, { id, name, tenant: scope.project.tenant, ownership: { owners } }))
  return new Artifacts(artifactStore(scope, environmentOf(call), gone), isVisible)
}

function exporting({
  workspace,
  identity,
  sessionContext,
  input,
}: Call<{ filesOnly?: boolean | undefined; prompts?: boolean | undefined }>): Exporting {
  return {
    workspace,
    caller: identity,
    filesOnly: input.filesOnly,
    prompts: input.prompts,
    ledger: () => sessionContext.ledger.pack(workspace),
  }
}

type ImportInput = Partial<Record<'name' | 'git' | 'ref' | 'secret' | 'hostKey', string | undefined>>

function importing(call: Call<ImportInput & { project?: Where }>): Importing {
  const { registry, identity, sessionContext, gone } = call
  const { project = null, name, git: url, ref, secret, hostKey: fingerprint } = call.input
  if (url === undefined ? (ref ?? secret ?? fingerprint) !== undefined : project !== null)
    throw new PawlError('invalid', '`git` goes in place of a project, and `ref`, `secret` and `hostKey` go with `git`')
  const place = url === undefined ? placeOf(identity, project) : gitPlaceFor(identity, { url, ref, secret })
  const hostKey = fingerprint === undefined ? undefined : { fingerprint, mayReplace: true }
  const ledger: Importing['ledger'] = (json) => sessionContext.ledger.unpack(json)
  return { registry, caller: identity, place, hostKey, name, gone, ledger }
}
