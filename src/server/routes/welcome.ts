// Starts new workspaces, and removes them again if their `setup:` fails.
import { withCallerEnv } from '../../access/index.ts'
import { ensureReady, provision } from '../../exec/index.ts'
import { removeWorkspace } from '../../maintenance/index.ts'
import { noticeOf, PawlError } from '../../model/errors.ts'
import { cliIn, cliOption, prose } from '../../model/hints.ts'
import { fewAtOnce } from '../../model/locks.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Created } from '../../protocol/live.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Call } from '../route.ts'

type Creating = Call<{ ambient?: Record<string, string>; start?: boolean }>

/**
 * Starts the workspaces that one request has made. If `setup:` fails in any, all are removed, so that the request can
 * be repeated with the same names. Any other failure to start is only a notice, since the next use tries again.
 */
export async function welcome(call: Creating, workspaces: Workspace[]): Promise<Created[]> {
  const throttled = fewAtOnce()
  const outcomes = await Promise.all(workspaces.map((each) => throttled(() => start(call, each))))
  const failed = outcomes.findIndex((notices) => notices[0]?.code === 'setup-failed')
  const [culprit, notice] = [workspaces[failed], outcomes[failed]?.[0]]
  if (culprit && notice) {
    const error = setupFailure(culprit, notice)
    for (const each of workspaces.filter(({ removed }) => !removed))
      await each.withLock('none', (locked) => removeWorkspace(call.registry, locked, { force: true, keep: 'files' }))
    throw error
  }
  return workspaces.map((each, at) => ({
    ...each.info,
    notices: [...each.pendingNotices.splice(0), ...(outcomes[at] ?? [])],
  }))
}

export async function welcomeOne(call: Creating, workspace: Workspace): Promise<Created> {
  return (await welcome(call, [workspace]))[0] as Created
}

async function start({ identity, input }: Creating, workspace: Workspace): Promise<Notice[]> {
  if (input.start === false) return []
  // A new virtual machine boots at once, so that its maker learns how it runs, or why it does not.
  const ready = !workspace.engine.usesHostSystem && !workspace.ownership.forkedFrom ? ensureReady : provision
  return ready(workspace, withCallerEnv(identity, input.ambient)).catch((error) => [noticeOf(error)])
}

function setupFailure({ id, name, subject, log }: Workspace, { message }: Notice): PawlError {
  const { step = 0 } = log.ofType('started').findLast(({ trigger }) => trigger === 'setup') ?? {}
  const removed = cliIn({ ...subject, workspace: `${name}@${id}`, isRemoved: true })
  return new PawlError('setup-failed', `${name} was not kept, because ${message}`, {
    hint: prose`see all its output with ${removed`show ${step} --output`}, or make it without setup by adding ${cliOption('--no-setup', '`start: false`')}`,
  })
}
