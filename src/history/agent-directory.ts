// Reads and writes a workspace's `.agent/` directory in its stored tree. No process is started, but the workspace's
// rules still apply.

import { gateAt, gatesOf, ruleFor } from '../access/index.ts'
import { shown } from '../evidence/index.ts'
import { AGENT_DIRECTORY } from '../model/agent-files.ts'
import { decodeText } from '../model/encoding.ts'
import { PawlError } from '../model/errors.ts'
import { AGENT_FILE_BYTES } from '../model/limits.ts'
import { nowNs } from '../model/metadata.ts'
import { parentOf, readable } from '../model/paths.ts'
import { isClosed } from '../model/rules.ts'
import { formatBytes } from '../model/units.ts'
import type { Moved } from '../protocol/api.ts'
import {
  afterFetch,
  keepProvenance,
  type Provenance,
  provenanceBetween,
  traceBlends,
  type Writer,
  writerOf,
} from '../review/index.ts'
import { adoptLayoutAndCapture, commitAndCheckOut, whileHeld } from '../runtime/index.ts'
import { agentKey, inAgentDirectory } from '../tree/agent-files.ts'
import { walk } from '../tree/diff.ts'
import { Draft, graft } from '../tree/draft.ts'
import { isOutside, keyOf, pathOf } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { directory, type Entry, type Key, Tree } from '../tree/tree.ts'
import { type Caller, isUnwatched, type Locked, parentFor, Transaction, type Workspace } from '../workspace/index.ts'
import { takesFiles } from './follow.ts'
import { hostState, readStep } from './merging.ts'
import { followUnlessBusy } from './obstacles.ts'

/** Reads the files of `.agent/` in one tree. Paths are relative to that directory. */
export class AgentView {
  readonly workspace: Workspace
  readonly tree: Tree
  /** The project's files on the host. Set only if the workspace follows the host and is behind it. */
  readonly host: Tree | undefined

  constructor(workspace: Workspace, tree = workspace.state.head, host?: Tree) {
    this.workspace = workspace
    this.tree = tree
    this.host = host
  }

  /** Returns `.agent/` as the next command would find it, with the host's changes merged in, but without syncing. */
  static async of(workspace: Locked): Promise<AgentView> {
    await adoptLayoutAndCapture(workspace)
    const { config, store } = workspace
    const host = config.follow && !config.followSuspended ? await hostState(workspace) : undefined
    const { base, head } = workspace.state
    if (!host || host.digest === base.digest || !takesFiles(workspace, host)) return new AgentView(workspace)
    const theirs = graft(base, host, [agentKey(base), agentKey(host)])
    const { tree } = mergeTrees({ base, ours: head, theirs }, { blobs: store, objects: 'keep' })
    traceBlends(workspace, { base, head }, { base: theirs, head: tree })
    return new AgentView(workspace, tree, host)
  }

  /** The user's version of the project: the host's files if they were read, and otherwise the base. */
  get users(): Tree {
    return this.host ?? this.workspace.state.base
  }

  key(path: string): Key {
    return agentKey(this.tree, path)
  }

  /** Reads a file, or returns undefined if it is absent. Throws if it is closed, too large or not a regular file. */
  bytes(path: string): Buffer | undefined {
    const key = this.key(path)
    const entry = this.tree.at(key)
    if (!entry) return undefined
    const refuse = (why: string): PawlError =>
      new PawlError('refused', `cannot read ${shown(this.workspace.layout, key)}: ${why}`)
    if (!this.isOpen(key)) throw refuse('a rule closes it')
    if (entry.type !== 'file') throw refuse('it is no plain file')
    if (entry.size > AGENT_FILE_BYTES) throw refuse(`it is larger than ${formatBytes(AGENT_FILE_BYTES)}`)
    return this.workspace.store.read(entry)
  }

  /** Reads a file as text, or returns undefined if it is absent. Throws if it is not UTF-8. */
  text(path: string): string | undefined {
    const bytes = this.bytes(path)
    return bytes && decodeText(bytes, shown(this.workspace.layout, this.key(path)))
  }

  /** The files and symlinks at or below a path that are not empty and that no rule closes. */
  files(path: string): { key: Key; path: string; entry: Exclude<Entry, { type: 'dir' }> }[] {
    const top = this.key(path)
    const all = [[top, this.tree.at(top)] as const, ...walk(this.tree.subtree(top), top)]
    return all.flatMap(([key, entry]) =>
      !entry || entry.type === 'dir' || (entry.type === 'file' && entry.size === 0) || !this.isOpen(key)
        ? []
        : { key, entry, path: readable(inAgentDirectory(key) ?? '') },
    )
  }

  isOpen(key: Key): boolean {
    return !isClosed(gateAt(gatesOf(this.workspace), pathOf(this.workspace.layout, key))?.rule)
  }
}

export interface Rewriting {
  /** The kind of the step, by default `note`. */
  kind?: 'note' | 'file'
  /** The files to write. Undefined `data` deletes the file. */
  files: [key: Key, data: Buffer | string | undefined, mode?: number | undefined][]
  /** The provenance to record for the new texts. By default it is worked out from what the caller has done. */
  provenance?: Map<string, Provenance>
  /** Writes further rows in the same transaction. */
  within?(): void
}

/** Writes the files that `plan` returns as one step, with `words` as its command. Logs no step if nothing changes. */
export async function rewrite(
  workspace: Locked,
  caller: Caller,
  words: string[],
  plan: (view: AgentView) => Rewriting,
): Promise<Moved> {
  await adoptLayoutAndCapture(workspace)
  const notices = caller.trigger === 'handoff' ? [] : await followUnlessBusy(workspace)
  return whileHeld(workspace, async () => {
    const { store, state } = workspace
    const { kind = 'note', files, provenance: given, within } = plan(new AgentView(workspace))
    const head = files.reduce((tree, file) => withFile(workspace, tree, file), state.head)
    const provenance = given ?? provenanceBetween(workspace, state, head, () => writerFor(workspace, caller))
    const keep = (): void => {
      keepProvenance(workspace, provenance)
      within?.()
    }
    if (head.digest === state.head.digest) {
      store.catalog.transaction(keep)
      return { notices }
    }
    const transaction = new Transaction(workspace)
    const step = transaction.start(kind, caller, { command: words, parent: parentFor(workspace, caller) })
    transaction.change(step, { head })
    transaction.end(step)
    notices.push(
      ...(await commitAndCheckOut(workspace, transaction, { commit: () => transaction.commit({ within: keep }) })),
    )
    return { step: readStep(workspace, step), notices }
  })
}

export function isPerson({ role, unattended }: Caller): boolean {
  return role !== 'agent' && !unattended
}

function writerFor(workspace: Workspace, caller: Caller): Writer {
  const step = parentFor(workspace, caller)
  if (step !== undefined) return writerOf(workspace, [step])
  return {
    by: isPerson(caller) ? 'user' : 'agent',
    sessions: caller.session ? [caller.session] : [],
    doubt: caller.fetched && afterFetch(caller.fetched),
    unattended: isUnwatched(workspace, caller),
    hasCopied: () => false,
  }
}

function withFile(workspace: Workspace, tree: Tree, [key, data, mode]: Rewriting['files'][number]): Tree {
  const { layout, store } = workspace
  const path = pathOf(layout, key)
  const refuse = (why: string, hint?: string): PawlError =>
    new PawlError('refused', `cannot write ${shown(layout, key)}: ${why}`, { hint })
  if (isOutside(keyOf(layout, path)))
    throw refuse(
      `${AGENT_DIRECTORY}/ is not in the snapshot`,
      'run pawl in a project, and keep that directory out of `skip:`',
    )
  const { rule = 'allow', source } = ruleFor(workspace, path) ?? {}
  if (rule !== 'allow') throw refuse(`its rule is ${rule} (${source})`)
  const old = tree.at(key)
  if (old?.type === 'dir') throw refuse('it is a directory')
  if (data === undefined) return new Draft(tree).set(key, undefined).finish()
  const mtime = nowNs()
  const missing: Key[] = []
  for (let at = parentOf(key); tree.at(at)?.type !== 'dir'; at = parentOf(at)) {
    if (tree.at(at)) throw refuse(`${shown(layout, at)} is no directory`)
    missing.unshift(at)
  }
  const draft = new Draft(tree)
  for (const at of missing) draft.set(at, { ...directory(Tree.empty), mtime })
  const like = old?.type === 'file' ? old : { mode: 0o644 }
  return draft
    .set(key, { ...like, mode: mode ?? like.mode, type: 'file', mtime, stamp: '', ...store.write(Buffer.from(data)) })
    .finish()
}
