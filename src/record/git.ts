import { spawn } from 'node:child_process'
import { PawlError } from '../model/errors.ts'

export interface GitOptions {
  input?: Buffer | string
  /** Descriptors, for data too large to hold. */
  stdin?: number
  stdout?: number
  /** Exit statuses that are an answer, and no failure. */
  accept?: number[]
  /** Run the user's hooks. Only for a command that works in the real project. */
  hooks?: boolean
}

/** Runs the user's Git. Output is one byte in each character. */
export type Git = (args: string[], options?: GitOptions) => Promise<string>

/** These would point Git at another repository than the one that is meant. */
const LOCATION =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|COMMON_DIR|NAMESPACE|PREFIX)$/

export function gitIn(cwd: string, env: NodeJS.ProcessEnv, location: NodeJS.ProcessEnv): Git {
  const inherited = Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATION.test(name)))
  // Hooks and monitors may be files of the project, which a workspace could have written.
  const inert = [
    'core.hooksPath=/dev/null',
    'core.fsmonitor=false',
    'core.splitIndex=false',
    'core.sparseCheckout=false',
  ]
  return (args, { input = '', stdin, stdout, accept = [], hooks } = {}) =>
    new Promise((resolve, reject) => {
      const child = spawn('git', [...(hooks ? [] : inert).flatMap((setting) => ['-c', setting]), ...args], {
        cwd,
        env: { ...inherited, GIT_TERMINAL_PROMPT: '0', GIT_NO_REPLACE_OBJECTS: '1', ...location },
        stdio: [stdin ?? 'pipe', stdout ?? 'pipe', 'pipe'],
      })
      const [output, errors]: [Buffer[], Buffer[]] = [[], []]
      child.stdout?.on('data', (data: Buffer) => output.push(data))
      child.stderr?.on('data', (data: Buffer) => errors.push(data))
      // Git may exit without reading it all; its status says why.
      child.stdin?.on('error', () => undefined).end(typeof input === 'string' ? Buffer.from(input, 'latin1') : input)
      child.on('error', (cause) =>
        reject(new PawlError('unsupported', `cannot run git: ${cause.message}`, { hint: 'install Git', cause })),
      )
      child.on('close', (status) => {
        if (status === 0 || accept.includes(status ?? -1)) resolve(Buffer.concat(output).toString('latin1'))
        else reject(new PawlError('refused', `git ${args[0]} failed: ${Buffer.concat(errors).toString().trim()}`))
      })
    })
}

export function linesOf(output: string, separator = '\n'): string[] {
  return output.split(separator).filter(Boolean)
}
