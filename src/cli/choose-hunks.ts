// Asks about one hunk after another, as `git add --patch` does.

import { isatty } from 'node:tty'
import type { Workspace } from '../client/workspace.ts'
import { cliIn, prose } from '../model/hints.ts'
import { printable } from '../model/text.ts'
import { worded } from '../model/wording.ts'
import type { Hunk } from '../protocol/api.ts'
import type { HunkVerb as Verb } from '../protocol/edited-hunk.ts'
import { type Common, subjectFor, waitFor } from './context.ts'
import { editHunk } from './edit-hunk.ts'
import { colorsFor, warn, write } from './output.ts'

type Ask = (question: string) => Promise<string>

interface Asked extends Hunk {
  /** Undefined until it has been answered. */
  isChosen?: boolean | undefined
  edited?: string | undefined
}

const SUBJECTS: Record<Hunk['kind'], string> = {
  added: 'addition',
  deleted: 'deletion',
  renamed: 'rename',
  mode: 'mode change',
  modified: 'this hunk',
}

/** Returns the hunks at `paths` that the user chooses. With `--json` the dialogue goes to stderr. */
export async function askForHunks(
  verb: Verb,
  workspace: Workspace,
  paths: string[],
  { json }: Common,
): Promise<Hunk[]> {
  const all = await waitFor(workspace.hunks({ paths }))
  // A row of `y`s must not deliver what the host would run, so those files have to be named here too.
  const isHeld = ({ heldBack }: Hunk): boolean => verb === 'apply' && heldBack !== undefined
  const held = new Map(all.filter(isHeld).map(({ path, heldBack }) => [path, heldBack]))
  const chosen = await chooseHunks(
    verb,
    all.filter((hunk) => !isHeld(hunk)),
    json ? 2 : 1,
  )
  if (held.size > 0) {
    const message = `held back:${[...held].map(([path, reason]) => `\n  ${printable(path)}: ${reason}`).join('')}`
    warn(
      worded({
        message,
        hint: prose`name it to choose among its hunks: ${cliIn(subjectFor(workspace))`apply --patch PATH`}`,
      }),
    )
  }
  return chosen
}

/** Reads the answers from stdin, a line each. The end of the input counts as `q`. The dialogue goes to `fd`. */
async function chooseHunks(verb: Verb, hunks: Hunk[], fd: 1 | 2): Promise<Hunk[]> {
  const files = new Map<string, Asked[]>()
  for (const hunk of hunks) {
    const name = hunk.pathBase64 ?? `/${hunk.path}`
    if (!files.get(name)?.push({ ...hunk })) files.set(name, [{ ...hunk }])
  }
  // The terminal stays in its usual mode, so Ctrl-C ends the process before anything is changed.
  const { createInterface } = await import('node:readline')
  const input = createInterface({ input: process.stdin, terminal: false })
  const lines = input[Symbol.asyncIterator]()
  const ask = async (question: string): Promise<string> => {
    write(fd, colorsFor(fd).bold(colorsFor(fd).blue(question)))
    const { done, value } = await lines.next()
    if (done || !isatty(0)) write(fd, '\n')
    return done ? 'q' : value.trim()
  }
  try {
    for (const file of files.values()) if ((await chooseInFile(verb, file, fd, ask)) === 'quit') break
  } finally {
    input.close()
  }
  return [...files.values()].flat().filter(({ isChosen }) => isChosen)
}

/** Sets `isChosen` on a file's hunks, and replaces those that the user splits with their parts. */
async function chooseInFile(verb: Verb, hunks: Asked[], fd: 1 | 2, ask: Ask): Promise<'quit' | undefined> {
  const colors = colorsFor(fd)
  const [{ path, kind } = { path: '', kind: 'modified' }] = hunks
  write(fd, `${colors.bold(`${kind === 'mode' ? 'modified' : kind} ${printable(path)}`)}\n`)
  const isOpen = ({ isChosen }: Asked): boolean => isChosen === undefined
  /** The next hunk without an answer. After the last, that is one which was skipped. */
  const nextOpen = (at: number): number => {
    const later = hunks.findIndex((hunk, index) => index > at && isOpen(hunk))
    return later < 0 ? hunks.findIndex(isOpen) : later
  }
  let isShown = false
  for (let at = 0, hunk = hunks[at]; hunk; hunk = hunks[at]) {
    if (!isShown) write(fd, painted(hunk.edited ?? hunk.text, fd))
    const earlier = hunks.findLastIndex((each, index) => index < at && isOpen(each))
    const keys = meanings(verb, {
      j: nextOpen(at) > at,
      J: at < hunks.length - 1,
      k: earlier >= 0,
      K: at > 0,
      s: hunk.parts && !hunk.edited,
      // Bytes that are not UTF-8 were replaced in the text, and would not come back from the editor.
      e: hunk.kind === 'modified' && hunk.header && !hunk.text.includes('\ufffd'),
    })
    const subject = hunk.kind === 'modified' && !hunk.header ? 'this change' : SUBJECTS[hunk.kind]
    const question = `${verb === 'apply' ? 'Apply' : 'Discard'} ${subject} [${[...keys.keys()].join(',')}]? `
    const typed = await ask(`(${at + 1}/${hunks.length}) ${question}`)
    const answer = /^(yes|no|[ynqade])$/i.test(typed) ? typed.charAt(0).toLowerCase() : typed
    isShown = answer === '?' || !keys.has(answer)
    if (isShown) {
      if (answer) write(fd, colors.red([...keys].map(([key, meaning]) => `${key} - ${meaning}\n`).join('')))
    } else if (answer === 'q') return 'quit'
    else if (answer === 's') {
      const parts = hunk.parts?.map((part) => ({ ...hunk, ...part, parts: undefined, isChosen: undefined })) ?? []
      hunks.splice(at, 1, ...parts)
      write(fd, `${colors.bold(`Split into ${parts.length} hunks.`)}\n`)
    } else if (answer === 'e') {
      const edited = await editUntilValid(verb, hunk, fd, ask)
      if (edited === undefined) continue
      hunks[at] = { ...hunk, edited, isChosen: true }
      at = nextOpen(at)
    } else {
      if (answer === 'y' || answer === 'n') hunk.isChosen = answer === 'y'
      if (answer === 'a' || answer === 'd')
        for (const each of hunks.slice(at).filter(isOpen)) each.isChosen = answer === 'a'
      at = { J: at + 1, K: at - 1, k: earlier, p: at }[answer] ?? nextOpen(at)
    }
  }
  return undefined
}

/** Returns the hunk as the user edited it, or undefined if they give up. */
async function editUntilValid(verb: Verb, hunk: Asked, fd: 1 | 2, ask: Ask): Promise<string | undefined> {
  let edited = await editHunk(verb, hunk.text, hunk.edited ?? hunk.text, fd)
  while (edited?.problem) {
    write(fd, colorsFor(fd).red(`Cannot use the edited hunk: ${printable(edited.problem)}\n`))
    if (!/^y(es)?$/i.test(await ask('Edit it again [y,n]? '))) return undefined
    edited = await editHunk(verb, hunk.text, edited.text, fd)
  }
  return edited?.text
}

/** The answers that can be given, with what each does. `possible` says which of the optional ones can. */
function meanings(verb: Verb, possible: Record<string, unknown>): Map<string, string> {
  const all = {
    y: `${verb} this hunk`,
    n: `do not ${verb} this hunk`,
    q: `quit; ${verb} only the hunks chosen so far`,
    a: `${verb} this hunk and all later hunks in the file`,
    d: `do not ${verb} this hunk or any of the later hunks in the file`,
    k: 'leave this hunk undecided, and see the previous undecided hunk',
    K: 'leave this hunk undecided, and see the previous hunk',
    j: 'leave this hunk undecided, and see the next undecided hunk',
    J: 'leave this hunk undecided, and see the next hunk',
    s: 'split this hunk into smaller hunks',
    e: 'choose lines of this hunk in an editor',
    p: 'print this hunk again',
    '?': 'print this help',
  }
  return new Map(Object.entries(all).filter(([key]) => !(key in possible) || possible[key]))
}

function painted(text: string, fd: 1 | 2): string {
  const colors = colorsFor(fd)
  const paints: Record<string, (line: string) => string> = { '+': colors.green, '-': colors.red, '@': colors.cyan }
  return printable(text, '\n\t').replace(/^.+$/gm, (line) => paints[line.charAt(0)]?.(line) ?? line)
}
