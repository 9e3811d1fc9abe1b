// Implements the SDK's `files` with pawl's own file operations. Each is a step, and the rules apply to it.
import { z } from 'zod'
import { flag, parse, RAW_ANSWERS, sendPart, text } from '../../api/index.ts'
import { listFiles, makeDirectory, moveFile, readFile, removeFile } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { PATH_DEPTH } from '../../model/limits.ts'
import type { InnerCall, InnerRoutes } from './call.ts'
import { entryOf, pathIn, statOf, unlessMissing } from './entries.ts'
import { streaming, unary } from './rpc.ts'
import { upload } from './upload.ts'
import { watchDirectory } from './watch.ts'

/** The Connect protocol omits an empty string, so the path has a default. */
const atPath = z.object({ path: text.default('') })
const named = z.object({ path: text.min(1) })

export const FILE_ROUTES: InnerRoutes = {
  'GET /files': download,
  'POST /files': upload,
  'POST /filesystem.Filesystem/Stat': unary(atPath, async (call, { path }) => ({
    entry: entryOf(call.sandbox, await statOf(call, path)),
  })),
  'POST /filesystem.Filesystem/ListDir': unary(
    atPath.extend({ depth: z.int().min(1).default(1) }),
    async ({ sandbox, identity }, { path, depth }) => {
      const files = await listFiles(sandbox, identity, pathIn(sandbox, path), Math.min(depth, PATH_DEPTH))
      return { entries: files.map((file) => entryOf(sandbox, file)) }
    },
  ),
  'POST /filesystem.Filesystem/MakeDir': unary(named, async (call, { path }) => {
    const present = await unlessMissing(statOf(call, path))
    // The SDK takes a conflict to mean that the directory is there.
    if (present)
      throw new PawlError(present.type === 'directory' ? 'conflict' : 'invalid', `${path} exists, as a ${present.type}`)
    await makeDirectory(call.sandbox, call.identity, pathIn(call.sandbox, path))
  }),
  'POST /filesystem.Filesystem/Move': unary(
    z.object({ source: text.min(1), destination: text.min(1) }),
    async (call, { source, destination }) => {
      const { sandbox, identity } = call
      await moveFile(sandbox, identity, pathIn(sandbox, source), pathIn(sandbox, destination))
      return { entry: entryOf(sandbox, await statOf(call, destination)) }
    },
  ),
  'POST /filesystem.Filesystem/Remove': unary(named, async ({ sandbox, identity }, { path }) => {
    await unlessMissing(removeFile(sandbox, identity, pathIn(sandbox, path), true))
  }),
  'POST /filesystem.Filesystem/WatchDir': streaming(
    atPath.extend({ recursive: flag, includeEntry: flag }),
    { keepalive: {} },
    watchDirectory,
  ),
}

async function download({ sandbox, identity, query, response, gone }: InnerCall): Promise<void> {
  const { path } = parse(named, { path: query.get('path') })
  response.setHeader('content-type', RAW_ANSWERS.bytes)
  await readFile(sandbox, identity, pathIn(sandbox, path), { output: (bytes) => sendPart(response, bytes), gone })
  response.end()
}
