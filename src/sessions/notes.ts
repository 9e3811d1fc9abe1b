// Writes notes, and promotes artifacts from `wip/` to `done/`. Both functions take the workspace's lock themselves.

import { AgentView, isPerson, type Rewriting, rewrite } from '../history/index.ts'
import { AGENT_FILES } from '../model/agent-files.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { toText } from '../model/paths.ts'
import { worded } from '../model/wording.ts'
import type { Moved } from '../protocol/api.ts'
import { isMemory, isQuoted, judgeNote } from '../review/index.ts'
import { artifactName, changedMeanwhile, noSuchNote, notePath, verified } from '../state/notes.ts'
import { compose, restamp, type Source, takesStamp } from '../state/stamp.ts'
import { pathOf } from '../tree/layout.ts'
import type { Caller, Workspace } from '../workspace/index.ts'
import { checkFor, passCheck, type Setting } from './checks.ts'

export interface NewNote {
  path: string
  text: string
  source?: Source | undefined
  append?: boolean | undefined
  supersedes?: string | undefined
}

export function writeNote(workspace: Workspace, caller: Caller, note: NewNote): Promise<Moved> {
  const { text, append, source = isPerson(caller) ? 'user' : 'agent' } = note
  const path = notePath(note.path)
  const supersedes = note.supersedes && notePath(note.supersedes)
  if (source === 'user' && !isPerson(caller))
    throw new PawlError('forbidden', "an agent cannot stamp a note as the user's")
  if (source === 'ingested' && !takesStamp(path) && !path.toLowerCase().startsWith(`${AGENT_FILES.inbox}/`))
    throw new PawlError('invalid', `${path} takes no stamp, so it could not say that it was ingested`, {
      hint: `name it .md, or put it in ${AGENT_FILES.inbox}/`,
    })
  return workspace.withLock('none', async (locked) => {
    const moved = await rewrite(locked, caller, ['note', path], (view) => {
      if (supersedes && !view.bytes(supersedes)) throw noSuchNote(supersedes)
      const files: Rewriting['files'] = [
        [view.key(path), compose(path, text, view.text(path), { source, session: caller.session, append, supersedes })],
      ]
      // A memory note names what it supersedes in its own stamp, which takes effect only once that note is served.
      if (supersedes && supersedes !== path && !isMemory(path) && takesStamp(supersedes))
        files.push([view.key(supersedes), restamp(view.text(supersedes) ?? '', { status: 'superseded' })])
      return { files }
    })
    const view = new AgentView(locked)
    const [file] = isQuoted(path) ? view.files(path) : []
    const { status = 'served', reason } = file ? judgeNote(locked, file.key, file.entry, view.users) : {}
    if (status !== 'served')
      moved.notices.push(
        worded({
          code: 'unreviewed-notes',
          message: `${path} ${status === 'withheld' ? 'waits in quarantine' : 'is unreviewed, and stays in this workspace'}: ${reason}`,
          hint: prose`a person can accept it with ${cliIn(locked.subject)`memory accept ${path}`}`,
        }),
      )
    return moved
  })
}

/** Moves an artifact from `wip/` to `done/`, if the check passes on exactly that content. */
export async function promote(
  workspace: Workspace,
  caller: Caller,
  request: { path: string; check: string } & Setting,
): Promise<Moved> {
  const { wip, output, done } = AGENT_FILES
  const name = artifactName(request.path)
  const { from, key, checked } = await workspace.withLock('none', async (locked) => {
    const view = await AgentView.of(locked)
    const found = `${view.bytes(`${wip}/${name}`) ? wip : output}/${name}`
    return { from: found, key: view.key(found), checked: view.bytes(found) }
  })
  if (!checked) throw noSuchNote(`${wip}/${name}`)
  const overrides = { PAWL_ARTIFACT: toText(pathOf(workspace.layout, key)) }
  await passCheck(workspace, caller, checkFor(workspace, `artifact:${name}`, request.check), `promote ${name}`, {
    ...request,
    overrides,
  })
  return workspace.withLock('none', (locked) =>
    rewrite(locked, caller, ['promote', name], (view) => {
      if (!view.bytes(from)?.equals(checked)) throw changedMeanwhile(name)
      return {
        files: [
          [view.key(`${done}/${name}`), verified(name, checked), view.tree.at(key)?.mode],
          [key, undefined],
        ],
      }
    }),
  )
}
