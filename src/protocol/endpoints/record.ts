// What the routes for artifacts, exports and imports take and give.
import { z } from 'zod'
import { flag, text, variables, where, whereInQuery } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'
import { gitSource } from './workspaces.ts'

const ambient = variables.optional().describe("The caller's environment, for S3. Only the daemon's own user has one.")
const inProject = z.strictObject({ project: where, workspace: text.optional(), ambient })
const version = z.int().min(1).optional().describe('By default the latest.')
const filesOnly = flag.describe("Without a virtual machine's memory and images.")
const prompts = flag.describe("With agents' prompts, and the output and recordings of their sessions.")
const { url, ...login } = gitSource.shape
const importInto = {
  name: text.optional(),
  git: url.optional().describe('A Git URL to sync with and push to.'),
  ...login,
}

export const recordEndpoints = {
  'POST /workspaces/:workspace/artifacts': {
    input: z.strictObject({ path: text.min(1), name: text.optional(), ambient }),
    output: shapes.artifact,
  },
  'POST /workspaces/:workspace/artifacts/get': {
    input: z.strictObject({ name: text, version, to: text.min(1), ambient }),
    output: shapes.step,
  },
  'POST /artifacts/list': { input: inProject.extend({ all: flag }), output: z.array(shapes.artifact) },
  'POST /artifacts/content': { input: inProject.extend({ name: text, version }), raw: 'bytes' },
  'DELETE /artifacts': { input: inProject.extend({ name: text }) },
  'POST /workspaces/:workspace/export': { input: z.strictObject({ filesOnly, prompts }), raw: 'bytes' },
  'POST /workspaces/:workspace/export/s3': {
    input: z.strictObject({ url: text, filesOnly, prompts, ambient }),
    output: shapes.exported,
  },
  'POST /imports': {
    input: z.strictObject({ project: whereInQuery, ...importInto }),
    takesBytes: true,
    output: shapes.imported,
  },
  'POST /imports/s3': {
    input: z.strictObject({ project: where, ...importInto, url: text, ambient }),
    output: shapes.imported,
  },
} as const
