// The actions that get past a held-back change, or past commits that conflict.
import type { JSX } from 'preact'
import { PawlError } from '../../model/errors.ts'
import { abridge } from '../../model/units.ts'
import type { Preflight } from '../../protocol/preflight.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { json, patchOf } from '../api.ts'
import { Patch } from '../changes/patch.tsx'
import { useLoad } from '../hooks.ts'
import { Await, Name } from '../parts.tsx'
import { CheckWarning } from '../review/check-warning.tsx'
import { runApply } from '../review/outcome.ts'
import type { Known } from '../scene.ts'
import type { Forecast } from './forecast.ts'
import { Words } from './group.tsx'
import { ApplyAllDetails } from './warnings.tsx'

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
    async run(fields) {
      const shown = fields?.get('state')?.toString()
      if (!shown) throw new PawlError('refused', 'the change was not shown yet, so it was not applied')
      return runApply(id, { paths: [path], state: shown })
    },
  }
}

function HeldPatch({ workspace, path }: { workspace: number; path: string }): JSX.Element {
  const patch = useLoad(path, 0, () => patchOf(workspace, [path], undefined))
  return (
    <div class="held-patch wide">
      <Await loaded={patch}>
        {({ text, versions, state }) => (
          <>
            <input type="hidden" name="state" value={state} />
            <Patch text={withFileNames(text)} versions={versions} />
          </>
        )}
      </Await>
    </div>
  )
}

/** `Patch` leaves out a file's name, so the patch of a directory gets a note above each file. */
function withFileNames(patch: string): string {
  const header = /(?<=^|\n)diff --git "?a\/[^\n]* "?b\/([^\n]*?)"?(?=\n)/g
  return (patch.match(header)?.length ?? 0) > 1 ? patch.replace(header, '$&\nFile $1') : patch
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

export function forceAction({ id }: Known, standing: ReviewSummary, known: Forecast, paths: string[]): Action {
  const { state, checks } = standing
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
        <ApplyAllDetails workspace={id} standing={standing} known={known} isForced />
        <CheckWarning checks={checks} />
      </>
    ),
    run: () => runApply(id, { state, force: true }),
  }
}
