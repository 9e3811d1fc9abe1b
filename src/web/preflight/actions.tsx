// The actions that get past a held-back change, or past commits that conflict.
import type { JSX } from 'preact'
import { abridge } from '../../model/units.ts'
import type { Preflight } from '../../protocol/preflight.ts'
import type { Action } from '../actions/action.ts'
import { json, patchOf } from '../api.ts'
import { Patch } from '../changes/patch.tsx'
import { useLoad } from '../hooks.ts'
import { Await, Name } from '../parts.tsx'
import { runApply } from '../review/outcome.ts'
import type { Known } from '../scene.ts'
import { Words } from './group.tsx'

export function applyHeldAction({ id }: Known, { path, reason }: Preflight['heldBack'][number], state: string): Action {
  return {
    label: 'Apply anyway',
    title: `Apply ${path} anyway`,
    seen: state,
    workspace: id,
    details: (
      <>
        <p class="warning">
          It is held back because <Words of={reason} />.
        </p>
        <HeldPatch workspace={id} path={path} />
      </>
    ),
    run: () => runApply(id, { paths: [path], state }),
  }
}

function HeldPatch({ workspace, path }: { workspace: number; path: string }): JSX.Element {
  const patch = useLoad(path, 0, () => patchOf(workspace, [path], undefined))
  return (
    <div class="held-patch wide">
      <Await loaded={patch}>{({ text, versions }) => <Patch text={text} versions={versions} />}</Await>
    </div>
  )
}

export function startRebaseAction({ id }: Known, state: string, branch: string): Action {
  return {
    label: 'Start the rebase',
    title: `Start the rebase of ${branch} in the workspace`,
    seen: state,
    workspace: id,
    details: (
      <p>
        Git stops at the first commit that conflicts, and marks the lines. You or the agent then finish the rebase in
        the workspace. Your files stay as they are.
      </p>
    ),
    async run() {
      const { notices } = await json(`POST /workspaces/${id}/sync`, { markers: true })
      return { text: `Started the rebase of ${branch}`, hint: notices.map(({ message }) => message).join('\n') }
    },
  }
}

export function forceAction({ id }: Known, state: string, paths: string[]): Action {
  return {
    label: 'Let the workspace win',
    title: 'Apply all, and let the workspace win',
    seen: state,
    workspace: id,
    details: (
      <>
        <p>The workspace's commits go on top of yours, and all other pending changes are applied. You can undo it.</p>
        <p class="warning">
          The workspace's version replaces yours in every conflict: in <Name of={abridge(paths)} />, and in any edit of
          yours that is not committed.
        </p>
      </>
    ),
    run: () => runApply(id, { state, force: true }),
  }
}
