import { PawlError } from '../model/errors.ts'
import type { Answer, PathRule, Verdict } from '../model/rules.ts'
import type { AnswerResult, ExplainedRule, Question, RuleList, RuleSet, Trusted } from '../protocol/api.ts'
import type { Connection } from './connection.ts'

/**
 * What a call applies to: one `workspace`, or by default the whole project. `project` is any directory in the project,
 * by default the current one.
 */
export interface Scope {
  project?: string | null | undefined
  workspace?: string | undefined
}

/** A rule to set. A `path` is absolute, starts with `~`, or is relative to the project, and may be a glob. */
export type Rule =
  | { path: string; rule: PathRule | 'unset' }
  | { host: string; rule: Verdict | 'unset' }
  | { sshAgent: true; rule: Verdict | 'unset' }
  | { gpgAgent: true; rule: Verdict | 'unset' }
  | { push: true; rule: Verdict | 'unset' }

function scoped(
  connection: Connection,
  { project, workspace }: Scope,
): { project: string | null | undefined; workspace: string | undefined } {
  return { project: connection.where(project), workspace }
}

function subjectOf(about: { path: string } | { host: string }): { kind: 'path' | 'host'; subject: string } {
  return 'path' in about ? { kind: 'path', subject: about.path } : { kind: 'host', subject: about.host }
}

export class Rules {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /**
   * Sets a rule. The rule is in force when this resolves, even for running processes. `save` writes it to pawl.yaml.
   */
  set(rule: Rule, options: Scope & { save?: boolean | undefined } = {}): Promise<RuleSet> {
    return this.#connection.json('POST /rules', {
      ...scoped(this.#connection, options),
      ...('path' in rule || 'host' in rule
        ? subjectOf(rule)
        : ({ kind: 'push' in rule ? 'push' : 'gpgAgent' in rule ? 'gpgAgent' : 'sshAgent' } as const)),
      rule: rule.rule,
      save: options.save,
    })
  }

  list(scope: Scope = {}): Promise<RuleList> {
    return this.#connection.json('POST /rules/list', scoped(this.#connection, scope))
  }

  /** Returns the rule that decides access to a path or a host. The result's `target` is that path or host. */
  explain(about: { path: string } | { host: string }, scope: Scope = {}): Promise<ExplainedRule> {
    const env = 'host' in about ? this.#connection.ambient : undefined
    return this.#connection.json('POST /rules/explain', {
      ...scoped(this.#connection, scope),
      ...subjectOf(about),
      env,
    })
  }

  /** Trusts pawl.yaml as it is now. `accepted` lists what the file allows that was not trusted before. */
  async trust(scope: Pick<Scope, 'project'> = {}): Promise<Trusted> {
    const project = this.#connection.where(scope.project)
    if (!project)
      throw new PawlError('invalid', 'only a project has a pawl.yaml to trust', { hint: 'name one in `project`' })
    return this.#connection.json('POST /trust', { project })
  }
}

export class Questions {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  list(scope: Scope = {}): Promise<Question[]> {
    return this.#connection.json('GET /questions', scoped(this.#connection, scope))
  }

  /**
   * Yields the list of waiting questions: an empty list at first, and then the new list whenever it changes. While a
   * client is watching, an access that needs an answer waits for it.
   */
  async *watch(options: Scope & { signal?: AbortSignal } = {}): AsyncGenerator<Question[]> {
    const lists = this.#connection.lines('GET /questions/watch', scoped(this.#connection, options), options.signal)
    for await (const { waiting } of lists) yield waiting
  }

  answer(id: number, answer: Answer, options: { directory?: boolean | undefined } = {}): Promise<AnswerResult> {
    return this.#connection.json(`POST /questions/${id}/answer`, { answer, ...options })
  }
}
