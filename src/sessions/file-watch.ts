// Copies the logins and chat history of running sessions to the host, and notices an interrupted turn there.

import { copyLoginsToHost } from '../access/index.ts'
import { outsideRequest } from '../model/request-context.ts'
import { logged } from '../store/index.ts'
import type { Locked, WorkingCopy, Workspace } from '../workspace/index.ts'
import { copyHistoryOut } from './history.ts'
import { endInterruptedTurn } from './hooks/hooks.ts'
import { followHost } from './logins.ts'
import { liveSessions, type Session } from './records.ts'

const LOOK_MS = 500

const tended = new WeakSet<WorkingCopy>()

/** Polls the workspace for as long as a session that has the host's history runs in it. */
export function watchSessionFiles(workspace: Workspace): void {
  const { workingCopy } = workspace
  const due = (): Session[] => liveSessions(workspace).filter(({ history }) => history)
  if (!workingCopy || tended.has(workingCopy) || due().length === 0) return
  tended.add(workingCopy)
  const copyOut = async (locked: Locked): Promise<void> => {
    if (workingCopy.paused || !workingCopy.channel.isOpen) return
    for (const { step } of due()) await copyLoginsToHost(locked, step)
    const files = due().flatMap(({ privateFiles = [] }) => privateFiles)
    const isAtRest = (path: string): boolean => !files.some((file) => file.path === path && file.writtenOver)
    await followHost(
      workspace,
      workingCopy,
      files.filter(({ path }) => isAtRest(path)),
    )
    for (const session of due()) copyHistoryOut(locked, session)
    for (const session of due()) await endInterruptedTurn({ workspace: locked, workingCopy, session })
  }
  setTimeout(async () => {
    if (!workspace.removed)
      await outsideRequest(
        () => workspace.withLock('none', copyOut).catch(logged('could not copy logins and history to the host')),
        workspace,
      )
    tended.delete(workingCopy)
    if (!workspace.removed) watchSessionFiles(workspace)
  }, LOOK_MS).unref()
}
