// Connects a home's events, questions and triggers to the rest of the cluster.
import type { Assignment, LiveStore } from '../../../control/index.ts'
import type { Registry } from '../../../workspace/index.ts'
import { EventRelay } from './events.ts'
import { clusterIds } from './ids.ts'
import { ClusterQuestions } from './questions.ts'

/** Call it before anything runs. The function that it returns sends what is left, before the home is released. */
export function startRelays(registry: Registry, live: LiveStore, assignment: Assignment): () => Promise<unknown> {
  const newId = clusterIds(live)
  const events = new EventRelay(live.events, assignment, registry)
  const questions = new ClusterQuestions(live.questions, assignment, registry, newId)
  registry.questions.relay = questions
  registry.triggerTable.clusterId = newId
  return () => Promise.all([events.flush(), questions.publish()])
}
