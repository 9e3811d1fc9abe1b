import { join, resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { RunnableConfig } from '@langchain/core/runnables'
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  getCheckpointId,
  type PendingWrite,
  type SerializerProtocol,
  WRITES_IDX_MAP,
} from '@langchain/langgraph-checkpoint'
import { Workspace } from '../../client/workspace.ts'
import { AGENT_FILES } from '../../model/agent-files.ts'
import { PawlError } from '../../model/errors.ts'
import type { Settlement } from '../../protocol/handoff.ts'
import { Folder } from '../../state/folder.ts'
import { type Ledger, type OnceOptions, once, settle } from '../../state/once.ts'
import { openState } from '../../state/state.ts'
import { Backlog } from './backlog.ts'
import { keyWithin, ledgerOf, type TaskConfig } from './effects.ts'
import { type Address, type Serialized, type StoredCheckpoint, Thread, type Value } from './thread.ts'
import { Ties } from './ties.ts'
import { configOf, metadataOf, tupleOf } from './tuples.ts'

export interface PawlSaverOptions {
  /** Where checkpoints are stored. The default is `.agent/.local/langgraph` in the project, which Git ignores. */
  directory?: string | undefined
  /**
   * A workspace to checkpoint along with the graph, so that its files go back when the graph does. Give each thread a
   * workspace of its own.
   */
  workspace?: Workspace | undefined
  serde?: SerializerProtocol | undefined
}

/** A LangGraph checkpoint saver that stores plain files. Without a workspace it needs no daemon. */
export class PawlSaver extends BaseCheckpointSaver {
  readonly #folder: Folder
  readonly #ties: Ties | undefined
  readonly #backlog: Backlog
  readonly #ledger: Ledger
  readonly #prepare: () => Promise<void>

  constructor(options: PawlSaverOptions = {}) {
    const { directory, workspace, serde } = checked(options)
    super(serde)
    const state = openState({ directory })
    this.#folder = new Folder(directory ? resolve(directory) : join(state.directory, AGENT_FILES.local, 'langgraph'))
    this.#prepare = async () => (directory ? undefined : new Folder(state.directory).prepareLocal())
    this.#ties = workspace && new Ties(workspace)
    this.#backlog = new Backlog(workspace?.link)
    this.#ledger = workspace ? ledgerOf(workspace.link) : state.ownLedger
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { thread_id: name, checkpoint_ns: namespace = '' } = config.configurable ?? {}
    if (name === undefined || name === '') return undefined
    const thread = Thread.of(this.#folder, String(name))
    const id = getCheckpointId(config) || (await thread.latestId(namespace))
    const stored = id === undefined ? undefined : await thread.read(namespace, id)
    const ties = this.#ties
    if (startsRun(config)) {
      this.#backlog.forgetFailures(String(name), namespace)
      const isChosen = namespace === '' || getCheckpointId(config) !== ''
      if (stored && ties && isChosen) await this.#backlog.add(stored, () => ties.runFrom(thread, stored))
    }
    return stored && tupleOf(this.serde, thread, stored)
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: name, checkpoint_ns: namespace, checkpoint_id: only } = config.configurable ?? {}
    const { before, filter = {} } = options
    const below = before && getCheckpointId(before)
    const threads = name === undefined ? await Thread.all(this.#folder) : [Thread.of(this.#folder, String(name))]
    const places = []
    for (const thread of threads) for (const place of await thread.places(namespace)) places.push({ thread, ...place })
    let room = options.limit ?? Number.POSITIVE_INFINITY
    for (const { thread, id, read } of places.sort((a, b) => (a.id < b.id ? 1 : -1))) {
      if (room <= 0) return
      const stored = (only && id !== only) || (below && id >= below) ? undefined : await read()
      if (!stored) continue
      const metadata: Record<string, unknown> = await metadataOf(this.serde, thread, stored)
      if (!Object.entries(filter).every(([key, value]) => isDeepStrictEqual(metadata[key], value))) continue
      room--
      yield await tupleOf(this.serde, thread, stored)
    }
  }

  async put(
    config: RunnableConfig,
    { channel_values: all, ...checkpoint }: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const address = addressOf(config, checkpoint.id)
    const parent = getCheckpointId(config) || undefined
    // A checkpoint with no parent stores only the channels in `newVersions`, unless it is a fork.
    const isFirst = !parent && metadata.source !== 'fork'
    const channels = Object.keys(all ?? {}).filter((channel) => !isFirst || Object.hasOwn(newVersions, channel))
    // Serialize right away, because the graph keeps running and may change these values.
    const serialized = this.#serialize([checkpoint, metadata, ...channels.map((channel) => all[channel])])
    return this.#backlog.add(address, async () => {
      const thread = Thread.of(this.#folder, address.thread)
      const [own, about, ...values] = (await this.#keep(thread, await serialized)) as [Value, Value, ...Value[]]
      const stored: StoredCheckpoint = {
        ...address,
        parent,
        step: metadata.step,
        checkpoint: own,
        metadata: about,
        values: Object.fromEntries(values.map((value, at) => [channels[at], value])),
      }
      if (metadata.source !== 'loop') await this.#ties?.branchOff(thread, stored, metadata.source)
      await thread.write({ ...stored, tie: await this.#ties?.tie(address) })
      return configOf(address)
    })
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], task: string, taskPath = ''): Promise<void> {
    const address = addressOf(config, getCheckpointId(config))
    const serialized = this.#serialize(writes.map(([, value]) => value))
    await this.#backlog.add(address, async () => {
      const thread = Thread.of(this.#folder, address.thread)
      const values = await this.#keep(thread, await serialized)
      const stored = writes.map(([channel], at) => {
        const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] ?? at) : at
        return { task, taskPath, index, channel, value: values[at] as Value }
      })
      await thread.addWrites(address, task, stored)
    })
  }

  /** Deletes a thread. The workspace checkpoints that were tied to it lose their names, and so expire as usual. */
  deleteThread(id: string): Promise<void> {
    return this.#backlog.add({ thread: String(id), namespace: '' }, async () => {
      const thread = Thread.of(this.#folder, String(id))
      await this.#ties?.untie(thread)
      await thread.remove()
    })
  }

  /**
   * Runs a side effect unless it has already succeeded, like `once` in `pawl/state`. Given the `config` of a tool or a
   * node, the effect runs once for that call. Otherwise it runs once for `name`.
   */
  async once<T>(
    name: string,
    effect: (key: string) => T | Promise<T>,
    { config, probe }: OnceOptions & { config?: TaskConfig | undefined } = {},
  ): Promise<T> {
    const key = config ? keyWithin(name, config) : name
    // Wait until the tool call is on disk. Otherwise, after a crash, the model would make a new call with a new key.
    await this.#backlog.drained(config)
    return once(this.#ledger, key, effect, { probe })
  }

  /** Records whether an unsettled effect happened. The `unsettled` error from `once` names the key to pass. */
  settle(key: string, as: Settlement): Promise<void> {
    return settle(this.#ledger, key, as)
  }

  #serialize(values: unknown[]): Promise<Serialized[]> {
    const all = Promise.all(values.map((value) => this.serde.dumpsTyped(value)))
    // The promise is not awaited until its turn in the backlog, so prevent an unhandled rejection meanwhile.
    all.catch(() => undefined)
    return all
  }

  async #keep(thread: Thread, all: Serialized[]): Promise<Value[]> {
    await this.#prepare()
    return Promise.all(all.map((each) => thread.keep(each)))
  }
}

function checked(options: PawlSaverOptions): PawlSaverOptions {
  const { workspace } = options
  if (typeof options !== 'object' || options instanceof Workspace || (workspace && !(workspace instanceof Workspace)))
    throw new PawlError(
      'invalid',
      'PawlSaver takes `{ directory, workspace }`, where the workspace is an object of the SDK',
      {
        hint: 'get one with `await pawl.workspaces.get(NAME)`',
      },
    )
  if (workspace && workspace.link.connection.inside === workspace.name)
    throw new PawlError('invalid', `going back in ${workspace.name} would also take back the saver's own files`, {
      hint: 'run the graph outside that workspace, or give the saver a fork of it',
    })
  return options
}

function addressOf({ configurable = {} }: RunnableConfig, id: string): Address {
  const { thread_id: thread, checkpoint_ns: namespace = '' } = configurable
  if (thread !== undefined && thread !== '' && id) return { thread: String(thread), namespace, id }
  throw new PawlError('invalid', `the config has no ${id ? 'thread_id' : 'checkpoint_id'} in \`configurable\``)
}

/**
 * Whether LangGraph is loading this checkpoint in order to run from it. Only a run's config has a `writer`. In a
 * subgraph, `checkpoint_map` tells a run from a node that only reads state. A run also asks a second time, with the id
 * blanked out, to compare with the latest checkpoint, and that request does not count.
 */
function startsRun(config: RunnableConfig): boolean {
  const { checkpoint_ns: namespace, checkpoint_id: id, checkpoint_map: map } = config.configurable ?? {}
  if (!('writer' in config)) return false
  if (namespace) return map?.[namespace] === id
  return (
    config.metadata?.langgraph_node === undefined && (Boolean(id) || !('checkpoint_id' in (config.configurable ?? {})))
  )
}
