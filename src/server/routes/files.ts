import { once } from 'node:events'
import { RAW_ANSWERS, streamTo } from '../../api/index.ts'
import {
  listFiles,
  makeDirectory,
  moveFile,
  readFile,
  removeFile,
  restartingServices,
  tooLargeFile,
  watchFiles,
  writeFile,
  writeFiles,
} from '../../exec/index.ts'
import { FILE_BYTES, PATH_DEPTH } from '../../model/limits.ts'
import { route } from '../route.ts'

export const fileRoutes = [
  route({
    at: 'GET /workspaces/:workspace/files/content',
    summary: 'Read a file. A viewer reads only inside the project',
    needs: 'viewer',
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
    handle({ workspace, identity, input, request, quotas }) {
      if (Number(request.headers['content-length']) > FILE_BYTES) throw tooLargeFile()
      return writeFile(workspace, identity, input, quotas.meter(identity, request.iterator({ destroyOnReturn: false })))
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/files/batch',
    summary: "Write several of the project's files as one step: all of them, or none",
    needs: 'agent',
    // What a command writes has to pass the tracer, which records where it came from.
    notInside: true,
    handle({ workspace, identity, input }) {
      const files = input.files.map(({ path, text = '', base64, mode }) => ({
        path,
        mode,
        content: base64 === undefined ? Buffer.from(text) : Buffer.from(base64, 'base64'),
      }))
      return restartingServices(workspace, identity, () =>
        workspace.withLock('none', (locked) => writeFiles(locked, identity, files)),
      )
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/files',
    summary: "A directory's entries, down to `depth` levels. With 0, the path itself",
    needs: 'viewer',
    handle: ({ workspace, identity, input }) =>
      listFiles(workspace, identity, input.path, Math.min(input.depth ?? 1, PATH_DEPTH)),
  }),
  route({
    at: 'POST /workspaces/:workspace/files/directories',
    summary: 'Make a directory, and those above it',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => makeDirectory(workspace, identity, input.path),
  }),
  route({
    at: 'POST /workspaces/:workspace/files/move',
    summary: 'Give a file or directory another path',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => moveFile(workspace, identity, input.from, input.to),
  }),
  route({
    at: 'DELETE /workspaces/:workspace/files',
    summary: 'Delete a file or directory',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => removeFile(workspace, identity, input.path, input.recursive),
  }),
  route({
    at: 'GET /workspaces/:workspace/files/watch',
    summary: 'What changes at or below a path. The first list is empty, and says that the watch has begun',
    needs: 'viewer',
    handle: ({ workspace, input, response, gone }) =>
      watchFiles(workspace, input.path, streamTo(response, 'lines'), gone),
  }),
]
