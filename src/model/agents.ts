/** The agents that pawl knows, by the names of their programs. */
export const KNOWN_AGENTS = ['claude', 'codex', 'gemini', 'opencode'] as const

export type KnownAgent = (typeof KNOWN_AGENTS)[number]

export function knownAgentOf([program = '']: string[]): KnownAgent | undefined {
  return KNOWN_AGENTS.find((name) => program === name || program.endsWith(`/${name}`))
}

const SUBCOMMAND = /^(exec|resume|fork|review|run|serve|app-server|auth|login|logout|status|mcp|doctor)$/
/** Options whose value is a setting that a reviewer may want to see, and never a prompt. */
const SETTING =
  /^(-m|--(model|sandbox|permission-mode|approval-mode|ask-for-approval|(dis)?allowed-?tools|(in|out)put-format))$/i
const OPTION = /^(-[A-Za-z]|--[A-Za-z][\w-]*|--)(=.*)?$/s
const LEFT_OUT = '…'

/**
 * Leaves out of a known agent's command every word that may be a prompt. Agents gain options all the time, so this keeps
 * only what is known to be none.
 */
export function withoutPrompt(command: string[]): string[] {
  if (!knownAgentOf(command)) return command
  return command.map((word, at) => {
    if (at === 0) return word
    if (command.slice(0, at).includes('--')) return LEFT_OUT
    const [, option, value] = OPTION.exec(word) ?? []
    if (option) return value === undefined || SETTING.test(option) ? word : `${option}=${LEFT_OUT}`
    return SUBCOMMAND.test(word) || SETTING.test(command[at - 1] ?? '') ? word : LEFT_OUT
  })
}

/** Whether a step is the session of a known agent, whose command, output and screen show its prompts. */
export function showsPrompts({
  agent,
  command = [],
}: {
  agent?: string | undefined
  command?: string[] | undefined
}): boolean {
  return agent !== undefined && knownAgentOf(command) !== undefined
}

/** The kinds of file in which the known agents keep their logins. */
export const LOGIN_FORMATS = [
  'claude',
  'codex',
  'codex-mcp',
  'gemini',
  'gemini-accounts',
  'gemini-mcp',
  'gemini-encrypted',
  'opencode',
  'opencode-mcp',
] as const
export type LoginFormat = (typeof LOGIN_FORMATS)[number]
