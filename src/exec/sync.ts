// Finishes a `sync --markers` whose rebase has conflicts, by running that rebase with the workspace's own Git.
import { PAWL_IDENTITY } from '../git/index.ts'
import { type Synced, sync } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Moved } from '../protocol/api.ts'
import { operationInProgress } from '../tree/git/operations.ts'
import type { Caller, Workspace } from '../workspace/index.ts'
import { DETACHED, startRun } from './run.ts'

/** Call without the workspace's lock. */
export async function runRebase(workspace: Workspace, caller: Caller, { rebase, ...synced }: Synced): Promise<Moved> {
  if (!rebase) return synced
  const job = { ...DETACHED, command: rebase, asItIs: true, overrides: { GIT_EDITOR: 'true' } }
  const { step } = await (await startRun(workspace, caller, job)).result
  const pawl = cliIn(workspace.subject)
  const operation = operationInProgress(workspace.store, workspace.state.head.subtree(workspace.layout.gitDir))
  if (operation) {
    // A merge that was begun in pawl's name is finished in it too, because Git inside may have no identity.
    const { name, email } = PAWL_IDENTITY
    const goOn = rebase.includes(`user.email=${email}`)
      ? pawl`run -- git -c user.name=${name} -c user.email=${email} commit --no-edit`
      : pawl`run -- git ${operation} --continue`
    const notice = worded({
      code: 'unresolved-conflict',
      message: `the ${operation} has stopped at a conflict, in the workspace`,
      hint: prose`resolve it there, \`git add\` the files, and go on with ${goOn}; or give up with ${pawl`run -- git ${operation} --abort`}`,
    })
    return { step, notices: [...synced.notices, notice] }
  }
  if (step.exitCode !== 0) {
    throw new PawlError('refused', 'cannot sync: Git could not rebase in the workspace', {
      hint: prose`see why with ${pawl`show ${step.step} --output`}`,
    })
  }
  // The workspace's own settings, such as a merge driver, have resolved the conflict.
  const rest = await workspace.withLock('none', (locked) => sync(locked, caller, true))
  const notices = [...synced.notices, ...rest.notices]
  if (rest.rebase && rest.rebase.join() !== rebase.join()) return runRebase(workspace, caller, { ...rest, notices })
  return { step: rest.step ?? step, notices }
}
