// The entry point `pawl/deepagents`. Whatever is exported here must keep working.
import { AsyncLocalStorageProviderSingleton as running } from '@langchain/core/singletons'
import {
  BaseSandbox,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileOperationError,
  type FileUploadResponse,
  type GlobResult,
  type GrepResult,
} from 'deepagents'
import { type ExecOptions, exec } from '../client/exec.ts'
import { Workspace } from '../client/workspace.ts'
import { PawlError } from '../model/errors.ts'

const STREAMS = { stdin: 'none', stdout: 'pipe', stderr: 'stdout' } as const

export interface PawlSandboxOptions extends Pick<ExecOptions, 'env' | 'timeoutSeconds'> {
  workspace: Workspace
}

/**
 * A sandbox backend for deepagents. Each command and each file transfer is a step in the workspace, and is subject to
 * its rules.
 */
export class PawlSandbox extends BaseSandbox {
  readonly id: string
  readonly #workspace: Workspace
  readonly #options: ExecOptions
  /** Starts as bash, because models write commands for it. Falls back to `sh` if the image has no bash. */
  #shell = 'bash'

  constructor(options: PawlSandboxOptions) {
    super()
    const { workspace, env, timeoutSeconds } = options ?? {}
    if (!(workspace instanceof Workspace))
      throw new PawlError('invalid', 'PawlSandbox needs a workspace', {
        hint: 'write `new PawlSandbox({ workspace })`',
      })
    this.id = `pawl-${workspace.id}`
    this.#workspace = workspace
    this.#options = { env, timeoutSeconds }
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const [shell, signal] = [this.#shell, running.getRunnableConfig()?.signal]
    // `tethered` kills the command if this process dies. A resumed agent runs the command again, and the first run must
    // not carry on beside the second.
    const { stdout, stderr, exitCode, truncated, cutOff } = await exec(
      this.#workspace.link,
      [shell, '-c', command],
      { ...this.#options, signal },
      { streams: STREAMS, tethered: true },
    )
    if (stderr === 'pawl: bash: command not found\n') {
      this.#shell = 'sh'
      return this.execute(command)
    }
    const ending = cutOff === 'timeout' ? `\npawl: it was ended after ${this.#options.timeoutSeconds} seconds\n` : ''
    return { output: stdout + stderr + ending, exitCode, truncated: truncated === true }
  }

  async uploadFiles(files: [path: string, content: Uint8Array][]): Promise<FileUploadResponse[]> {
    const results: FileUploadResponse[] = []
    for (const [path, content] of files)
      results.push({ path, error: await this.#workspace.files.write(path, content).then(() => null, errorOf) })
    return results
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const results: FileDownloadResponse[] = []
    for (const path of paths) {
      const read = await this.#workspace.files.readBytes(path).catch(errorOf)
      results.push(
        typeof read === 'string' ? { path, content: null, error: read } : { path, content: read, error: null },
      )
    }
    return results
  }

  override grep(pattern: string, path?: string, glob?: string | null, maxCount?: number | null): Promise<GrepResult> {
    return super.grep(pattern, this.#searched(path), glob, maxCount)
  }

  override glob(pattern: string, path?: string): Promise<GlobResult> {
    return super.glob(pattern, this.#searched(path))
  }

  /** Returns the directory to search. deepagents defaults to `/`, which here would be the whole system. */
  #searched(path = '/'): string {
    return path === '/' ? this.#workspace.directory : path
  }
}

/** Converts an error about one file to deepagents' code for it. Rethrows errors of the workspace or the daemon. */
function errorOf(error: PawlError): FileOperationError {
  if (!error.paths && error.code !== 'invalid' && error.code !== 'limit') throw error
  if (error.code === 'not-found') return 'file_not_found'
  if (error.code === 'forbidden') return 'permission_denied'
  if (error.code === 'disk-full') throw error
  return error.errno === 'EISDIR' ? 'is_directory' : 'invalid_path'
}
