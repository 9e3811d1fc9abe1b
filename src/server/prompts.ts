// Adds prompts to the steps in an answer. Steps are read without them, so no other answer can give one away.

import type { History } from '../evidence/index.ts'
import type { Outline } from '../protocol/record.ts'
import type { Identity } from './identity.ts'

/**
 * Gives each prompt its text and each session its whole command, with every word cut to `most` characters. An agent
 * gets only those of its own session.
 */
export function withPrompts<T extends Outline>({ log }: History, identity: Identity, steps: T[], most?: number): T[] {
  return steps.map((step) => {
    const maySee = identity.role !== 'agent' || (step.session !== undefined && step.session === identity.session)
    const said = maySee && (step.kind === 'prompt' || step.agent) ? log.prompts.of(step.step) : undefined
    const words = said?.map((word) => word.slice(0, most))
    return words ? { ...step, ...(step.agent ? { command: words } : { prompt: words[0] }) } : step
  })
}
