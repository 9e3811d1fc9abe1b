// Tells the workers which of this gateway's clients show questions to a person, and tells those clients what waits.
import { randomUUID } from 'node:crypto'
import type { Attendant, QuestionStore } from '../../control/index.ts'
import { coalesce, Mutex } from '../../model/locks.ts'
import { outsideRequest } from '../../model/request-context.ts'
import type { Question } from '../../protocol/api.ts'
import { logFault } from '../../system/index.ts'

const RENEW_MS = 5000
/** For how long commands still wait for the clients of a gateway that has died. */
const LASTS_MS = 3 * RENEW_MS

export class Attendance {
  private readonly store: QuestionStore
  /** Each attendant, with the function that reads its questions again. */
  private readonly present = new Map<Attendant, () => void>()
  /** Keeps a renewal from bringing back an attendant who has just left. */
  private readonly writing = new Mutex()

  constructor(store: QuestionStore) {
    this.store = store
    const renew = coalesce(() => this.renew())
    setInterval(() => void outsideRequest(renew), RENEW_MS).unref()
  }

  /**
   * Makes accesses wait for answers until `gone` aborts. Once that is so, it calls `ready`, and from then on `changed`
   * whenever other questions wait than before.
   */
  async attend(
    choice: Omit<Attendant, 'id'>,
    client: { ready(): void; changed(waiting: Question[]): void },
    gone: AbortSignal,
  ): Promise<void> {
    const { store } = this
    const attendant = { ...choice, id: randomUUID() }
    let told = '[]'
    const read = coalesce(async () => {
      const waiting = (await store.list(choice, 'waiting'))
        .filter(({ about }) => (choice.workspace ?? about.id) === about.id)
        .map(({ question }) => question)
        .sort((a, b) => a.askedAt.localeCompare(b.askedAt))
      if (!gone.aborted && JSON.stringify(waiting) !== told) client.changed(waiting)
      told = JSON.stringify(waiting)
    })
    // The next renewal makes up for a failure.
    const refresh = (): void => void read().catch((error) => logFault('could not read the waiting questions', error))
    await store.attend([attendant], LASTS_MS)
    const stop = store.watch(choice.tenant, refresh)
    const leave = (): void => {
      stop()
      this.present.delete(attendant)
      this.writing.run(() => store.leave(attendant)).catch((error) => logFault('could not remove an attendant', error))
    }
    if (gone.aborted) return leave()
    gone.addEventListener('abort', leave)
    this.present.set(attendant, refresh)
    client.ready()
    refresh()
  }

  private async renew(): Promise<void> {
    if (this.present.size === 0) return
    await this.writing
      .run(() => this.store.attend([...this.present.keys()], LASTS_MS))
      .catch((error) => logFault('could not renew the attendants', error))
    // No notification comes when a worker dies while its questions wait.
    for (const refresh of this.present.values()) refresh()
  }
}
