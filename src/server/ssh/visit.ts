// What the channels of one SSH connection share: who is connected, to which workspace, and within which limits.
import type { Socket } from 'node:net'
import { withCallerEnv } from '../../access/index.ts'
import { type Identity, servedBy, wordedFor } from '../../api/index.ts'
import { ensureReady } from '../../exec/index.ts'
import { noticeOf } from '../../model/errors.ts'
import { printable } from '../../model/text.ts'
import type { Notice, Warning } from '../../protocol/api.ts'
import { SSH_TRIGGER } from '../../protocol/ssh.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Call } from '../route.ts'

/** Variables that tie a program to the terminal or editor in which `ssh` was started. */
const OF_THE_CLIENT =
  /^(TERM|TERM_PROGRAM\w*|TMUX\w*|STY|PWD|OLDPWD|SHLVL|INSIDE_EMACS|(VSCODE|ELECTRON|ZED)_\w+|SSH_(TTY|CLIENT|CONNECTION|ASKPASS\w*))$/

export class Visit {
  readonly call: Call<unknown>
  readonly socket: Socket
  readonly caller: Identity
  /** The environment in which `ssh` was started, if that was on this machine. */
  readonly env: Record<string, string> | undefined
  private isProvisioned = false

  constructor(call: Call<unknown>) {
    const { variables, ...identity } = call.identity
    this.call = call
    this.socket = call.request.socket
    this.caller = { ...identity, trigger: SSH_TRIGGER }
    this.env = variables && Object.fromEntries(Object.entries(variables).filter(([name]) => !OF_THE_CLIENT.test(name)))
  }

  /** The workspace as it is now. It may have been removed, or removed and brought back. */
  get workspace(): Workspace {
    return this.call.registry.get(this.call.workspace.id)
  }

  /** Opens a channel within a token's limits. The channel counts as an open request until `closed` aborts. */
  async admit<T>(closed: AbortSignal, open: (workspace: Workspace) => Promise<T>): Promise<T> {
    const { quotas, request } = this.call
    await quotas.admit(this.caller, servedBy(request), () => closed)
    const { workspace } = this
    return quotas.spend(this.caller, { effect: 'adds', workspace }, () => open(workspace))
  }

  /**
   * Wakes the workspace, with its `setup:` and `services:`. A failure is only a notice, since the person may have come
   * to mend its cause. A connection does not try again until the workspace has stopped.
   */
  async wake(workspace: Workspace): Promise<Notice[]> {
    if (this.isProvisioned && workspace.condition !== 'stopped') return []
    const notices = await ensureReady(workspace, withCallerEnv(this.caller, this.env)).catch((error) => [
      noticeOf(error),
    ])
    this.isProvisioned = true
    return notices
  }

  /** Returns a signal for one channel, which aborts with the connection at the latest. */
  lifetime(): { closed: AbortSignal; close(): void } {
    const controller = new AbortController()
    const close = (): void => {
      this.socket.off('close', close)
      controller.abort()
    }
    if (this.socket.destroyed) close()
    else this.socket.once('close', close)
    return { closed: controller.signal, close }
  }

  /** Words notices as the lines that the CLI would print. */
  linesOf(notices: Warning[]): string[] {
    const { request, workspace } = this.call
    return wordedFor(request, notices, workspace.subject)
      .flatMap(({ message, hint }) => [`pawl: ${message}`, ...(hint ? [`hint: ${hint}`] : [])])
      .flatMap((text) => text.split(/\n(?= {2})/))
      .map((line) => printable(line))
  }
}
