// What the routes for workspaces and their lifecycle take and give.
import { z } from 'zod'
import { LEAST_CPUS, LEAST_MEMORY } from '../../model/limits.ts'
import { formatBytes } from '../../model/units.ts'
import { ENGINES } from '../api.ts'
import { flag, labels, seconds, text, variables, where, whereInQuery } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const ambient = variables
  .optional()
  .describe("The caller's environment, for `setup:` and `services:`. Only the daemon's own user has one.")
export const workspaceOptions = {
  labels: labels.optional(),
  env: variables.optional().describe('Variables for every command. They are stored, so put no secret here.'),
  ttlSeconds: seconds.optional().describe('It is removed after this long, whatever is pending.'),
  policy: z.record(text, z.unknown()).optional().describe("In the shape of pawl.yaml, on top of the project's."),
  start: flag.describe('False: `setup:` and `services:` wait for its first use.'),
  ambient,
  engine: z.enum(ENGINES).optional().describe("By default the policy's, or a fork's parent's."),
  image: text.optional().describe('For a virtual machine, which it implies.'),
}

export const gitSource = z.strictObject({
  url: text.describe('HTTP, HTTPS or SSH. Only the operator can name a local path.'),
  ref: text.optional().describe("A branch, a tag or a commit. By default the repository's default branch."),
  secret: text.optional().describe("The name of the tenant's secret that has a token, a password or a private key."),
  hostKey: text.optional().describe("The fingerprint of an SSH server's key, as in `SHA256:…`."),
})

export const workspaceEndpoints = {
  'GET /workspaces': {
    input: z.strictObject({
      project: whereInQuery,
      label: text.or(z.array(text)).optional().describe('NAME=VALUE, or NAME. All must match.'),
    }),
    output: z.array(shapes.listing),
  },
  'POST /workspaces': {
    input: z.strictObject({
      project: where,
      name: text,
      follow: flag,
      git: gitSource.optional(),
      template: text.optional().describe('The name of a template to start from.'),
      secret: text.optional().describe("For a template from a Git URL, the tenant's secret to sync and push with."),
      ...workspaceOptions,
    }),
    output: shapes.created,
  },
  'POST /workspaces/open': {
    input: z.strictObject({
      project: where,
      name: text.optional(),
      existing: flag,
      orRemoved: flag.describe('Or else the last that had the name. It has `removedAt`.'),
    }),
    output: shapes.workspace.or(shapes.removed),
  },
  'GET /workspaces/:workspace': { output: shapes.workspace },
  'PATCH /workspaces/:workspace': {
    input: z.strictObject({ labels: labels.optional(), ttlSeconds: seconds.nullable().optional() }),
    output: shapes.workspace,
  },
  'DELETE /workspaces/:workspace': {
    input: z.strictObject({
      force: flag,
      collect: flag,
      forget: flag.describe('Erase its files and evidence at once, which needs an admin.'),
      temporary: flag.describe('Erase its files at once, and for an admin its evidence too.'),
    }),
    output: shapes.removal,
  },
  'POST /removed/:id/undo': { output: shapes.created },
  'DELETE /removed/:id/files': {},
  'POST /workspaces/:workspace/forks': {
    input: z.strictObject({
      name: text,
      at: text.optional(),
      count: z.int().min(1).optional(),
      filesOnly: flag.describe("Without a virtual machine's memory, as also with `agent` or `policy`."),
      agent: text.optional().describe('It gets the rules that pawl.yaml gives this agent.'),
      ...workspaceOptions,
    }),
    output: z.array(shapes.created),
  },
  'GET /workspaces/:workspace/attempt': { output: shapes.attempt },
  'POST /workspaces/:workspace/pause': { output: shapes.transition },
  'POST /workspaces/:workspace/resume': { input: z.strictObject({ ambient }), output: shapes.transition },
  'POST /workspaces/:workspace/stop': { input: z.strictObject({ force: flag }), output: shapes.transition },
  'POST /workspaces/:workspace/resize': {
    input: z.strictObject({
      cpus: z.number().min(LEAST_CPUS).max(4096).nullish(),
      memory: z
        .int()
        .min(LEAST_MEMORY, `must be at least ${formatBytes(LEAST_MEMORY)}`)
        .nullish(),
    }),
    output: shapes.transition,
  },
  'POST /workspaces/:workspace/setup': { input: z.strictObject({ ambient }), output: shapes.onlyNotices },
} as const
