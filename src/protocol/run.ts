// What a client and the daemon say to each other while a command runs.
import type { Applied, Denial, Notice, Question, Step } from './api.ts'

/** The protocol to which a request to run a command upgrades. */
export const RUN_PROTOCOL = 'pawl-run/1'

export type Stream = 'stdout' | 'stderr'

export interface TerminalSize {
  rows: number
  columns: number
}

export interface Streams {
  stdin: 'none' | 'pipe' | 'terminal'
  /** With `pipe`: all of the input, in base64. The command gets it as a file, and `input` is not used. */
  stdinFile?: string | undefined
  stdout: 'pipe' | 'terminal'
  /** `stdout`: one pipe for both, so that their order is kept. */
  stderr: 'pipe' | 'terminal' | 'stdout'
  /** `raw`: the caller's own terminal passes everything through. Otherwise it still echoes and edits lines. */
  terminal?: (TerminalSize & { raw: boolean }) | undefined
}

/** In these strings a byte that is not UTF-8 is a lone surrogate, U+DC80 to U+DCFF. */
export interface RunRequest {
  command: string[]
  /** Absolute, or relative to the workspace's directory. */
  cwd?: string | undefined
  /**
   * The caller's environment. For the daemon's own user it counts as the host's environment. For any other caller it is
   * added to the host's.
   */
  env?: Record<string, string> | undefined
  umask?: number | undefined
  streams: Streams
  /** Start the command without first running `setup:` and starting `services:`. */
  bare?: boolean | undefined
  timeoutSeconds?: number | undefined
  apply?: boolean | undefined
  /** Variables to pass to the command although they look like secrets. */
  pass?: string[] | undefined
  /** Kill the command if its client disconnects first. */
  tethered?: boolean | undefined
  /** A person is watching: questions are sent as events, and ports that the command listens on are forwarded. */
  interactive?: boolean | undefined
  /** A built-in agent, or one that pawl.yaml defines. `command` then holds only its extra arguments. */
  agent?: string | undefined
  /** Run the command as a session that no person watches. */
  unattended?: boolean | undefined
  /** Run the command as the check of this name. An empty `command` means the check's known command. */
  check?: string | undefined
  /** Run the command as a side effect, using this attempt that the ledger granted. */
  once?: { key: string; attempt: string } | undefined
}

export interface RunResult {
  step: Step & { exitCode: number }
  /** Why the program could not be started. */
  problem?: string | undefined
  denied: Denial[]
  applied?: Applied | undefined
  notices: Notice[]
  /** The channel can run another command. */
  keepAlive?: boolean | undefined
}

/** What a client may call once its request has been upgraded. */
export interface RunCalls {
  /** Returns when the command has ended and its checkpoint is stored. */
  run(request: RunRequest): RunResult
  /** Empty `bytes` close stdin. */
  input(parameters: { bytes: Buffer }): void
  closeOutput(parameters: { stream: Stream }): void
  resize(size: TerminalSize): void
  signal(parameters: { signal: number }): void
  /** Ends every process of the step. */
  kill(parameters: object): void
}

export interface RunEvents {
  started(parameters: { step: number; notices: Notice[] }): void
  /** The client's reply acknowledges the chunk, which lets the daemon send more. */
  output(parameters: { stream: Stream; bytes: Buffer }): void
  /** The command has exited, and all its output has been sent. `inputTaken` is how many bytes of stdin it read. */
  exited(parameters: { inputTaken?: number | undefined }): void
  suspended(parameters: object): void
  /** Asks the client to open the login page of an agent's provider in a browser. */
  browse(parameters: { url: string }): void
  /** The questions that are waiting for an answer, sent whenever that list changes. */
  questions(parameters: { waiting: Question[] }): void
}
