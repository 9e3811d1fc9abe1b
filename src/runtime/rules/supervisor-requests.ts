// The daemon's handlers for what a supervisor asks of it: file accesses, connections, tunnels and captures.

import type { Duplex } from 'node:stream'
import { dial, lookUpName, serveSigner } from '../../access/index.ts'
import { TUNNELS } from '../../model/limits.ts'
import { isSigner } from '../../model/rules.ts'
import { isReader } from '../../protocol/supervisor.ts'
import type { Services, Workspace } from '../../workspace/index.ts'
import { decideFile } from './file-access.ts'
import { decideFolder, folderOf } from './folders.ts'

/** Serves the API to a process of step `tag`. */
export type AgentServer = (stream: Duplex, workspace: Workspace, tag: number, service: 'api' | 'hooks') => void

export function services(serveAgent: AgentServer): Services {
  return (workspace, workingCopy) => {
    const { questions } = workspace
    const waiting = new Map<number, AbortController>()
    const whileWanted = <T>(id: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> => {
      const controller = new AbortController()
      waiting.set(id, controller)
      return work(controller.signal).finally(() => waiting.delete(id))
    }
    // Deferred, because WorkingCopy's constructor sets `channel` only after this function has returned the handlers.
    queueMicrotask(() =>
      workingCopy.channel.closed.then(() => {
        for (const controller of waiting.values()) controller.abort()
      }),
    )
    return {
      ask: (access) =>
        whileWanted(access.id, async (signal) => {
          // Questions and refusals are recorded in a step, so a reader is turned away, and runs again as one.
          if (isReader(access.tag)) {
            const reader = workingCopy.steps.readers.get(access.tag)
            if (reader) reader.wasStopped = true
            return null
          }
          const folder = folderOf(workspace, access)
          if (folder) return decideFolder(workspace, workingCopy, questions, { ...access, folder }, signal)
          return access.op === 'look' ? null : decideFile(workspace, workingCopy, questions, access, signal)
        }),
      dial: (request) => {
        const dialled = whileWanted(request.id, (signal) => dial(workspace, workingCopy, questions, request, signal))
        return request.isAccepted ? workingCopy.steps.holdData(request.tag, dialled) : dialled
      },
      lookUp: (query) => lookUpName(workspace, workingCopy, query),
      withdraw: ({ id }) => waiting.get(id)?.abort(),
      visit: ({ id, service, ...asker }) => {
        if (workingCopy.tunnels.size >= TUNNELS) return void workingCopy.channel.tell('hangUp', { id })
        const stream = workingCopy.tunnels.open(id)
        if (isSigner(service))
          void serveSigner(workspace, workingCopy, questions, { ...asker, signer: service }, stream)
        else serveAgent(stream, workspace, asker.tag, service)
      },
      quiet: () => workspace.lockAndCapture(),
    }
  }
}
