import { isatty } from 'node:tty'
import { type Command, Option } from 'commander'
import type { NoteOptions } from '../../client/handoff/notes.ts'
import { decodeText } from '../../model/encoding.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTE_BYTES } from '../../model/limits.ts'
import { formatBytes } from '../../model/units.ts'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'
import { say } from '../output.ts'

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
      const text = await readText()
      const moved = await withWorkspace(options, (workspace) =>
        workspace.notes.write(path, text, { source, append, supersedes }),
      )
      reportMove(options, moved, 'it says that already')
    })
}

async function readText(): Promise<string> {
  if (isatty(0)) say('type the note, and end it with Ctrl-D')
  let bytes = Buffer.alloc(0)
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk])
    if (bytes.length > NOTE_BYTES)
      throw new PawlError('too-large', `a note has at most ${formatBytes(NOTE_BYTES)}. Nothing was written.`)
  }
  const text = decodeText(bytes, 'stdin')
  // In `cmd | pawl note`, a failed `cmd` gives empty input, which must not wipe the note.
  if (text.trim() === '') throw new PawlError('invalid', 'stdin is empty. Nothing was written.')
  return text
}
