// What the routes for the briefing, notes, memory and agents' hooks take and give.
import { z } from 'zod'
import { NOTE_BYTES } from '../../model/limits.ts'
import { formatBytes } from '../../model/units.ts'
import { SOURCES } from '../handoff.ts'
import { checking, flag, flagInQuery, paths, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const inAgentDirectory = text.describe('Relative to `.agent/`.')

export const sessionEndpoints = {
  'GET /workspaces/:workspace/briefing': { output: shapes.briefing },
  'GET /workspaces/:workspace/agents': { output: z.array(shapes.agentInfo) },
  'POST /workspaces/:workspace/notes': {
    input: z.strictObject({
      path: inAgentDirectory,
      text: z
        .string()
        .refine((given) => Buffer.byteLength(given) <= NOTE_BYTES, `a note has at most ${formatBytes(NOTE_BYTES)}`),
      source: z.enum(SOURCES).optional(),
      append: flag,
      supersedes: inAgentDirectory.optional(),
    }),
    output: shapes.moved,
  },
  'POST /workspaces/:workspace/notes/promote': {
    input: z.strictObject({ path: inAgentDirectory, check: text.regex(/\S/, 'must not be empty'), ...checking }),
    output: shapes.moved,
  },
  'GET /workspaces/:workspace/memory': {
    input: z.strictObject({ whole: z.string().optional().describe('The path of one whose `text` is wanted.') }),
    output: z.array(shapes.memory),
  },
  'POST /workspaces/:workspace/memory/review': {
    input: z.strictObject({
      verdict: z.enum(['accept', 'reject']),
      paths,
      seen: z.array(z.string()).optional().describe('Each must still have one of these ids.'),
    }),
    output: shapes.moved.extend({ paths: z.array(z.string()) }),
  },
  'POST /workspaces/:workspace/mcp': {},
  'POST /agent-hook': {
    input: z.strictObject({ searched: flagInQuery }),
    takesBytes: true,
    output: z.record(z.string(), z.unknown()),
  },
} as const
