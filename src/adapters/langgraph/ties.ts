// Keeps a workspace in sync with a LangGraph thread. Each graph checkpoint is tied to a named workspace checkpoint,
// which is restored when the graph goes back.
import { hash } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import type { Address, StoredCheckpoint, Thread, Tie } from './thread.ts'

export class Ties {
  private readonly workspace: Workspace
  /** Identifies the workspace by id and creation time, because another daemon's workspace can have the same id. */
  private readonly mark: string
  /** The threads whose current run began by going back to an earlier checkpoint. */
  private readonly travelling = new Set<string>()

  constructor(workspace: Workspace) {
    this.workspace = workspace
    this.mark = `${workspace.id}@${workspace.link.info.createdAt}`
  }

  /** Takes a workspace checkpoint, including a virtual machine's memory. It is named so that it does not expire. */
  async tie({ thread, namespace, id }: Address): Promise<Tie> {
    const name = `graph-${hash('sha256', JSON.stringify([thread, namespace, id]), 'hex').slice(0, 20)}`
    return { name, workspace: this.mark, step: (await this.workspace.checkpoint(name)).step }
  }

  async untie(thread: Thread): Promise<void> {
    for (const { read } of await thread.places()) {
      const name = (await read())?.tie?.name
      if (name)
        await this.workspace
          .checkpoint(name, { delete: true })
          .catch((error) => error.code === 'not-found' || Promise.reject(error))
    }
  }

  /**
   * Restores the workspace, if need be, before a graph runs from this checkpoint. A subgraph goes back when its parent
   * graph did, or when it runs from an earlier checkpoint of its own.
   */
  async runFrom(thread: Thread, from: StoredCheckpoint): Promise<void> {
    if (from.namespace !== '' && this.travelling.has(from.thread)) return this.restore(from)
    const hasMoved = await this.goTo(thread, from)
    if (from.namespace === '') this.travelling[hasMoved ? 'add' : 'delete'](from.thread)
  }

  /**
   * Moves the workspace to the checkpoint that a new one derives from. Call this before storing a checkpoint that no
   * step of the graph produced: new input, an update, or a fork.
   */
  async branchOff(
    thread: Thread,
    { namespace, parent, values, step }: StoredCheckpoint,
    source: string,
  ): Promise<void> {
    // A subgraph's input comes from its parent graph, so the workspace is already in the right state.
    if (namespace !== '' && source === 'input') return
    let origin = parent === undefined ? undefined : await thread.read(namespace, parent)
    // LangGraph stores a fork as a sibling of its original, one step later, so look for that original.
    for (const { read } of source === 'fork' && origin?.step !== step - 1 ? await thread.places(namespace) : []) {
      const other = await read()
      if (other?.step !== step - 1 || other.parent !== parent || !isDeepStrictEqual(other.values, values)) continue
      origin = other
      break
    }
    if (origin) await this.goTo(thread, origin)
  }

  /**
   * Moves the workspace to `target`. Returns false, and restores nothing, if the files already descend from it, so that
   * a plain resume keeps all the work done since.
   */
  private async goTo(thread: Thread, target: StoredCheckpoint): Promise<boolean> {
    const { namespace, id, tie } = target
    const latest = await thread.latestId(namespace)
    const position = namespace === '' ? await thread.position(this.mark) : latest
    // If the latest checkpoint has no tie, the thread had no workspace until now, so there is nothing to restore.
    if (id === position || (!tie && id === latest)) return false
    if (position !== undefined || !this.beganAt(tie)) await this.restore(target)
    if (namespace === '') await thread.moveTo(this.mark, id)
    return true
  }

  private async restore({ id, tie }: StoredCheckpoint): Promise<void> {
    const { workspace } = this
    const missing = (cause?: unknown): PawlError =>
      new PawlError(
        'not-found',
        `cannot go on from the graph's checkpoint ${id}: the workspace ${workspace.name} has no files for it`,
        {
          hint: 'give the saver the workspace that it had then, or none to leave the files alone',
          cause,
        },
      )
    if (!tie) throw missing()
    await workspace
      .restore(this.beganAt(tie) ? 0 : tie.name)
      .catch((error) => Promise.reject(error.code === 'not-found' ? missing(error) : error))
  }

  /**
   * Whether this workspace was forked at the tie's checkpoint. A fork does not inherit checkpoint names, so it has to
   * restore its step 0 instead.
   */
  private beganAt(tie: Tie | undefined): boolean {
    const { forkedFrom } = this.workspace
    return forkedFrom?.step === tie?.step && tie?.workspace.startsWith(`${forkedFrom?.id}@`) === true
  }
}
