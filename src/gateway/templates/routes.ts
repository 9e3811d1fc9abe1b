// A gateway lists and removes templates by itself. Saving one takes a worker, which has or fetches the files.
import {
  checkMayChange,
  deliverPush,
  deriveFrom,
  describeTemplate,
  LINKS_KEY,
  savingAs,
  templateUser,
} from '../../api/index.ts'
import { listTemplates, pushTo, removalOf, swapTemplate } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { checkName } from '../../model/names.ts'
import { workspaceById } from '../directory.ts'
import { answered, homeOf, passedByBody } from '../routes/ways.ts'
import { newHome } from '../routes/workspaces.ts'
import { route } from '../services.ts'

export const templateRoutes = [
  answered(
    route({
      at: 'GET /templates',
      summary: "List the tenant's templates, and those that the operator shares",
      needs: 'viewer',
      handle: async ({ accounts, identity }) =>
        (await listTemplates(accounts, templateUser(identity))).map((each) => describeTemplate(identity, each)),
    }),
  ),
  passedByBody('PUT /templates/:name', 'agent', async (call, { workspace, git, shared }) => {
    checkName('template', savingAs(call.identity, call.param('name'), shared).name)
    if (workspace !== undefined && !git) return homeOf(await workspaceById(call, workspace))
    if (workspace === undefined && git) return newHome(call, null, git.url)
    throw new PawlError('invalid', 'a template is saved from a workspace or from a Git URL, so give one of the two')
  }),
  answered(
    route({
      at: 'DELETE /templates/:name',
      summary: 'Remove a template. The workspaces that were made from it stay as they are',
      needs: 'agent',
      async handle({ accounts, identity, param }) {
        const which = { tenant: identity.tenant, name: param('name') }
        const removal = await removalOf(accounts, templateUser(identity), which.name, (each) =>
          checkMayChange(identity, each),
        )
        await swapTemplate(accounts, which, removal)
      },
    }),
  ),
  answered(
    route({
      at: 'POST /template-hooks/:id',
      summary: 'Rebuild a template after a push. The signature stands in for a token',
      needs: 'nothing',
      status: 202,
      async handle({ accounts, templateHomes, keys, param, request }) {
        const template = await accounts.control.templates.withId(param('id'))
        const derive = deriveFrom(keys.derive(LINKS_KEY))
        const building = await deliverPush(derive, template, request, async (each) => {
          await swapTemplate(accounts, each, pushTo(each))
          await templateHomes.startBuilds()
        })
        return { building }
      },
    }),
  ),
]
