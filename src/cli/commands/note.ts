import { isatty } from 'node:tty'
import { type Command, Option } from 'commander'
import type { NoteOptions } from '../../client/handoff/notes.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTE_BYTES } from '../../model/limits.ts'
import { formatBytes } from '../../model/units.ts'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'
import { say } from '../output.ts'
import { readText } from '../read-text.ts'

export function note(program: Command): void {
  workspaceVerb(program, 'note <path>', 'write stdin to .agent/PATH, stamped')
    .addOption(
      new Option('--source <source>', '`ingested` for text from outside, which then waits for review').choices([
        'agent',
        'user',
        'ingested',
      ]),
    )
    .option('--append', 'add to the end of what is there')
    .option('--supersedes <path>', 'the note that it replaces, which is then never served')
    .action(async (path: string, { source, append, supersedes, ...options }: Common & NoteOptions) => {
      const text = await readNote()
      const moved = await withWorkspace(options, (workspace) =>
        workspace.notes.write(path, text, { source, append, supersedes }),
      )
      reportMove(options, moved, 'it says that already')
    })
}

async function readNote(): Promise<string> {
  if (isatty(0)) say('type the note, and end it with Ctrl-D')
  const tooLarge = new PawlError('too-large', `a note has at most ${formatBytes(NOTE_BYTES)}. Nothing was written.`)
  const text = await readText(process.stdin, 'stdin', NOTE_BYTES, tooLarge)
  // In `cmd | pawl note`, a failed `cmd` gives empty input, which must not wipe the note.
  if (text.trim() === '') throw new PawlError('invalid', 'stdin is empty. Nothing was written.')
  return text
}
