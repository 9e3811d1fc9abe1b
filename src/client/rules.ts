import { resolve } from 'node:path'
import type { Answer, PathRule, Verdict } from '../model/rules.ts'
import type { Answered, Notice, Question, RuleInfo } from '../protocol/api.ts'
import type { Connection } from './connection.ts'
import { definedOnly } from './run.ts'

/** `project` is any directory in it, by default the current one. Without `workspace`, the whole project is meant. */
export interface Scope {
  project?: string | undefined
  workspace?: string | undefined
}

/** A path is absolute, below `~`, or relative to the project, and may be a glob. */
export type Rule =
  | { path: string; rule: PathRule | 'unset' }
  | { host: string; rule: Verdict | 'unset' }
  | { sshAgent: true; rule: Verdict | 'unset' }

function scoped({ project = '.', workspace }: Scope): Record<string, string> {
  return { project: resolve(project), ...(workspace !== undefined && { workspace }) }
}

function subjectOf(about: { path: string } | { host: string } | { sshAgent: true }): object {
  return 'path' in about
    ? { kind: 'path', subject: about.path }
    : 'host' in about
      ? { kind: 'host', subject: about.host }
      : { kind: 'sshAgent' }
}

export class Rules {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** It is in force when this resolves, also for running processes. `save` writes it to pawl.yaml. */
  set(
    rule: Rule,
    options: Scope & { save?: boolean | undefined } = {},
  ): Promise<{ rule: { subject: string }; notices: Notice[] }> {
    return this.#connection.json('POST', '/rules', {
      ...scoped(options),
      ...subjectOf(rule),
      rule: rule.rule,
      save: options.save,
    })
  }

  list(scope: Scope = {}): Promise<{ rules: RuleInfo[]; notices: Notice[] }> {
    return this.#connection.json('POST', '/rules/list', scoped(scope))
  }

  /** The rule that decides for `target`. */
  explain(about: { path: string } | { host: string }, scope: Scope = {}): Promise<RuleInfo & { target: string }> {
    const env = 'host' in about && !this.#connection.url ? definedOnly(process.env) : undefined
    return this.#connection.json('POST', '/rules/explain', { ...scoped(scope), ...subjectOf(about), env })
  }

  /** Accepts pawl.yaml as it is now, and tells what it allows that was not trusted before. */
  trust(scope: Pick<Scope, 'project'> = {}): Promise<{ accepted: string[]; notices: Notice[] }> {
    return this.#connection.json('POST', '/trust', scoped(scope))
  }
}

export class Questions {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  list(scope: Scope = {}): Promise<Question[]> {
    return this.#connection.json('GET', `/questions?${new URLSearchParams(scoped(scope))}`)
  }

  /** Gives the waiting questions: none at first, and then whenever they change. Meanwhile accesses wait for answers. */
  async *watch(options: Scope & { signal?: AbortSignal } = {}): AsyncGenerator<Question[]> {
    const path = `/questions/watch?${new URLSearchParams(scoped(options))}`
    for await (const { waiting } of this.#connection.lines<{ waiting: Question[] }>(path, options.signal)) yield waiting
  }

  answer(
    id: number,
    answer: Answer,
    options: { directory?: boolean | undefined } = {},
  ): Promise<{ answered: Answered; notices: Notice[] }> {
    return this.#connection.json('POST', `/questions/${id}/answer`, { answer, ...options })
  }
}
