// The Git trailers that tie a commit to its evidence.

import { oneLine } from '../model/text.ts'
import { withoutTokens } from '../model/tokens.ts'
import { EVIDENCE_TRAILER, type ReviewSummary } from '../protocol/record.ts'
import { evidenceId } from '../workspace/index.ts'

const TRAILER = /^([\w-]+: .*|\s+\S.*|\(cherry picked from .*)$/
const MOST_CHECKS = 20

/** Appends pawl's trailers to a commit message. Lines of the message that could pass for such trailers are quoted. */
export function withTrailers(message: string, standing: ReviewSummary): string {
  const { workspace, step, checks, approvals, policy } = standing
  const approval = approvals.find(({ status, verdict }) => status === 'holds' && verdict === 'approved')
  const trailers = [
    ['Pawl-Workspace', `${workspace}, step ${step}`],
    ...checks
      .slice(0, MOST_CHECKS)
      .map(({ name, status, external }) => ['Pawl-Check', `${name} ${status}${external ? ', external' : ''}`]),
    ...(approval ? [['Pawl-Approved-By', approval.by]] : []),
    ['Pawl-Policy', policy],
    [EVIDENCE_TRAILER, evidenceId(standing)],
  ].map(([key, value = '']) => `${key}: ${oneLine(withoutTokens(value), 200)}`)
  const text = message.trimEnd().replace(/^(?=pawl-[\w-]+\s*:)/gim, '> ')
  const paragraphs = text.split(/\n\s*\n/)
  const endsInTrailers =
    paragraphs.length > 1 &&
    paragraphs
      .at(-1)
      ?.split('\n')
      .every((line) => TRAILER.test(line))
  return `${text}${endsInTrailers ? '\n' : '\n\n'}${trailers.join('\n')}`
}
