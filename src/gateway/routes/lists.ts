// Lists workspaces from the homes' directories, so that none is woken.
import type { Selection } from '../../control/index.ts'
import * as shapes from '../../protocol/shapes.ts'
import { reachOf } from '../directory.ts'
import { route } from '../services.ts'
import { answered } from './ways.ts'

export const listRoutes = [
  route({
    at: 'GET /workspaces',
    summary: 'List workspaces',
    needs: 'viewer',
    async handle({ directory, identity, input: { label = [] } }) {
      const labels: Selection['labels'] = [label].flat().map((each) => {
        const [name = '', value] = each.split(/=(.*)/s)
        return [name, value]
      })
      return (await directory.workspaces({ ...reachOf(identity), labels })).map(({ info }) => info)
    },
  }),
  route({
    at: 'GET /overview',
    summary: 'Every workspace that the caller reaches',
    needs: 'viewer',
    handle: async ({ directory, identity }) =>
      (await directory.workspaces(reachOf(identity))).map(({ info }) => shapes.overview.parse(info)),
  }),
  route({
    at: 'GET /removed',
    summary: 'The workspaces that were removed, and whose evidence is kept',
    needs: 'viewer',
    handle: async ({ directory, identity }) =>
      (await directory.removedWorkspaces(reachOf(identity))).map(({ info }) => info),
  }),
].map(answered)
