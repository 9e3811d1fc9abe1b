// Questions that wait for a person, and those that nobody answered.

import { newId, noSuchQuestion } from '../control/index.ts'
import { runOnHost } from '../egress/index.ts'
import { type BytePath, readable } from '../model/paths.ts'
import type { Answer, Verdict } from '../model/rules.ts'
import type { Question } from '../protocol/api.ts'
import { type Catalog, logError, logged } from '../store/index.ts'
import { shownPath } from '../tree/layout.ts'
import type { Workspace } from './workspace.ts'

/** Accesses are gathered into one question, which is shown after `quiet` ms without a new one, or after `most` ms. */
const GATHER_MS = { quiet: 120, most: 1000 }
const MISSED_KEPT = 200

/** The access that a question asks about, in the form that the catalog stores. */
export interface AccessRequest
  extends Omit<Question, 'id' | 'state' | 'workspace' | 'askedAt' | 'path' | 'paths' | 'directory'> {
  paths: BytePath[]
  directory?: BytePath | undefined
  askedAt?: string
}

export interface QuestionRequest {
  accessRequest: AccessRequest
  /** Groups accesses: those of one step that have the same `burst` are gathered into one question. */
  burst: string
  /** Returns what the current rules say about the access. */
  verdict(): Verdict
  /** Aborts when the process no longer waits for the answer. */
  signal: AbortSignal
}

interface Waiting {
  id: number
  workspace: Workspace
  accessRequest: AccessRequest
  burst: string
  shown: boolean
  since: number
  timer?: NodeJS.Timeout
  askers: Map<QuestionRequest, (allowed: boolean) => void>
  /** The steps whose clients know that they wait. */
  told: Set<number>
}

/** A client that shows questions to a person. */
export interface Watcher {
  sees(workspace: Workspace): boolean
  changed(waiting: Question[]): void
}

/** In a cluster, passes questions on to the gateways, where people watch and answer them. */
export interface QuestionRelay {
  /** Returns an id that no other home gives out. */
  newId(): Promise<number>
  /** Brings `isAttended` up to date. */
  readAttendants(): Promise<void>
  isAttended(workspace: Workspace): boolean
  /** Resolves once the gateways can see the open questions as they are now, or once an attempt at that has failed. */
  publish(): Promise<void>
}

interface Row {
  id: number
  workspace: number
  state: string
  body: string
}

export class Questions {
  relay: QuestionRelay | undefined
  private readonly catalog: Catalog
  private readonly waiting = new Set<Waiting>()
  private readonly watchers = new Set<Watcher>()

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  /**
   * Registers a watcher, and returns a function that removes it. Removing it denies the questions that nobody else
   * sees.
   */
  watch(watcher: Watcher): () => void {
    this.watchers.add(watcher)
    if (this.shownTo(watcher).length > 0) watcher.changed(this.shownTo(watcher))
    return () => {
      this.watchers.delete(watcher)
      this.denyUnattended()
    }
  }

  /** Denies the waiting questions that nobody would see any more. */
  denyUnattended(): void {
    for (const question of this.waiting) if (!this.isAttended(question.workspace)) this.close(question, false)
  }

  get areWaiting(): boolean {
    return this.waiting.size > 0
  }

  /**
   * Asks a person about an access, and resolves to whether it may go ahead. If nobody is there to ask, the access is
   * denied and recorded as a missed question.
   */
  async ask(workspace: Workspace, questionRequest: QuestionRequest): Promise<boolean> {
    const { relay } = this
    if (!relay) return this.askAs(undefined, workspace, questionRequest)
    const id = await relay
      .readAttendants()
      .then(() => relay.newId())
      .catch(logged('could not ask a question, so the access was denied', workspace))
    return id ? this.askAs(id, workspace, questionRequest).finally(() => relay.publish()) : false
  }

  /** If the access needs a new question, that gets the given `id`, or else one from the catalog. */
  private async askAs(
    id: number | undefined,
    workspace: Workspace,
    questionRequest: QuestionRequest,
  ): Promise<boolean> {
    const { accessRequest, burst, signal } = questionRequest
    const topic = topicOf(accessRequest)
    const sql =
      "SELECT id, state FROM questions WHERE workspace = ? AND topic = ? AND state IN ('granted', 'missed') ORDER BY state"
    const earlier = this.catalog.get<Row>(sql, workspace.id, topic)
    if (earlier?.state === 'granted') {
      this.forget(earlier.id)
      return true
    }
    const attended = this.isAttended(workspace)
    if (!attended && !earlier) this.store(workspace, accessRequest, id)
    if (!attended || signal.aborted) return false

    const covers = (other: AccessRequest): boolean =>
      other.op === accessRequest.op &&
      other.host === accessRequest.host &&
      accessRequest.paths.every((path) => other.paths.includes(path))
    let question = [...this.waiting].find(
      (other) =>
        other.workspace === workspace &&
        (covers(other.accessRequest) ||
          (!other.shown && other.burst === burst && other.accessRequest.step === accessRequest.step)),
    )
    if (!question) {
      if (earlier) this.forget(earlier.id)
      question = {
        id: this.store(workspace, accessRequest, id),
        workspace,
        accessRequest: { ...accessRequest, askedAt: new Date().toISOString() },
        burst,
        shown: false,
        since: Date.now(),
        askers: new Map(),
        told: new Set(),
      }
      this.waiting.add(question)
    }
    const joined = question
    if (!joined.shown) {
      joined.accessRequest.paths = [...new Set([...joined.accessRequest.paths, ...accessRequest.paths])]
      if (joined.accessRequest.directory !== accessRequest.directory) joined.accessRequest.directory = undefined
      clearTimeout(joined.timer)
      joined.timer = setTimeout(
        () => this.show(joined),
        Math.min(GATHER_MS.quiet, joined.since + GATHER_MS.most - Date.now()),
      )
    }
    return new Promise((resolve) => {
      joined.askers.set(questionRequest, resolve)
      if (joined.shown) tellClients(joined)
      signal.addEventListener('abort', () => this.release(joined, questionRequest, false))
    })
  }

  /** The workspaces that have open questions. */
  workspaceIds(): number[] {
    const sql = "SELECT DISTINCT workspace FROM questions WHERE state = 'missed'"
    return this.catalog.all<Row>(sql).map((row) => row.workspace)
  }

  list(workspaces: Workspace[]): Question[] {
    return workspaces.flatMap((workspace) =>
      this.catalog
        .all<Row>("SELECT * FROM questions WHERE workspace = ? AND state = 'missed' ORDER BY id", workspace.id)
        .flatMap((row) => {
          const waiting = this.waitingWith(row.id)
          return waiting?.shown === false
            ? []
            : describe(
                row.id,
                workspace,
                waiting?.accessRequest ?? JSON.parse(row.body),
                waiting ? 'waiting' : 'missed',
              )
        }),
    )
  }

  /** Finds an open question. One in a workspace that is not `isVisible` is reported as missing. */
  find(
    id: number,
    isVisible: (workspace: number) => boolean = () => true,
  ): { workspace: number; accessRequest: AccessRequest } {
    const row = this.catalog.get<Row>("SELECT * FROM questions WHERE id = ? AND state = 'missed'", id)
    if (row && isVisible(row.workspace) && this.waitingWith(id)?.shown !== false)
      return { workspace: row.workspace, accessRequest: JSON.parse(row.body) as AccessRequest }
    throw noSuchQuestion(id)
  }

  /** Answers a question. For a missed question, `once` lets the next such access through. */
  resolve(id: number, answer: Answer): void {
    const waiting = this.waitingWith(id)
    if (waiting || answer !== 'once') this.forget(id)
    else this.catalog.run("UPDATE questions SET state = 'granted' WHERE id = ?", id)
    if (waiting) this.close(waiting, answer === 'once' || answer === 'always')
  }

  /** Releases the waiting accesses that the rules now allow or deny. Call once changed rules are in force. */
  reconsider(): void {
    for (const question of this.waiting) {
      for (const questionRequest of question.askers.keys()) {
        const verdict = questionRequest.verdict()
        if (verdict !== 'ask' && question.askers.size === 1) this.forget(question.id)
        if (verdict !== 'ask') this.release(question, questionRequest, verdict === 'allow')
      }
    }
  }

  /** Whether a person would learn of a question, through a watcher or the policy's `notify` command. */
  isAttended(workspace: Workspace): boolean {
    return (
      workspace.policy.questions.notify !== undefined ||
      this.relay?.isAttended(workspace) ||
      [...this.watchers].some((watcher) => watcher.sees(workspace))
    )
  }

  /**
   * Stores a question, and returns its id. It is stored as missed from the start, so that the row is right after a
   * crash.
   */
  private store(workspace: Workspace, accessRequest: AccessRequest, given: number | undefined): number {
    const body = JSON.stringify({ ...accessRequest, askedAt: new Date().toISOString() })
    // A command may miss many questions, and one that a power cut loses is simply asked again.
    return this.catalog.transaction(() => {
      const id = this.catalog.run(
        "INSERT INTO questions (id, workspace, topic, state, body) VALUES (?, ?, ?, 'missed', ?)",
        given ?? newId(this.catalog, 'questions', workspace.tenant),
        workspace.id,
        topicOf(accessRequest),
        body,
      )
      const kept = 'SELECT id FROM questions WHERE workspace = ? ORDER BY id DESC LIMIT ?'
      const waiting = JSON.stringify([...this.waiting].map((question) => question.id))
      this.catalog.run(
        `DELETE FROM questions WHERE workspace = ? AND id NOT IN (${kept}) AND id NOT IN (SELECT value FROM json_each(?))`,
        workspace.id,
        workspace.id,
        MISSED_KEPT,
        waiting,
      )
      return id
    }, false)
  }

  private forget(id: number): void {
    this.catalog.run('DELETE FROM questions WHERE id = ?', id)
  }

  private show(question: Waiting): void {
    const { id, workspace, accessRequest } = question
    const { timeoutSeconds } = workspace.policy.questions
    question.shown = true
    question.timer = setTimeout(() => this.close(question, false), timeoutSeconds * 1000)
    try {
      this.catalog.run('UPDATE questions SET body = ? WHERE id = ?', JSON.stringify(accessRequest), id)
    } catch (error) {
      logError('could not store a question', error, workspace)
      // An answer applies to the stored request. If that cannot be made to match what would be shown, deny the access.
      this.close(question, false)
      return
    }
    // An answer can come through any gateway, so all must know the question before anybody is told of it.
    if (!this.relay) this.announce(question)
    else void this.relay.publish().then(() => this.waiting.has(question) && this.announce(question))
  }

  private announce(question: Waiting): void {
    const { id, workspace, accessRequest } = question
    const { notify } = workspace.policy.questions
    this.tell(workspace)
    tellClients(question)
    workspace.emit({ type: 'question', question: describe(id, workspace, accessRequest, 'waiting') })
    if (!notify) return
    const { op, path, host, exe } = describe(id, workspace, accessRequest, 'waiting')
    const env = { ...process.env, PAWL_QUESTION_ID: String(id), PAWL_QUESTION: `${exe} wants to ${op} ${path ?? host}` }
    // The workspace controls the names in the message, so they reach the shell only in a variable.
    runOnHost(`${notify} "$PAWL_QUESTION"`, workspace.project.hostDirectory, env).catch(
      logged('the command that announces a question failed', workspace),
    )
  }

  private release(question: Waiting, questionRequest: QuestionRequest, allowed: boolean): void {
    question.askers.get(questionRequest)?.(allowed)
    if (question.askers.delete(questionRequest) && question.askers.size === 0) this.close(question, false)
  }

  private close(question: Waiting, allowed: boolean): void {
    clearTimeout(question.timer)
    for (const resolve of question.askers.values()) resolve(allowed)
    question.askers.clear()
    if (this.waiting.delete(question) && question.shown) this.tell(question.workspace)
  }

  private tell(workspace: Workspace): void {
    for (const watcher of this.watchers) if (watcher.sees(workspace)) watcher.changed(this.shownTo(watcher))
  }

  private shownTo(watcher: Watcher): Question[] {
    return [...this.waiting].flatMap(({ id, workspace, accessRequest, shown }) =>
      shown && watcher.sees(workspace) ? describe(id, workspace, accessRequest, 'waiting') : [],
    )
  }

  private waitingWith(id: number): Waiting | undefined {
    return [...this.waiting].find((question) => question.id === id)
  }
}

/** Tells the clients of the waiting commands, once each, why nothing happens. */
function tellClients({ id, workspace, accessRequest, askers, told }: Waiting): void {
  const asking = new Set([...askers.keys()].map((asker) => asker.accessRequest.step))
  for (const { step } of [...asking].flatMap((each) => workspace.log.ancestry(each))) {
    if (told.has(step)) continue
    told.add(step)
    workspace.workingCopy?.steps.runs.get(step)?.client?.waiting?.(describe(id, workspace, accessRequest, 'waiting'))
  }
}

function topicOf({ op, paths, host }: AccessRequest): string {
  return JSON.stringify([op, host, paths])
}

export function describe(
  id: number,
  { name, layout }: Workspace,
  { paths, directory, askedAt = '', ...rest }: AccessRequest,
  state: Question['state'],
): Question {
  const show = (path: BytePath): string => readable(shownPath(layout, path))
  const shown = paths.map(show)
  return {
    id,
    state,
    workspace: name,
    ...rest,
    path: shown[0],
    paths: shown.length > 1 ? shown : undefined,
    directory: directory && show(directory),
    askedAt,
  }
}
