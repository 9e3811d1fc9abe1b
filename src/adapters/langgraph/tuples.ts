// Converts a stored checkpoint to the tuple that LangGraph expects.
import type { RunnableConfig } from '@langchain/core/runnables'
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  compareWritesSortKeys,
  maxChannelVersion,
  type SerializerProtocol,
  TASKS,
  writesSortKey,
} from '@langchain/langgraph-checkpoint'
import type { Address, StoredCheckpoint, StoredWrite, Thread, Value } from './thread.ts'

/** The first checkpoint version that keeps pending sends in a channel. Older ones have them in the parent's writes. */
const SENDS_IN_CHANNEL = 4

export function configOf({ thread, namespace, id }: Address): RunnableConfig {
  return { configurable: { thread_id: thread, checkpoint_ns: namespace, checkpoint_id: id } }
}

export async function metadataOf(
  serde: SerializerProtocol,
  thread: Thread,
  stored: StoredCheckpoint,
): Promise<CheckpointMetadata> {
  const metadata = await serde.loadsTyped(...(await thread.fetch(stored.metadata)))
  return stored.tie ? { ...metadata, workspaceCheckpoint: stored.tie.name } : metadata
}

export async function tupleOf(
  serde: SerializerProtocol,
  thread: Thread,
  stored: StoredCheckpoint,
): Promise<CheckpointTuple> {
  const { namespace, id, parent } = stored
  const load = async (value: Value): Promise<unknown> => serde.loadsTyped(...(await thread.fetch(value)))
  const writesOf = async (of: string): Promise<CheckpointPendingWrite[]> => {
    const keyOf = ({ taskPath, task, index }: StoredWrite): ReturnType<typeof writesSortKey> =>
      writesSortKey(taskPath, task, index)
    const writes = (await thread.writesOf(namespace, of)).sort((a, b) => compareWritesSortKeys(keyOf(a), keyOf(b)))
    return Promise.all(writes.map(async ({ task, channel, value }) => [task, channel, await load(value)]))
  }
  const values = Object.entries(stored.values).map(async ([channel, value]) => [channel, await load(value)])
  const channels = Object.fromEntries(await Promise.all(values))
  const checkpoint: Checkpoint = { ...((await load(stored.checkpoint)) as Checkpoint), channel_values: channels }
  if (checkpoint.v < SENDS_IN_CHANNEL && parent !== undefined) {
    const versions = Object.values(checkpoint.channel_versions)
    channels[TASKS] = (await writesOf(parent)).flatMap(([, channel, value]) => (channel === TASKS ? [value] : []))
    checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1
  }
  return {
    config: configOf(stored),
    checkpoint,
    metadata: await metadataOf(serde, thread, stored),
    pendingWrites: await writesOf(id),
    ...(parent !== undefined && { parentConfig: configOf({ ...stored, id: parent }) }),
  }
}
