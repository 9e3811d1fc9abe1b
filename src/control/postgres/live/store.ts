import type { LiveStore } from '../../live.ts'
import type { Database } from '../database.ts'
import { postgresEvents } from './events.ts'
import { postgresQuestions } from './questions.ts'

export function postgresLiveStore(database: Database): LiveStore {
  return {
    events: postgresEvents(database),
    questions: postgresQuestions(database),
    newIds: (count) => database.newIds(count),
  }
}
