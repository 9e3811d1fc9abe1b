import type { CheckInfo } from '../../protocol/handoff.ts'
import { type Command, type ExecOptions, type ExecResult, exec } from '../exec.ts'
import type { Link } from '../link.ts'

/** A check gets no input, because pawl could not tell later whether that had changed. */
export interface CheckOptions
  extends Pick<ExecOptions, 'cwd' | 'env' | 'timeoutSeconds' | 'onStdout' | 'onStderr' | 'signal'> {
  /** By default, the command that the check has in pawl.yaml, or had when it last ran. */
  command?: Command | undefined
}

/** A workspace's checks. A check that has passed stays fresh until a file that it read changes. */
export class Checks {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  list(): Promise<CheckInfo[]> {
    return this.#link.get('checks')
  }

  /** Runs a check as one step. Like `exec`, it resolves whatever the exit status. */
  run(name: string, { command = [], ...options }: CheckOptions = {}): Promise<ExecResult> {
    return exec(this.#link, command, options, { check: name })
  }
}
