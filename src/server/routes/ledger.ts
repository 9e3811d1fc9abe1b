// The ledger of side effects.

import { streamTo, untilAborted } from '../../api/index.ts'
import { AgentView } from '../../history/index.ts'
import { markMoment } from '../../runtime/index.ts'
import { turnOnFile } from '../../state/ledgers.ts'
import { checkKey } from '../../state/once.ts'
import { route } from '../route.ts'

export const ledgerRoutes = [
  route({
    at: 'GET /workspaces/:workspace/ledger',
    summary: 'The side effects of its project',
    needs: 'viewer',
    async handle({ sessionContext, workspace }) {
      await workspace.lockAndCapture()
      await sessionContext.ledger.endOrphanedSteps(workspace)
      return sessionContext.ledger.list(workspace)
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/ledger/take',
    summary:
      'Ask to run a side effect. The answer is one line. If it is granted, stay connected until you have reported',
    needs: 'agent',
    async handle({
      registry,
      sessionContext: { ledger },
      workspace,
      identity,
      input: { key, earlier, forCommand },
      response,
      gone,
    }) {
      checkKey(key)
      const alone = await workspace.withLock('none', async (locked) => {
        const view = await AgentView.of(locked)
        return turnOnFile(key, (path) => view.text(path))
      })
      const turn = await ledger.take(workspace, key, gone, { earlier: earlier ?? alone, forCommand })
      if (turn.status !== 'granted') return streamTo(response, 'lines')(turn)
      let mayHaveRun = false
      try {
        await workspace.withLock('none', (locked) => markMoment(locked, identity, ['before', key]))
        ledger.begin(workspace, turn.attempt)
        // The work that led up to a side effect must not be lost once that has happened.
        await registry.replication.pushed()
        mayHaveRun = !forCommand && !gone.aborted
        streamTo(response, 'lines')(turn)
        await untilAborted(gone)
      } finally {
        if (!mayHaveRun) await ledger.withdraw(workspace, key, turn.attempt)
      }
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/ledger/report',
    disk: 'none',
    summary: 'Say how a side effect ended',
    needs: 'agent',
    async handle({ sessionContext, workspace, identity, input: { key, attempt, status, value } }) {
      const { inside } = identity
      // A program cannot see all that its libraries and children send, so check a reported failure against the trace.
      const isDoubtful =
        status === 'failed' &&
        inside &&
        (await workspace.withLock('changes', async (locked) => {
          return inside.workspace !== locked.id || sessionContext.ledger.mayHaveSent(locked, attempt, inside.step)
        }))
      await sessionContext.ledger.report(workspace, key, attempt, isDoubtful ? 'unsettled' : status, { value })
      await workspace.withLock('none', (locked) => markMoment(locked, identity, ['after', key]))
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/ledger/settle',
    disk: 'none',
    summary: 'Say whether a side effect that is unsettled happened',
    needs: 'agent',
    async handle({ sessionContext, workspace, identity: { session, actor }, input: { key, as, attempt } }) {
      await workspace.lockAndCapture()
      await sessionContext.ledger.endOrphanedSteps(workspace, key)
      await sessionContext.ledger.settle(workspace, key, as, session ?? actor, attempt)
    },
  }),
]
