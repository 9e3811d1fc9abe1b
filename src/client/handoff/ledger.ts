// Runs side effects at most once, by way of the project's ledger.
import { unsettled } from '../../model/errors.ts'
import { cliIn, prose, type Subject } from '../../model/hints.ts'
import type { Step } from '../../protocol/api.ts'
import type { LedgerEntry, Settlement, Turn } from '../../protocol/handoff.ts'
import type { RunRequest } from '../../protocol/run.ts'
import { type Command, type ExecOptions, type ExecResult, exec } from '../exec.ts'
import type { Link } from '../link.ts'

/** What each exit status of a probe means. Any other status leaves the effect unsettled. */
const PROBED: Record<number, Settlement> = { 0: 'done', 1: 'retry' }

export interface OnceOptions extends Omit<ExecOptions, 'agent' | 'unattended' | 'apply'> {
  /** A shell line that settles the effect if it is unsettled: exit 0 says that it happened, and 1 that it did not. */
  probe?: string | undefined
}

/** The output of an effect that had succeeded before, and so did not run. */
export interface Replayed extends Pick<ExecResult, 'stdout' | 'stderr' | 'truncated'> {
  replayed: true
  exitCode: 0
  /** What the effect returned, if it was a function that `pawl/state` ran. */
  value?: unknown
}

export type OnceResult = (ExecResult & { replayed: false }) | Replayed

/** @internal How a client runs a side effect's commands, and presents the outcome. */
export interface Performer<T> {
  run(once: NonNullable<RunRequest['once']>): Promise<T>
  replay(turn: Turn): T
  /** The shell line that settles the effect, and how to run it. */
  probe?: { line: string; run(command: string[]): Promise<Step> } | undefined
  subject?: Subject
  signal?: AbortSignal | undefined
}

/** The side effects of all the project's workspaces. */
export class Ledger {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  list(): Promise<LedgerEntry[]> {
    return this.#link.get('ledger')
  }

  /** Records that an effect has happened (`done`), or that it has not and may run again (`retry`). */
  async settle(key: string, as: Settlement): Promise<void> {
    await this.#link.post('ledger/settle', { key, as })
  }

  /** @internal Runs or replays an effect. Waits while another process is running it. */
  async perform<T>(key: string, performer: Performer<T>): Promise<T> {
    const { connection, base } = this.#link
    const { probe, subject = {}, signal } = performer
    let open: Turn | undefined
    // The turn lasts for as long as its request is open.
    for await (const turn of connection.lines(`POST ${base}/ledger/take`, { key, forCommand: true }, signal)) {
      if (turn.status === 'granted') return await performer.run({ key, attempt: turn.attempt })
      if (turn.status === 'done') return performer.replay(turn)
      open = turn
      break
    }
    if (!open) throw connection.lost(new Error('no answer came'))
    const probed = await probe?.run(['env', `PAWL_IDEMPOTENCY_KEY=${key}`, 'sh', '-c', probe.line])
    const as = probed && !probed.cutOff ? PROBED[probed.exitCode ?? -1] : undefined
    if (!as) throw unsettled(key, prose`${cliIn(subject)`once ${key} --settle done`} or \`retry\``)
    await this.#link.post('ledger/settle', { key, as, attempt: open.attempt })
    return this.perform(key, performer)
  }
}

export function once(
  link: Link,
  key: string,
  command: Command,
  { probe, ...options }: OnceOptions,
): Promise<OnceResult> {
  const { cwd, env, bare, timeoutSeconds, signal } = options
  const runProbe = (words: string[]): Promise<Step> => exec(link, words, { cwd, env, bare, timeoutSeconds, signal })
  return new Ledger(link).perform<OnceResult>(key, {
    run: async (turn) => ({ ...(await exec(link, command, options, { once: turn })), replayed: false }),
    replay: replayedFrom,
    probe: probe === undefined ? undefined : { line: probe, run: runProbe },
    signal,
  })
}

function replayedFrom({ output, value }: Turn): Replayed {
  const decode = (base64 = ''): string => Buffer.from(base64, 'base64').toString()
  const [stdout, stderr] = [decode(output?.stdout), decode(output?.stderr)]
  return { replayed: true, exitCode: 0, stdout, stderr, value, ...(output?.cut && { truncated: true }) }
}
