// Writes several files as one step. The new tree is built first and then checked out, so it has all of them or none.
import { gateAt, gatesOf, ruleFor } from '../../access/index.ts'
import { rewrite } from '../../history/index.ts'
import { type ErrorCode, PawlError } from '../../model/errors.ts'
import { type BytePath, parentOf, readable, toBytes } from '../../model/paths.ts'
import type { Moved } from '../../protocol/api.ts'
import { isOutside, keyOf, shownKey, shownPath } from '../../tree/layout.ts'
import type { Caller, Locked } from '../../workspace/index.ts'
import { absolutePath } from './helpers.ts'

const PATHS_LOGGED = 20
const ON_ITS_OWN = 'write that file on its own'

export interface BatchedFile {
  path: string
  content: Buffer
  mode?: number | undefined
}

/** Logs no step if every file has that content and mode already. */
export function writeFiles(workspace: Locked, caller: Caller, files: BatchedFile[]): Promise<Moved> {
  workspace.project.rulebook.checkTrusted()
  const keyed = files.map((file) => ({ ...file, path: toBytes(absolutePath(workspace, file.path)) }))
  const shown = keyed.map(({ path }) => readable(shownPath(workspace.layout, path)))
  const words = ['write', ...shown.slice(0, PATHS_LOGGED), ...(shown.length > PATHS_LOGGED ? ['…'] : [])]
  return rewrite(workspace, caller, words, () => {
    const seen = new Set<BytePath>()
    for (const { path } of keyed) {
      if (seen.has(path)) throw refusal(workspace, path, 'invalid', 'it is in the batch twice')
      seen.add(path)
      checkWritable(workspace, path)
    }
    return {
      kind: 'file',
      files: keyed.map(({ path, content, mode }) => [keyOf(workspace.layout, path), content, mode]),
    }
  })
}

/** Refuses a path that only a process in the workspace could follow, or ask about. */
function checkWritable(workspace: Locked, path: BytePath): void {
  const key = keyOf(workspace.layout, path)
  if (isOutside(key))
    throw refusal(workspace, path, 'invalid', 'it is outside the project, or under `skip:`', ON_ITS_OWN)
  const { rule = 'allow', source } = ruleFor(workspace, path) ?? {}
  if (rule !== 'allow') throw refusal(workspace, path, 'forbidden', `its rule is ${rule} (${source})`)
  // Commands see a read-only substitute for some files that no rule names, such as `.git/info/exclude`.
  if (gateAt(gatesOf(workspace), path)?.standIn !== undefined)
    throw refusal(workspace, path, 'forbidden', 'the workspace sees a read-only substitute for it')
  for (let at = key; at !== ''; at = parentOf(at))
    if (workspace.state.head.at(at)?.type === 'link')
      throw refusal(workspace, path, 'invalid', `${readable(shownKey(workspace.layout, at))} is a symlink`, ON_ITS_OWN)
}

function refusal({ layout }: Locked, path: BytePath, code: ErrorCode, why: string, hint?: string): PawlError {
  const shown = readable(shownPath(layout, path))
  return new PawlError(code, `cannot write ${shown}: ${why}. Nothing was written.`, { hint, paths: [shown] })
}
