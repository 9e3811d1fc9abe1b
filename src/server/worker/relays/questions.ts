// Copies a home's open questions to the cluster, and learns from it who attends to them through a gateway.
import { reaches } from '../../../api/index.ts'
import type { Assignment, Attendant, OpenQuestion, QuestionStore } from '../../../control/index.ts'
import { coalesce } from '../../../model/locks.ts'
import { outsideRequest } from '../../../model/request-context.ts'
import { logFault } from '../../../store/index.ts'
import type { QuestionRelay, Registry, Workspace } from '../../../workspace/index.ts'

/** How often it repeats a publication that failed, and looks for attendants whose gateway has died. */
const CHECK_MS = 2000

export class ClusterQuestions implements QuestionRelay {
  readonly newId: () => Promise<number>
  private readonly store: QuestionStore
  private readonly assignment: Assignment
  private readonly registry: Registry
  private attendants: Attendant[] = []
  /** The JSON of each question that the cluster has. Undefined if that is not known, as after a failure. */
  private published: Map<number, string> | undefined

  constructor(store: QuestionStore, assignment: Assignment, registry: Registry, newId: () => Promise<number>) {
    this.newId = newId
    this.store = store
    this.assignment = assignment
    this.registry = registry
    // After a release the copy is right. After a loss it may have questions that the catalog has not.
    if (!assignment.wasLost && this.open().length === 0) this.published = new Map()
    registry.removalWatchers.add(() => void this.publish())
    store.watchAttendants(assignment.tenant, () => this.check())
    setInterval(() => outsideRequest(() => this.check()), CHECK_MS).unref()
    this.check()
  }

  readonly readAttendants = coalesce(async () => {
    this.attendants = await this.store.attendants(this.assignment.tenant)
  })

  isAttended(about: Workspace): boolean {
    return this.attendants.some(
      ({ tenant, scope, workspace = about.id }) =>
        workspace === about.id &&
        reaches({ tenant, scope: scope ? [...scope.ids] : null, marks: scope ? [scope.owner] : [] }, about),
    )
  }

  readonly publish = coalesce(async () => {
    const { store, assignment, published } = this
    try {
      const open = this.open()
      const now = new Map(open.map((each) => [each.question.id, JSON.stringify(each)]))
      const changed = open.filter(({ question: { id } }) => published?.get(id) !== now.get(id))
      if (changed.length === 0 && published?.size === now.size) return
      this.published = undefined
      await store.publish(assignment, assignment.tenant, changed, [...now.keys()])
      this.published = now
    } catch (error) {
      logFault('could not publish the open questions', error)
    }
  })

  private check(): void {
    const { questions } = this.registry
    if (!this.published) void this.publish()
    // While PostgreSQL is away, the questions wait for their timeout.
    if (questions.areWaiting)
      this.readAttendants().then(
        () => questions.denyUnattended(),
        (error) => logFault('could not read who attends to questions', error),
      )
  }

  private open(): OpenQuestion[] {
    const { registry } = this
    return registry.questions.workspaceIds().flatMap((id) => {
      const workspace = registry.get(id)
      const { name, tenant, ownership, info } = workspace
      const about = { id, name, tenant, ownership: { owners: ownership.owners } }
      return registry.questions
        .list([workspace])
        .map((each) => ({ question: { ...each, project: info.project }, about }))
    })
  }
}
