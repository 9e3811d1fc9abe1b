import { once } from 'node:events'
import { z } from 'zod'
import {
  listFiles,
  makeDirectory,
  moveFile,
  readFile,
  removeFile,
  tooLargeFile,
  watchFiles,
  writeFile,
} from '../../exec/index.ts'
import { FILE_BYTES, PATH_DEPTH } from '../../model/limits.ts'
import * as shapes from '../../protocol/shapes.ts'
import { streamTo } from '../answers.ts'
import { countInQuery, flag, flagInQuery, text } from '../parse.ts'
import { RAW_ANSWERS, route } from '../route.ts'

const path = text.min(1).describe("Absolute, or relative to the workspace's directory.")
const mode = z
  .string()
  .regex(/^[0-7]{1,4}$/, 'must be octal')
  .transform((octal) => Number.parseInt(octal, 8))

export const fileRoutes = [
  route({
    at: 'GET /workspaces/:workspace/files/content',
    summary: 'Read a file. A viewer reads only inside the project',
    needs: 'viewer',
    input: z.strictObject({ path }),
    raw: 'bytes',
    async handle({ workspace, identity, input, response, gone }) {
      response.setHeader('content-type', RAW_ANSWERS.bytes)
      let drained: Promise<unknown> | undefined
      const output = async (bytes: Buffer): Promise<void> => {
        if (response.write(bytes)) return
        drained ??= once(response, 'drain', { signal: gone }).finally(() => (drained = undefined))
        await drained
      }
      await readFile(workspace, identity, input.path, { output, gone })
    },
  }),
  route({
    at: 'PUT /workspaces/:workspace/files/content',
    summary: 'Write a file, and make its directories',
    needs: 'agent',
    input: z.strictObject({ path, mode: mode.optional(), append: flagInQuery }),
    takesBytes: true,
    output: shapes.step,
    handle({ workspace, identity, input, request, quotas }) {
      if (Number(request.headers['content-length']) > FILE_BYTES) throw tooLargeFile()
      return writeFile(workspace, identity, input, quotas.meter(identity, request.iterator({ destroyOnReturn: false })))
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/files',
    summary: "A directory's entries, down to `depth` levels. With 0, the path itself",
    needs: 'viewer',
    input: z.strictObject({ path, depth: countInQuery.optional() }),
    output: z.array(shapes.file),
    handle: ({ workspace, identity, input }) =>
      listFiles(workspace, identity, input.path, Math.min(input.depth ?? 1, PATH_DEPTH)),
  }),
  route({
    at: 'POST /workspaces/:workspace/files/directories',
    summary: 'Make a directory, and those above it',
    needs: 'agent',
    input: z.strictObject({ path }),
    output: shapes.step,
    handle: ({ workspace, identity, input }) => makeDirectory(workspace, identity, input.path),
  }),
  route({
    at: 'POST /workspaces/:workspace/files/move',
    summary: 'Give a file or directory another path',
    needs: 'agent',
    input: z.strictObject({ from: path, to: path }),
    output: shapes.step,
    handle: ({ workspace, identity, input }) => moveFile(workspace, identity, input.from, input.to),
  }),
  route({
    at: 'DELETE /workspaces/:workspace/files',
    summary: 'Delete a file or directory',
    needs: 'agent',
    input: z.strictObject({ path, recursive: flag }),
    output: shapes.step,
    handle: ({ workspace, identity, input }) => removeFile(workspace, identity, input.path, input.recursive),
  }),
  route({
    at: 'GET /workspaces/:workspace/files/watch',
    summary: 'What changes at or below a path. The first list is empty, and says that the watch has begun',
    needs: 'viewer',
    input: z.strictObject({ path }),
    raw: 'lines',
    output: shapes.changes,
    handle: ({ workspace, input, response, gone }) =>
      watchFiles(workspace, input.path, streamTo(response, 'lines'), gone),
  }),
]
