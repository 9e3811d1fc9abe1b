// The Review tab: the pending changes, with buttons to approve, reject, apply and revert them.

import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import type { ReviewSummary } from '../../protocol/record.ts'
import { Changes } from '../changes/changes.tsx'
import { Empty } from '../parts.tsx'
import { ForecastContext, useForecast } from '../preflight/forecast.ts'
import { PreflightPanel } from '../preflight/panel.tsx'
import { useScene } from '../scene.ts'
import { FileActions } from './file-actions.tsx'
import { Header } from './header.tsx'

export function Review({ standing }: { standing: ReviewSummary }): JSX.Element {
  const { workspace } = useScene()
  const forecast = useForecast(standing)
  const gitFiles = forecast.git.value?.flatMap(({ files }) => files) ?? []
  const pending = useMemo(
    () => [...standing.changes.filter(({ applied }) => !applied), ...gitFiles, ...standing.outside],
    [standing, JSON.stringify(gitFiles)],
  )
  return (
    <ForecastContext.Provider value={forecast}>
      <div class="review">
        <Header standing={standing} />
        <PreflightPanel state={standing.state} />
        {pending.length > 0 ? (
          <Changes
            workspace={workspace.id}
            changes={pending}
            version={standing.state}
            actions={(entry, shown) => <FileActions entry={entry} state={entry.change ? shown : standing.state} />}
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
