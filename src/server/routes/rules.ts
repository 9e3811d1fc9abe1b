import type { z } from 'zod'
import { explainHost, explainPath, listRules } from '../../access/index.ts'
import { checkOwns, forbidden, ownsHost, policyRightsOf, reaches, streamTo, untilAborted } from '../../api/index.ts'
import { answerQuestion, setPolicy, setRule, trust } from '../../exec/index.ts'
import { cli, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { scopeInQuery } from '../../protocol/endpoints/rules.ts'
import { writeStartingFiles } from '../../sources/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Call, route } from '../route.ts'
import { openWorkspace, reachable, scopeOf, workspaceById } from '../scope.ts'

export const ruleRoutes = [
  route({
    at: 'POST /rules',
    summary: 'Set a rule. Below an admin of the host, only one that tightens',
    needs: 'agent',
    async handle(call) {
      const { kind, subject = '', rule, save } = call.input
      const edit = { kind, subject, rule: rule === 'unset' ? undefined : rule }
      return setRule(call.registry, await scopeOf(call, call.input), call.identity, edit, save)
    },
  }),
  route({
    at: 'POST /rules/list',
    summary: 'The rules in force',
    needs: 'viewer',
    async handle(call) {
      const found = await scopeOf(call, call.input)
      const { rulebook } = found.project
      rulebook.reload()
      const message = `pawl.yaml is not trusted, so these are not in force:\n  ${rulebook.untrusted.join('\n  ')}`
      return {
        rules: listRules(found),
        notices:
          rulebook.untrusted.length > 0
            ? [worded({ code: 'untrusted', message, hint: prose`accept it with ${cli`trust`}` })]
            : [],
      }
    },
  }),
  route({
    at: 'POST /rules/explain',
    summary: 'The rule that decides for a path, or for an admin of the host also for a host',
    needs: 'viewer',
    async handle(call) {
      const { identity, input } = call
      const found = await scopeOf(call, input)
      found.project.rulebook.reload()
      // An agent inside a workspace may have the host's symlinks resolved too, because it sees them anyway.
      if (input.kind === 'path')
        return explainPath(
          found,
          input.subject,
          ownsHost(identity) || (identity.inside !== undefined && found.project.source.hostAccess !== undefined),
        )
      // Explaining a host looks its name up, and reads the files that the variables name.
      if (!ownsHost(identity)) throw forbidden(identity, 'host')
      return explainHost(found, input.subject, identity.host ?? input.env ?? {})
    },
  }),
  route({
    at: 'PUT /workspaces/:workspace/policy',
    summary: 'Replace the policy that it was made with, for its running processes too',
    needs: 'agent',
    notInside: true,
    handle({ workspace, identity, input }) {
      checkOwns(identity, workspace)
      // A caller who is tied to a workspace that somebody else made must not lift that person's restrictions.
      const mayRetract =
        identity.scope === null || workspace.ownership.owners?.includes(identity.marks[0] ?? '') === true
      return setPolicy(workspace, identity, input.policy, { ...policyRightsOf(identity), mayRetract })
    },
  }),
  route({
    at: 'POST /trust',
    summary: 'Accept pawl.yaml as it is now',
    needs: 'host',
    handle: async (call) => trust(call.registry, (await scopeOf(call, call.input)).project),
  }),
  route({
    at: 'POST /init',
    summary: 'Write a starting pawl.yaml and .agent/ into a project',
    needs: 'host',
    handle: async (call) => ({ written: writeStartingFiles((await scopeOf(call, call.input)).project.root) }),
  }),
  route({
    at: 'GET /questions',
    summary: 'Waiting and missed questions',
    needs: 'viewer',
    async handle(call) {
      const { registry } = call
      const isChosen = await chooser(call)
      return reachable(call)
        .filter(isChosen)
        .flatMap((workspace) =>
          registry.questions.list([workspace]).map((question) => ({ ...question, project: workspace.info.project })),
        )
    },
  }),
  route({
    at: 'GET /questions/watch',
    summary: 'The waiting questions, whenever they change. Meanwhile accesses wait for answers',
    needs: 'reviewer',
    async handle(call) {
      const sees = await chooser(call)
      const send = streamTo(call.response, 'lines')
      send({ waiting: [] })
      await untilAborted(call.gone).finally(
        call.registry.questions.watch({ sees, changed: (waiting) => send({ waiting }) }),
      )
    },
  }),
  route({
    at: 'POST /questions/:question/answer',
    disk: 'none',
    summary: 'Answer a question',
    needs: 'reviewer',
    handle(call) {
      const { registry, identity, input } = call
      const id = Number(call.param('question')) || 0
      const isVisible = (workspace: number): boolean => reaches({ ...identity, scope: null }, registry.get(workspace))
      workspaceById(call, registry.questions.find(id, isVisible).workspace)
      return answerQuestion(registry, identity, id, input.answer, input.directory)
    },
  }),
]

/** Returns a filter for the workspaces that the request means. It also matches workspaces that are made later. */
async function chooser(call: Call<z.output<typeof scopeInQuery>>): Promise<(workspace: Workspace) => boolean> {
  const { identity, input } = call
  const named = input.workspace === undefined ? undefined : await openWorkspace(call, input.project, input.workspace)
  if (named) return (each) => each === named
  if (input.project === null) return (each) => reaches(identity, each) && !each.project.source.directory
  const project = identity.isScoped || input.project === undefined ? undefined : (await scopeOf(call, input)).project
  // Compare by root, because a project with no workspaces may be dropped and made again meanwhile.
  return (each) => reaches(identity, each) && (!project || each.project.source.key === project.source.key)
}
