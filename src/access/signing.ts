// Decides whether a workspace may sign with the host's SSH agent or GPG agent.
import type { Duplex } from 'node:stream'
import { reachGpgAgent, relayAgent, relayGpgAgent } from '../egress/index.ts'
import { readable } from '../model/paths.ts'
import { SIGNERS, type Signer, type Verdict } from '../model/rules.ts'
import type { Asker } from '../protocol/supervisor.ts'
import type { Questions, WorkingCopy, Workspace } from '../workspace/index.ts'
import { originOf } from './environment/origin.ts'

const NO_PINENTRY =
  'your GPG agent has nowhere to ask for the passphrase; run `gpg-connect-agent updatestartuptty /bye` in another terminal on the host, and it will ask there'

export async function serveSigner(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  questions: Questions,
  { signer, ...asker }: Asker & { signer: Signer },
  client: Duplex,
): Promise<void> {
  const { env } = originOf(workspace, workingCopy, asker.tag)
  const verdict = (): Verdict => workspace.policy[SIGNERS[signer].rule].rule
  const note = (allowed: boolean): boolean => {
    workingCopy.captures.noteEffect(asker, 'connect', signer, allowed ? 'ok' : 'denied')
    return allowed
  }
  const gone = new AbortController()
  client.once('end', () => gone.abort()).once('close', () => gone.abort())
  const accessRequest = { step: asker.tag, op: 'sign' as const, paths: [], host: signer, exe: readable(asker.exe) }
  const maySign = async (): Promise<boolean> =>
    note(
      verdict() === 'allow' ||
        (verdict() === 'ask' &&
          (await questions.ask(workspace, { accessRequest, burst: signer, verdict, signal: gone.signal }))),
    )
  if (signer === 'ssh-agent') {
    if (!env.SSH_AUTH_SOCK || (verdict() === 'deny' && !note(false))) return void client.destroy()
    return relayAgent(client, env.SSH_AUTH_SOCK, maySign)
  }
  if (!workspace.project.source.hostAccess) return void client.destroy()
  // gpg also calls its agent to import a public key, so even under `deny` only a signature counts as a denial.
  const agent = await reachGpgAgent(env).catch((error: Error) => {
    workingCopy.steps
      .runOf(asker.tag)
      ?.noteTrouble('signing-failed', `the host's GPG agent has no restricted socket: ${error.message}`)
    client.destroy()
  })
  if (agent)
    await relayGpgAgent(client, agent, maySign, () =>
      workingCopy.steps.runOf(asker.tag)?.noteTrouble('signing-failed', NO_PINENTRY),
    )
}
