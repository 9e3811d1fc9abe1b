// Keys and a ledger for the side effects of a graph's tools and nodes.
import type { Link } from '../../client/link.ts'
import { PawlError } from '../../model/errors.ts'
import { daemonLedger } from '../../state/ledgers.ts'
import type { Ledger } from '../../state/once.ts'

/** The config that LangGraph passes to a tool or a node as its second argument. */
export interface TaskConfig {
  configurable?: Record<string, unknown> | undefined
  toolCall?: { id?: string | undefined } | undefined
  state?: unknown
  durability?: string | undefined
}

interface Message {
  id?: string
  tool_calls?: { id?: string }[]
}

/**
 * Builds the ledger key of an effect in a tool call or a node. The key is the same after a crash. When the graph goes
 * back to an earlier checkpoint, a tool call keeps its key, but a node gets a new one.
 */
export function keyWithin(name: string, { configurable = {}, toolCall, state, durability }: TaskConfig): string {
  const { thread_id: thread, checkpoint_ns: task } = configurable
  if (durability === 'exit')
    throw new PawlError('invalid', `with durability 'exit', nothing would identify the effect ${name} after a crash`, {
      hint: 'use another durability, or name the effect by what it does and pass no config',
    })
  // Include the id of the message that made the call, because some models reuse a call's id in a later message.
  const { messages } = (state ?? {}) as { messages?: Message[] }
  const asking = messages?.findLast?.(({ tool_calls: calls }) => calls?.some(({ id }) => id === toolCall?.id))
  const place = [(toolCall && asking?.id) || task, toolCall?.id].filter(Boolean).join(' ')
  if (thread !== undefined && place) return `${name} in ${thread} ${place}`
  throw new PawlError('invalid', `the config for the effect ${name} is not that of a tool or a node in a thread`, {
    hint: 'pass on the second argument of the tool or node',
  })
}

export function ledgerOf(link: Link): Ledger {
  return daemonLedger({
    get: link.get,
    post: link.post,
    async takeTurn(input) {
      const lines = link.connection.lines(`POST ${link.base}/ledger/take`, input)
      const { done, value } = await lines.next()
      if (done) throw link.connection.lost(new Error('it gave no answer'))
      return { answer: value, leave: () => void lines.return(undefined) }
    },
  })
}
