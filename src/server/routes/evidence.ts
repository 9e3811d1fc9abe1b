// Reports, approvals and queries, and what is left of a workspace that was removed.

import type { z } from 'zod'
import { isLocalTenant, ownsHost, reaches, sendBytes } from '../../api/index.ts'
import { StepReader, storedRecording, withLateOutput } from '../../evidence/index.ts'
import { findStep, outline, review, stateId, stepRecording, storedStep, storedSteps } from '../../history/index.ts'
import { collectAfterErasing } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import type { reportQuery } from '../../protocol/endpoints/evidence.ts'
import { committedReport, lastReport, presentReport, query, type ReportRequest } from '../../reports/index.ts'
import { eraseProvenance } from '../../review/index.ts'
import { actsForAgent, checkNotPrivate, withPrompts } from '../prompts.ts'
import { type Call, route, withLock } from '../route.ts'
import { evidenceNamed, reachable, removedRecordById, removedRecordsAt, workspacesAt } from '../scope.ts'

const OUTLINED_LETTERS = 200

export const evidenceRoutes = [
  route({
    at: 'GET /workspaces/:workspace/standing',
    summary: 'Its goal, changes, checks and approvals: the part of a report that is quick to get',
    needs: 'viewer',
    handle: withLock('none', (workspace, caller) => workspace.reviewSummary(caller)),
  }),
  route({
    at: 'GET /workspaces/:workspace/outline',
    summary: 'Its steps without their changes. With `after`, which is the last `seq`, those that are new or differ',
    needs: 'viewer',
    handle: withLock('changes', async (workspace, caller, { after }) => {
      const { steps, seq } = outline(workspace, after)
      return { steps: withPrompts(workspace, caller, steps, OUTLINED_LETTERS), seq, state: stateId(workspace) }
    }),
  }),
  route({
    at: 'GET /overview',
    summary: 'Every workspace that the caller reaches, without the sizes that take long to work out',
    needs: 'viewer',
    handle: (call) => reachable(call).map(({ info, condition }) => ({ ...info, state: condition })),
  }),
  route({
    at: 'GET /workspaces/:workspace/report',
    summary: 'The evidence on its work, as JSON, Markdown or HTML',
    needs: 'viewer',
    handle: withLock('full', async (workspace, caller, _input, call) =>
      send(call, await presentReport(workspace, caller, asking(call))),
    ),
  }),
  route({
    at: 'GET /reports/:evidence',
    summary: "The report as it stood at a commit, by the id in that commit's Pawl-Evidence trailer",
    needs: 'viewer',
    async handle(call) {
      const { registry, param } = call
      const report = await registry.lock.shared(() => committedReport(registry, param('evidence'), asking(call)))
      if (report !== undefined) return send(call, report)
      throw new PawlError('not-found', `no log here has the evidence ${param('evidence')}`, {
        hint: prose`it is on the machine that made the commit, and comes along with ${cli`export`}`,
      })
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/steps/:step/recording',
    summary: "A step's terminal, as asciicast v2",
    needs: 'viewer',
    handle: withLock('changes', async (workspace, caller, _input, { param, response }) => {
      const step = checkNotPrivate(workspace, caller, findStep(workspace, param('step')))
      sendBytes(response, await stepRecording(workspace, String(step)))
    }),
  }),
  route({
    at: 'POST /workspaces/:workspace/approvals',
    disk: 'none',
    summary: 'Approve or reject a checkpoint, by default the present one',
    needs: 'reviewer',
    status: 201,
    handle: withLock('full', review),
  }),
  route({
    at: 'POST /sql',
    summary: "Run a SELECT over the views of a project's logs, or of one",
    needs: 'viewer',
    async handle(call) {
      const { project, workspace, query: sql } = call.input
      const among =
        workspace === undefined
          ? [...workspacesAt(call, project), ...removedRecordsAt(call, project)].sort((a, b) => a.id - b.id)
          : [await evidenceNamed(call, project, workspace)]
      return query(call.registry.store, call.identity, among, sql, call.gone)
    },
  }),
  route({
    at: 'GET /removed',
    summary: 'The workspaces that were removed, and whose evidence is kept',
    needs: 'viewer',
    handle: (call) => removedRecordsAt(call, call.input.project).map(({ info }) => info),
  }),
  route({
    at: 'DELETE /removed/:id',
    summary: 'Erase its evidence, and its files if they are kept',
    needs: 'admin',
    async handle(call) {
      const { registry, identity } = call
      const { id, files } = removedRecordById(call)
      const projects = files ? [registry.projects.get(files.workspace.project)] : []
      registry.store.catalog.transaction(() => {
        eraseProvenance(registry, id)
        registry.removed.forget(id)
      })
      await registry.registrations.release()
      return ownsHost(identity) ? collectAfterErasing(registry, projects) : { notices: [] }
    },
  }),
  route({
    at: 'GET /removed/:id/report',
    summary: 'The report as it stood when the workspace was removed',
    needs: 'viewer',
    handle: async (call) =>
      send(call, await call.registry.lock.shared(() => lastReport(removedRecordById(call), asking(call)))),
  }),
  route({
    at: 'POST /removed/:id/log',
    summary: 'Its steps, oldest first',
    needs: 'viewer',
    handle(call) {
      const removedRecord = removedRecordById(call)
      return withPrompts(removedRecord, call.identity, storedSteps(removedRecord, call.input))
    },
  }),
  route({
    at: 'GET /removed/:id/steps/:step',
    summary: 'One step with its effects',
    needs: 'viewer',
    handle(call) {
      const removedRecord = removedRecordById(call)
      const step = new StepReader(removedRecord).detail(storedStep(removedRecord, call.param('step')))
      return step && withPrompts(removedRecord, call.identity, [step])[0]
    },
  }),
  ...(
    [
      ['output', withLateOutput],
      ['recording', storedRecording],
    ] as const
  ).map(([part, read]) =>
    route({
      at: `GET /removed/:id/steps/:step/${part}`,
      summary: `A step's ${part}`,
      needs: 'viewer',
      handle(call) {
        const removedRecord = removedRecordById(call)
        const step = checkNotPrivate(removedRecord, call.identity, storedStep(removedRecord, call.param('step')))
        sendBytes(call.response, read(removedRecord, step))
      },
    }),
  ),
]

type Reporting = Call<z.output<typeof reportQuery>>

function asking({ registry, identity, input: { format, prompts } }: Reporting): ReportRequest {
  if (prompts && actsForAgent(identity))
    throw new PawlError('forbidden', "an agent cannot read other sessions' prompts")
  const open: ReportRequest['open'] = (id) => [registry.evidence(id)].find((each) => each && reaches(identity, each))
  return { format, prompts, hasProjects: isLocalTenant(identity), open }
}

/** Sends a report. HTML goes as plain bytes, so that no browser runs it as a page of this server's origin. */
function send({ response, input }: Reporting, report: string): undefined {
  sendBytes(response, Buffer.from(report), input.format === 'json' ? { 'content-type': 'application/json' } : {})
}
