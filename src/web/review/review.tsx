// The Review tab: the pending changes, with buttons to approve, reject, apply and revert them.

import type { JSX } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { ReviewSummary } from '../../protocol/record.ts'
import { Changes } from '../changes/changes.tsx'
import { usePlacedFile } from '../changes/place.ts'
import type { Target } from '../changes/target.ts'
import { useComments } from '../comments/comments.ts'
import { CommentCount, CommentsOutsideDiff, commentSlots } from '../comments/in-diff.tsx'
import { CommentList } from '../comments/list.tsx'
import { Empty } from '../parts.tsx'
import { ForecastContext, useForecast } from '../preflight/forecast.ts'
import { PreflightPanel } from '../preflight/panel.tsx'
import { useScene } from '../scene.ts'
import { FileActions } from './file-actions.tsx'
import { Header } from './header.tsx'
import { useHunks } from './hunks.tsx'

export function Review({ standing: latest }: { standing: ReviewSummary }): JSX.Element {
  const { workspace, mayReview } = useScene()
  const [comments, standing] = useComments(latest)
  const [target, setTarget] = useState<Target>()
  useEffect(() => setTarget(undefined), [target])
  const forecast = useForecast(standing)
  const gitFiles = forecast.git.value?.flatMap(({ files }) => files) ?? []
  const pending = useMemo(
    () => [...standing.changes.filter(({ applied }) => !applied), ...gitFiles, ...standing.outside],
    [standing, JSON.stringify(gitFiles)],
  )
  const hunks = useHunks(standing.state)
  const placed = usePlacedFile(workspace.id, pending)
  return (
    <ForecastContext.Provider value={forecast}>
      <div class="review">
        <Header standing={standing} />
        <PreflightPanel standing={standing} />
        <CommentList comments={comments} pending={pending} onGo={setTarget} />
        {pending.length > 0 ? (
          <Changes
            workspace={workspace.id}
            changes={pending}
            version={standing.state}
            actions={(entry, shown) => <FileActions entry={entry} state={entry.change ? shown : standing.state} />}
            patchSlots={(entry, shown) => ({
              ...commentSlots(comments, entry, mayReview),
              hunkActions: hunks.hunkActions(entry, shown),
            })}
            abovePatch={(entry, patch) => (
              <>
                {hunks.abovePatch(entry)}
                <CommentsOutsideDiff comments={comments} entry={entry} patch={patch} />
              </>
            )}
            marks={(entry) => <CommentCount comments={comments} entry={entry} />}
            target={target ?? placed}
          />
        ) : (
          <Empty title="No files are pending">
            What an agent changes in this workspace waits here until you apply it.
          </Empty>
        )}
      </div>
    </ForecastContext.Provider>
  )
}
