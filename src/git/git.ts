import { constants } from 'node:buffer'
import { spawn } from 'node:child_process'
import { isAbsolute } from 'node:path'
import { PawlError, tolerate } from '../model/errors.ts'
import { toText } from '../model/paths.ts'
import { formatBytes, MiB } from '../model/units.ts'
import { gitEnclosure } from './enclosure.ts'

export interface GitOptions {
  input?: Buffer | string
  /** Descriptors, for data too large to hold. */
  stdin?: number
  stdout?: number
  /** Exit statuses that do not count as a failure. */
  accept?: number[]
  /** Run the user's hooks. Only for a command that works in the real project. */
  hooks?: boolean
  /** Kills Git and the programs that it started. The call then fails with the signal's reason. */
  signal?: AbortSignal | undefined
  /** Takes the output as it comes, and none is returned. If it throws, Git is killed and the call fails with that. */
  onOutput?(data: Buffer): void
}

/** Runs the user's Git, and returns its output as latin1, one byte in each character. */
export type Git = (args: string[], options?: GitOptions) => Promise<string>

/** Variables that are dropped, because they would point Git at another repository. */
const LOCATION =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|COMMON_DIR|NAMESPACE|PREFIX)$/

/**
 * Settings for every command. Hooks and monitors are off, as they may be project files that a workspace has written.
 */
const INERT = ['core.hooksPath=/dev/null', 'core.fsmonitor=false', 'core.splitIndex=false', 'core.sparseCheckout=false']
/** These commands start no hook and no filter, so the config need not be read for them. */
const PLAIN =
  /^(config|cat-file|rev-list|rev-parse|pack-objects|for-each-ref|ls-tree|check-ref-format|ls-remote|merge-base)$/
/** Filters that are not moved to the real project. They read the file in the work tree, and run nothing from there. */
const NEEDS_WORK_TREE = /^git[- ](lfs|annex) [\w %-]+$/

const MOST_ERROR_CHUNKS = 50

/** An environment with none of this machine's variables, configuration or logins, for objects that nobody has vetted. */
export const NO_USER = { PATH: process.env.PATH, HOME: '/nonexistent', GIT_CONFIG_NOSYSTEM: '1', LC_ALL: 'C' }
/**
 * A few small trees can describe billions of files, so a Git with `NO_USER` gets 3 GiB of memory and 10 minutes of CPU.
 * It joins the control groups that are named before `--`, and is the first to be ended if their memory runs out.
 */
const WITHIN_LIMITS = `{ ulimit -d 3145728; ulimit -t 600; echo 1000 > /proc/self/oom_score_adj; } 2> /dev/null
  while [ "$1" != -- ]; do echo 0 > "$1" || exit 125; shift; done; shift; exec git "$@"`
const MOST_UNVETTED_OUTPUT = 256 * MiB

/** Who makes a commit that is nobody's own work, such as a merge. */
export const PAWL_IDENTITY = { name: 'pawl', email: 'pawl@localhost' }

/** The options that give Git an identity. Its variables, as `--author` sets them, go before these. */
export function identityOptions({ name, email }: typeof PAWL_IDENTITY): string[] {
  return ['-c', `user.name=${name}`, '-c', `user.email=${email}`]
}

export interface ConfigEntry {
  name: string
  value: string
}

/**
 * Makes a `Git` that runs in `cwd`, with the variables in `location`. If `cwd` holds a workspace's files, pass the real
 * `project`, so that the user's filters start there.
 */
export function gitIn(cwd: string, env: NodeJS.ProcessEnv, location: NodeJS.ProcessEnv, project?: string): Git {
  const inherited = Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATION.test(name)))
  // Drop relative entries of PATH, which would find programs among the workspace's files.
  if (inherited.PATH) inherited.PATH = inherited.PATH.split(':').filter(isAbsolute).join(':') || undefined
  const isLimited = env.HOME === NO_USER.HOME
  const mostOutput = isLimited ? MOST_UNVETTED_OUTPUT : constants.MAX_STRING_LENGTH
  let overrides: Promise<string[]> | undefined
  const git: Git = async (args, options = {}) => {
    if (options.hooks) return run([], args, options)
    if (PLAIN.test(args[0] ?? '')) return run(INERT, args, options)
    overrides ??= git(['config', '-z', '--get-regexp', '^(hook|filter)\\.'], { accept: [1] }).then((listing) =>
      configEntries(listing).flatMap((entry) => overrideFor(entry, project)),
    )
    return run([...INERT, ...(await overrides)], args, options)
  }
  const run = (settings: string[], args: string[], options: GitOptions): Promise<string> => {
    const enclosure = isLimited ? gitEnclosure.getStore() : undefined
    const startIn = (groups: string[]): Promise<string> => start(groups, settings, args, options)
    return enclosure ? enclosure.run(startIn) : startIn([])
  }
  const start = (
    groups: string[],
    settings: string[],
    args: string[],
    { input = '', stdin, stdout, accept = [], signal, onOutput }: GitOptions,
  ) =>
    new Promise<string>((resolve, reject) => {
      signal?.throwIfAborted()
      const words = [...settings.flatMap((setting) => ['-c', setting]), ...args]
      const limited = ['-c', WITHIN_LIMITS, 'sh', ...groups, '--', ...words]
      const child = spawn(isLimited ? '/bin/sh' : 'git', isLimited ? limited : words, {
        cwd,
        env: { ...inherited, GIT_TERMINAL_PROMPT: '0', GIT_NO_REPLACE_OBJECTS: '1', ...location },
        stdio: [stdin ?? 'pipe', stdout ?? 'pipe', 'pipe'],
        detached: signal !== undefined,
      })
      let stoppedBy: unknown
      const stop = (reason: unknown): void => {
        stoppedBy ??= reason
        const { pid } = child
        if (pid) tolerate(['ESRCH'], () => process.kill(signal ? -pid : pid, 'SIGKILL'))
      }
      const onAbort = (): void => stop(signal?.reason)
      signal?.addEventListener('abort', onAbort)
      const [output, errors]: [Buffer[], Buffer[]] = [[], []]
      let size = 0
      const keep = (data: Buffer): void => {
        size += data.length
        if (size > mostOutput)
          throw new PawlError('too-large', `git ${args[0]} printed more than ${formatBytes(mostOutput)}`)
        output.push(data)
      }
      child.stdout?.on('data', (data: Buffer) => {
        try {
          if (onOutput) onOutput(data)
          else keep(data)
        } catch (error) {
          stop(error)
        }
      })
      // A server can make Git print without end, and the last lines say why it failed.
      child.stderr?.on('data', (data: Buffer) => errors.push(data) > MOST_ERROR_CHUNKS && errors.shift())
      // Git may exit without reading all its input. Its exit status then says why.
      child.stdin?.on('error', () => undefined).end(typeof input === 'string' ? Buffer.from(input, 'latin1') : input)
      child.on('error', (cause) =>
        reject(new PawlError('unsupported', `cannot run git: ${cause.message}`, { hint: 'install Git', cause })),
      )
      child.on('close', (status, killer) => {
        signal?.removeEventListener('abort', onAbort)
        if (stoppedBy) reject(stoppedBy)
        else if (status === 0 || accept.includes(status ?? -1)) resolve(Buffer.concat(output).toString('latin1'))
        else {
          const why = Buffer.concat(errors).toString().trim() || (killer ? `it was ended by ${killer}` : '')
          reject(new PawlError('refused', `git ${args[0]} failed: ${why}`))
        }
      })
    })
  return git
}

/** Turns off a hook that is set in config, which `core.hooksPath` does not, or moves a filter to the real project. */
function overrideFor({ name, value }: ConfigEntry, project: string | undefined): string[] {
  const [key, command] = [toText(name), toText(value)]
  const isHook = /^hook\..*\.event$/s.test(key)
  const isFilter = /^filter\..*\.(clean|smudge|process)$/.test(key) && project !== undefined
  if (!isHook && !isFilter) return []
  if (key.includes('=') || Buffer.from(key).toString('latin1') !== name) {
    throw new PawlError(
      'unsupported',
      `cannot keep Git from running ${JSON.stringify(key)} among a workspace's files`,
      {
        hint: 'give it a name in UTF-8 and without `=` in your Git config',
      },
    )
  }
  if (isHook) return [key.replace(/event$/, 'enabled=false')]
  if (command === '' || NEEDS_WORK_TREE.test(command)) return [`${key}=${command}`]
  // Git expands `%` in the command of a clean or smudge filter.
  const path = (project ?? '').replaceAll("'", "'\\''").replaceAll('%', key.endsWith('.process') ? '%' : '%%')
  return [`${key}=cd '${path}' || exit; export GIT_WORK_TREE="$PWD"; ${command}`]
}

/** Reads what `git config -z` lists. */
export function configEntries(listing: string): ConfigEntry[] {
  return linesOf(listing, '\0').map((entry) => {
    const [name = '', ...lines] = entry.split('\n')
    return { name, value: lines.join('\n') }
  })
}

export function linesOf(output: string, separator = '\n'): string[] {
  return output.split(separator).filter(Boolean)
}
