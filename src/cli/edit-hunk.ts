// Opens a hunk in the user's editor, for the answer `e`.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { shellWord } from '../model/units.ts'
import { type HunkVerb, MARKS, readEditedHunk } from '../protocol/edited-hunk.ts'

/** The hunk as the user saved it, and why it cannot be used, if it cannot. */
interface Edited {
  text: string
  problem?: string
}

/** Lets the user edit `draft`, a version of the hunk `original`. Returns undefined if they delete all of it. */
export async function editHunk(
  verb: HunkVerb,
  original: string,
  draft: string,
  fd: 1 | 2,
): Promise<Edited | undefined> {
  const { spawnSync } = await import('node:child_process')
  const { writes, removes } = MARKS[verb]
  const guide = [
    `Choose the lines to ${verb}.`,
    `To leave out a "${writes}" line, delete it.`,
    `To leave out a "${removes}" line, put a space in the place of its "${removes}".`,
    'To leave the hunk as it is, delete everything.',
  ]
  const { GIT_EDITOR, VISUAL, EDITOR } = process.env
  // Asked outside the project, Git names the user's own editor and never one from the repository's config.
  const directory = mkdtempSync(join(tmpdir(), 'pawl-hunk-'))
  try {
    // On Windows, Git's editor is a command for Git's own shell, which is not on PATH.
    const isWindows = process.platform === 'win32'
    const ofGit =
      !isWindows && spawnSync('git', ['var', 'GIT_EDITOR'], { cwd: directory, encoding: 'utf8' }).stdout?.trim()
    const editor = ofGit || GIT_EDITOR || VISUAL || EDITOR || (isWindows ? 'notepad' : 'vi')
    const file = join(directory, 'hunk.diff')
    writeFileSync(file, draft + guide.map((line) => `# ${line}\n`).join(''))
    const { status } = spawnSync(`${editor} ${isWindows ? `"${file}"` : shellWord(file)}`, {
      shell: true,
      stdio: ['inherit', fd, 'inherit'],
    })
    if (status !== 0) return { text: draft, problem: `the editor ${JSON.stringify(editor)} failed` }
    const text = readFileSync(file, 'utf8').replace(/(?<=^|\n)#[^\n]*\n?/g, '')
    if (text.trim() === '') return undefined
    const lines = readEditedHunk(verb, original, text)
    return 'problem' in lines ? { text, ...lines } : { text }
  } finally {
    rmSync(directory, { recursive: true, force: true })
  }
}
