// The part of the Review tab that says what an apply would run into, and what it would do in Git.
import type { JSX } from 'preact'
import { useContext } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import type { GitReview } from '../../protocol/preflight.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import { ForecastContext } from './forecast.ts'
import { GitChanges } from './git.tsx'
import { Obstacles } from './obstacles.tsx'

export function PreflightPanel({ standing }: { standing: ReviewSummary }): JSX.Element {
  const { preflight, git } = useContext(ForecastContext)
  // The page already says when it cannot reach the daemon.
  const error = [preflight.error, git.error].find((each) => each && each.code !== 'unavailable')
  return (
    <section class="preflight" aria-label="Before you apply">
      {error && <p class="finding doubt">Cannot tell what an apply would do: {printable(error.message)}</p>}
      {preflight.value && <Obstacles preflight={preflight.value} standing={standing} />}
      {git.value?.filter(hasMoreThanFiles).map((repository) => (
        <GitChanges key={repository.path} repository={repository} />
      ))}
    </section>
  )
}

/** Git's own files, such as hooks, are in the list of files. */
function hasMoreThanFiles({ operation, refs, staged, files }: GitReview): boolean {
  return operation !== undefined || refs.length + staged.length > 0 || files.length === 0
}
