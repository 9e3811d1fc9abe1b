// What the routes for templates take and give.
import { z } from 'zod'
import { flag, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'
import { gitSource } from './workspaces.ts'

export const templateEndpoints = {
  'GET /templates': { output: z.array(shapes.template) },
  'PUT /templates/:name': {
    input: z.strictObject({
      workspace: z.int().optional().describe('The id of the workspace to save as it is now.'),
      git: gitSource.optional().describe('Or the repository to fetch and set up.'),
      shared: flag.describe('Lets every tenant use it. Only the operator may.'),
    }),
    output: shapes.template.extend({
      ...shapes.onlyNotices.shape,
      webhook: z.object({ path: text, secret: text }).optional().describe('For a template from a Git URL.'),
    }),
  },
  'DELETE /templates/:name': {},
  'POST /template-hooks/:id': { takesBytes: true, output: z.object({ building: z.boolean() }) },
} as const
