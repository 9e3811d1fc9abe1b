// Notices that a process is about to use an `ask` folder.
import { tidy } from '../../linux/lookup.ts'
import { commandOf } from '../../linux/processes/processes.ts'
import type { Intent, Operand } from '../../linux/seccomp/traced-calls.ts'
import type { FolderLookup } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import { absolutePath, type Caller } from './callers.ts'

/** An absolute path or one that leads upward, alone or as an option's value. */
const PATH_ARGUMENT = /^(?:-[\w-]+=|-\w)?((?:\.\.)?\/.*)$/
const MOST_ARGUMENTS = 50

/**
 * Raises the question for an `ask` folder early: as soon as a process enters it, runs a program in it, or starts with
 * a path in it among its arguments. A program stats a file before it opens it, and a stat is not traced.
 */
export function folderLookupOf(
  gates: Gates,
  caller: Caller,
  intent: Intent,
  isNewProgram: boolean,
): FolderLookup | undefined {
  if (!gates.built.home) return undefined
  const words = isNewProgram ? commandOf(caller.proc).slice(1, MOST_ARGUMENTS) : []
  const operands = words.flatMap((word): Operand[] => {
    const path = PATH_ARGUMENT.exec(word)?.[1]
    return path ? [{ start: undefined, path, follow: true }] : []
  })
  if (intent.action === 'chdir' || intent.action === 'exec') operands.push(intent.file)
  const paths = operands.flatMap((operand) => absolutePath(caller, operand) || []).map(tidy)
  const [path] = paths.filter((each) => gates.expect(each) && gates.at(each)?.isFolder)
  return path === undefined ? undefined : { tag: caller.tag, pid: caller.pid, exe: caller.exe, op: 'look', path }
}
