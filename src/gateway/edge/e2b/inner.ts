// Calls into a sandbox, and visits to its ports. Only one that the worker would serve wakes the sandbox's home.
import {
  admitVisitor,
  type SandboxDetail,
  type SandboxPort,
  sandboxIsGone,
  sandboxIsPaused,
  signerOf,
  tokenBehind,
} from '../../../api/index.ts'
import { Mutex } from '../../../model/locks.ts'
import { noteWorkspace } from '../../../model/request-context.ts'
import { admit, type E2bRequest, type Entry, findSandbox, reachedSandbox, subjectIn } from './call.ts'

/** Anybody can send a signed link, so all searches for signers together have one query of this many rows under way. */
const BATCH = 200
const turns = new Mutex()

export async function answerInner(asked: E2bRequest): Promise<void> {
  const { request, response, path, query, derive, tokens } = asked
  const named = request.headers['e2b-sandbox-id']?.toString()
  const { id, token } =
    named === undefined
      ? await signerOf(derive, request.method, query, usableSandboxes(asked))
      : { id: named, token: tokenBehind(derive, named, 'access', request.headers['x-access-token']) }
  const sandbox = await reachedSandbox(await admit(asked, await tokens.chain(token)), id)
  if (!sandbox) throw sandboxIsGone()
  if (path === '/health' && request.method === 'GET' && !sandbox.isAwake)
    response.writeHead(sandbox.detail.description.state === 'paused' ? 502 : 204).end()
  else await passIfUsable(asked, sandbox)
}

export async function visit(asked: E2bRequest, port: SandboxPort): Promise<void> {
  const sandbox = await findSandbox(asked, port.id)
  await admitVisitor(asked, port, asked.request, sandbox && { ...sandbox.detail, tenant: sandbox.tenant })
  if (!sandbox) throw sandboxIsGone()
  noteWorkspace(subjectIn(sandbox))
  await passIfUsable(asked, sandbox)
}

function passIfUsable({ passOn }: E2bRequest, { home, isAwake, detail }: Entry<SandboxDetail>): Promise<void> {
  if (!isAwake && !detail.isUsable) throw sandboxIsPaused()
  return passOn(home)
}

/** The sandboxes that could answer a signed link, newest first. */
async function* usableSandboxes({ directory, gone }: E2bRequest): AsyncGenerator<{ id: string; tokens: number[] }> {
  for (let before = Number.MAX_SAFE_INTEGER; !gone.aborted; ) {
    const batch = await turns.run(() => directory.latestRoutes('signer', before, BATCH))
    for (const { key, detail } of batch) yield { id: key, tokens: detail as number[] }
    const last = batch[BATCH - 1]
    if (!last) return
    before = last.workspace
  }
}
