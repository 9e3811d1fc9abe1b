/** The agents that pawl knows, by the names of their programs. */
export const KNOWN_AGENTS = ['claude', 'codex', 'gemini', 'opencode'] as const

export type KnownAgent = (typeof KNOWN_AGENTS)[number]

export function knownAgentOf([program = '']: string[]): KnownAgent | undefined {
  return KNOWN_AGENTS.find((name) => program === name || program.endsWith(`/${name}`))
}
