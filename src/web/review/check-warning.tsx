// The warning that a confirmation gives about checks that have not passed.

import type { JSX } from 'preact'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { ReviewSummary } from '../../protocol/record.ts'

export function CheckWarning({ checks }: Pick<ReviewSummary, 'checks'>): JSX.Element | null {
  const doubts = checks
    .filter(({ status }) => status !== 'fresh')
    .map(({ name, status }) => `${printable(name)} ${status === 'failed' ? 'has' : 'is'} ${status}`)
  return doubts.length > 0 ? <p class="warning">{abridge(doubts)}.</p> : null
}
