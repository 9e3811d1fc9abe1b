// Saving, listing and removing templates.

import type { z } from 'zod'
import { checkMayChange, deliverPush, describeTemplate, savingAs, templateUser, webhookOf } from '../../api/index.ts'
import { listTemplates } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Endpoints } from '../../protocol/endpoints/all.ts'
import { removeTemplate, type SavedTemplate, type Saving, saveTemplate } from '../../templates/index.ts'
import { type Call, route } from '../route.ts'
import { gitPlaceFor, workspaceById } from '../scope.ts'
import { deriverOf } from '../signing.ts'

export const templateRoutes = [
  route({
    at: 'GET /templates',
    summary: "List the tenant's templates, and those that the operator shares",
    needs: 'viewer',
    handle: async ({ registry, identity }) =>
      (await listTemplates(registry, templateUser(identity))).map((each) => describeTemplate(identity, each)),
  }),
  route({
    at: 'PUT /templates/:name',
    summary: 'Save a template, or replace it',
    needs: 'agent',
    notInside: true,
    async handle(call) {
      const { registry, identity, input, param } = call
      const saving = savingAs(identity, param('name'), input.shared)
      const { template, notices } = await save(call, saving)
      const webhook = template.follows && webhookOf(deriverOf(registry.store.catalog), template)
      return { ...describeTemplate(identity, template), webhook, notices }
    },
  }),
  route({
    at: 'DELETE /templates/:name',
    summary: 'Remove a template. The workspaces that were made from it stay as they are',
    needs: 'agent',
    notInside: true,
    handle: ({ registry, identity, param }) =>
      removeTemplate(registry, templateUser(identity), param('name'), (each) => checkMayChange(identity, each)),
  }),
  route({
    at: 'POST /template-hooks/:id',
    summary: 'Rebuild a template after a push. The signature stands in for a token',
    needs: 'nothing',
    status: 202,
    async handle({ registry, templateBuilds, param, request }) {
      const template = await registry.control.templates.withId(param('id'))
      const derive = deriverOf(registry.store.catalog)
      return { building: await deliverPush(derive, template, request, (each) => templateBuilds.notePush(each)) }
    },
  }),
]

function save(
  call: Call<z.output<Endpoints['PUT /templates/:name']['input']>>,
  saving: Saving,
): Promise<SavedTemplate> {
  const { registry, identity, templateBuilds } = call
  const { workspace, git } = call.input
  if (workspace !== undefined && !git) return saveTemplate(registry, workspaceById(call, workspace), saving)
  const place = workspace === undefined && git && gitPlaceFor(identity, git)
  if (typeof place !== 'object' || !place.git)
    throw new PawlError('invalid', 'a template is saved from a workspace or from a Git URL, so give one of the two')
  const hostKey =
    git?.hostKey === undefined ? undefined : { fingerprint: git.hostKey, mayReplace: identity.role === 'admin' }
  return templateBuilds.save({ ...saving, origin: place.git, hostKey, needsVm: identity.needsVm })
}
