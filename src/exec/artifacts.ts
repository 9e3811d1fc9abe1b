// Artifacts: files that are copied out of a workspace, kept for its project, and fetched again.

import { createHash, randomUUID } from 'node:crypto'
import { closeSync, createReadStream, createWriteStream, existsSync, openSync, renameSync, rmSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join, posix } from 'node:path'
import type { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import type { Scope } from '../access/index.ts'
import { type Artifacts, type BlobStore, checkArtifactName, DirectoryBlobStore } from '../blob/index.ts'
import type { Changed, Logged } from '../evidence/index.ts'
import { flush, removeTree } from '../linux/directories.ts'
import { writeFully } from '../linux/editor.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { beyondLimit, FILE_BYTES } from '../model/limits.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import { type BytePath, isWithin, native, parentOf, readable, toBytes } from '../model/paths.ts'
import type { Env } from '../model/programs.ts'
import { isS3, parseS3 } from '../model/s3.ts'
import { formatBytes } from '../model/units.ts'
import type { Artifact } from '../protocol/record.ts'
import { bareRoot } from '../sources/index.ts'
import { type Store, withProgress } from '../store/index.ts'
import { keyOf, shownPath } from '../tree/layout.ts'
import { type Key, same } from '../tree/tree.ts'
import { type Caller, record, type Workspace } from '../workspace/index.ts'
import { readFile } from './files/files.ts'
import { absolutePath } from './files/helpers.ts'
import { s3Shelf } from './s3.ts'

/** Opens a tenant's artifacts in the cluster's bucket. Only a worker has it. */
let inCluster: ((tenant: string, signal: AbortSignal) => BlobStore) | undefined

/** Makes this process keep artifacts in a cluster's bucket, because a worker's PAWL_HOME goes when the worker does. */
export function keepArtifactsIn({ bucket, prefix }: { bucket: string; prefix: string }, env: Env): void {
  inCluster = (tenant, signal) => s3Shelf(bucket, `${prefix}artifacts/${tenant}/`, env, signal)
}

/**
 * Opens the store that the policy names for artifacts: S3, a directory, or by default a directory in PAWL_HOME. Only the
 * local tenant has that choice. Any other has one directory for all its workspaces.
 */
export function artifactStore({ project, workspace }: Scope, env: Env, signal: AbortSignal): BlobStore {
  const usual = (root: BytePath): BlobStore =>
    inCluster?.(project.tenant, signal) ?? new DirectoryBlobStore(usualPlace(project.home, root))
  if (project.tenant !== LOCAL_TENANT) return usual(bareRoot(project.tenant))
  project.rulebook.reload()
  project.rulebook.checkTrusted()
  const place = (workspace ?? project).policy.artifacts
  if (place === undefined) return usual(project.source.directory ?? bareRoot(project.tenant))
  if (isS3(place)) {
    const { bucket, key } = parseS3(place)
    return s3Shelf(bucket, key.replace(/[^/]$/, '$&/'), env, signal)
  }
  if (inCluster)
    throw new PawlError('invalid-policy', '`artifacts` names a directory, which no other machine of the cluster has', {
      hint: "leave it out to use the cluster's bucket, or name one as s3://BUCKET/PATH",
    })
  const directory = posix.resolve(place.replace(/^~/, homedir()))
  if (!isWithin(toBytes(directory), project.root)) return new DirectoryBlobStore(directory)
  throw new PawlError('invalid-policy', `\`artifacts\` names ${directory}, which is in the project`, {
    hint: 'choose a directory outside it, since no workspace may change your files',
  })
}

export async function deleteArtifactsOf({ home }: Store, tenant: string): Promise<void> {
  const blobs = inCluster?.(tenant, new AbortController().signal)
  if (blobs) for (const { key } of await blobs.list('')) await blobs.remove(key)
  await removeTree(toBytes(usualPlace(home, bareRoot(tenant))))
}

export function moveArtifacts({ home }: Store, from: BytePath, to: BytePath): void {
  const [old, fresh] = [usualPlace(home, from), usualPlace(home, to)]
  if (!existsSync(old) || existsSync(fresh)) return
  renameSync(old, fresh)
  flush(parentOf(toBytes(fresh)))
}

/**
 * Stores a workspace's file as an artifact, reading it under the same rules as a command. Takes the workspace's lock.
 */
export async function putArtifact(
  workspace: Workspace,
  caller: Caller,
  artifacts: Artifacts,
  given: { path: string; name?: string | undefined; gone: AbortSignal },
): Promise<Artifact> {
  const { store, layout, ownership } = workspace
  const path = toBytes(absolutePath(workspace, given.path))
  const name = given.name ?? readable(posix.basename(path))
  checkArtifactName(name)
  const spool = store.path('tmp', randomUUID())
  try {
    const content = await copyOut(workspace, caller, given, spool)
    const step = await workspace.withLock('none', () => lastWriter(workspace, keyOf(layout, path)))
    const label = {
      name,
      ...content,
      path: readable(shownPath(layout, path)),
      workspace: workspace.name,
      step,
      by: caller.actor,
      at: new Date().toISOString(),
      origin: { key: store.key.fingerprint, id: workspace.id, owners: ownership.owners },
    }
    const artifact = await withProgress(`storing ${name}`, undefined, () => artifacts.put(readable(spool), label))
    await workspace.withLock('none', () => record(workspace, step, { type: 'kept', ...artifact }))
    return artifact
  } finally {
    rmSync(native(spool), { force: true })
  }
}

/** Returns a stream of an artifact. The whole artifact is fetched and verified before any of it is handed out. */
export async function openArtifact(store: Store, artifacts: Artifacts, artifact: Artifact): Promise<Readable> {
  const spool = native(store.path('tmp', randomUUID()))
  try {
    await withProgress(`fetching ${artifact.name}`, undefined, () =>
      pipeline(artifacts.read(artifact), createWriteStream(spool, { mode: 0o600 })),
    )
    return createReadStream('', { fd: await open(spool, 'r') })
  } finally {
    rmSync(spool, { force: true })
  }
}

function usualPlace(home: string, root: BytePath): string {
  const name =
    posix
      .basename(root)
      .replace(/[^\w.-]/g, '_')
      .slice(0, 40) || 'no-project'
  return join(home, 'artifacts', `${name}-${createHash('sha256').update(root).digest('hex').slice(0, 12)}`)
}

async function copyOut(
  workspace: Workspace,
  caller: Caller,
  { path, gone }: { path: string; gone: AbortSignal },
  spool: BytePath,
): Promise<Pick<Artifact, 'size' | 'sha256'>> {
  const [digest, failing] = [createHash('sha256'), new AbortController()]
  const fd = openSync(native(spool), 'wx', 0o600)
  let size = 0
  const output = async (bytes: Buffer): Promise<void> => {
    try {
      if (size + bytes.length > FILE_BYTES) throw beyondLimit(`an artifact can have ${formatBytes(FILE_BYTES)}`)
      writeFully(fd, bytes, size)
      size += bytes.length
      digest.update(bytes)
    } catch (error) {
      failing.abort(error)
    }
  }
  try {
    await readFile(workspace, caller, path, { output, gone: AbortSignal.any([gone, failing.signal]) })
    return { size, sha256: digest.digest('hex') }
  } catch (error) {
    if (!(error instanceof PawlError && error.errno === 'EISDIR')) throw error
    throw new PawlError('invalid', error.message, {
      hint: prose`pack it first: ${cliIn(workspace.subject)`run tar -czf FILE DIRECTORY`}`,
    })
  } finally {
    closeSync(fd)
    // If `output` failed, its error replaces that of the helper process, which was killed because of it.
    failing.signal.throwIfAborted()
  }
}

/** Returns the last step that changed a file, or 0 if it was there from the start or that step has expired. */
function lastWriter({ log, store }: Workspace, key: Key): number {
  const expired = log.expired()
  const writes = ({ step, head }: Logged<Changed>): boolean =>
    head !== undefined && !expired.has(step) && !same(store.tree(head[0]).at(key), store.tree(head[1]).at(key))
  return log.ofType('changed').findLast(writes)?.step ?? 0
}
