// What a client and the daemon say to each other while a command runs.
import type { WaitingQuestions } from './schemas/access.ts'
import type { TerminalSize } from './schemas/live.ts'
import type {
  RunBrowse,
  RunCloseOutput,
  RunExited,
  RunInput,
  RunOutput,
  RunRequest,
  RunResult,
  RunSignal,
} from './schemas/run.ts'
import type { Started } from './schemas/steps.ts'

export type { TerminalSize } from './schemas/live.ts'
export type { RunRequest, RunResult, Stream, Streams } from './schemas/run.ts'

/** The protocol to which a request to run a command upgrades. */
export const RUN_PROTOCOL = 'pawl-run/1'

/** What a client may call once its request has been upgraded. */
export interface RunCalls {
  /** Returns when the command has ended and its checkpoint is stored. */
  run(request: RunRequest): RunResult
  /** Empty `bytes` close stdin. */
  input(parameters: RunInput): void
  closeOutput(parameters: RunCloseOutput): void
  resize(size: TerminalSize): void
  signal(parameters: RunSignal): void
  /** Ends every process of the step. */
  kill(parameters: object): void
}

export interface RunEvents {
  started(parameters: Started): void
  /** The client's reply acknowledges the chunk, which lets the daemon send more. */
  output(parameters: RunOutput): void
  /** The command has exited, and all its output has been sent. */
  exited(parameters: RunExited): void
  /** Notices that arise while the command runs, such as that a save on the host conflicts. */
  notices(parameters: Pick<Started, 'notices'>): void
  suspended(parameters: object): void
  /** Asks the client to open the login page of an agent's provider in a browser. */
  browse(parameters: RunBrowse): void
  /** The questions that are waiting for an answer, sent whenever that list changes. */
  questions(parameters: WaitingQuestions): void
}

/** The name (`$0`) of the shell that gives a command on a terminal its job control. */
export const JOB_WRAPPER = 'pawl-job'
