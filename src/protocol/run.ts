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
  /** The caller's environment. Only that of the daemon's own user stands for the host's; any other is added to that. */
  env?: Record<string, string> | undefined
  umask?: number | undefined
  streams: Streams
  /** Start it without `setup:` and `services:`. */
  bare?: boolean | undefined
  timeoutSeconds?: number | undefined
  apply?: boolean | undefined
  /** Variables to pass on although they look like secrets. */
  pass?: string[] | undefined
  /** It is ended if its client leaves first. */
  tethered?: boolean | undefined
  /** A person is there: questions come as events, and new listeners are forwarded. */
  interactive?: boolean | undefined
  /** One that pawl knows or pawl.yaml defines. `command` is then only its further arguments. */
  agent?: string | undefined
  /** It is a session that no person watches. */
  unattended?: boolean | undefined
  /** The name of the check that it is. An empty `command` is the one that the name has. */
  check?: string | undefined
  /** The turn in the ledger that it uses. */
  once?: { key: string; attempt: string } | undefined
}

export interface RunResult {
  step: Step & { exitCode: number }
  /** Why the program could not be started. */
  problem?: string | undefined
  denied: Denial[]
  applied?: Applied | undefined
  notices: Notice[]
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
  /** The reply is the acknowledgement that lets more follow. */
  output(parameters: { stream: Stream; bytes: Buffer }): void
  /** The command has exited, and all its output has been sent. `inputTaken` is how many bytes of stdin it read. */
  exited(parameters: { inputTaken?: number | undefined }): void
  suspended(parameters: object): void
  /** An agent wants the page of its provider's login opened. */
  browse(parameters: { url: string }): void
  /** The questions that wait now, whenever that changes. */
  questions(parameters: { waiting: Question[] }): void
}
