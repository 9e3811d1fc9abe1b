// Reaches this user's daemon, and starts it if there is none.
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, realpathSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { errorFromJson, PawlError } from '../model/errors.ts'
import { cli, type Hint, prose } from '../model/hints.ts'
import { packagePath, programPath, withoutNodeSettings } from '../model/programs.ts'
import type { DaemonStartup } from '../protocol/api.ts'
import { type About, connectTo, daemonSocket, INSIDE } from '../protocol/home.ts'

const PATIENCE_MS = 60_000
const RETRY_MS = 50
const LONGEST_PAUSE_MS = 2000

/** Returns an error if a daemon plainly cannot run here, such as on another system or inside a workspace. */
export function obstacle(platform: string, arch: string, mounts: () => string): PawlError | undefined {
  const refuse = (problem: string, hint: Hint): PawlError =>
    new PawlError('unsupported', `cannot protect a workspace here: ${problem}`, { hint })
  if (platform !== 'linux') {
    const [system, machine] =
      platform === 'win32'
        ? ['Windows', 'WSL 2 (`wsl --install`)']
        : [platform === 'darwin' ? 'macOS' : platform, 'a Linux VM (`brew install lima`)']
    const guide = packagePath('docs/mac-and-windows.md')
    return refuse(
      `pawl needs Linux, and this is ${system}`,
      prose`run pawl in ${machine}, and set PAWL_URL and PAWL_TOKEN to reach its ${cli`serve`} from here, as ${guide} shows`,
    )
  }
  if (arch !== 'x64' && arch !== 'arm64')
    return refuse(`pawl runs on x64 and arm64, and this is ${arch}`, 'use a 64-bit Node on one of those')
  return / - overlay pawl /.test(mounts())
    ? refuse('this is already a pawl workspace, and Linux allows one tracer', 'run pawl outside it')
    : undefined
}

/**
 * Returns the name of the workspace that this process runs in. Returns undefined outside a workspace, or if `home` is
 * not the PAWL_HOME that the workspace belongs to.
 */
export function ownWorkspace(home: string | undefined): string | undefined {
  if (process.platform !== 'linux' || !existsSync(INSIDE.about)) return undefined
  const about = JSON.parse(readFileSync(INSIDE.about, 'utf8')) as About
  return !home || (existsSync(home) && realpathSync(home) === about.home) ? about.workspace : undefined
}

/**
 * Connects to the local daemon. If none is running, starts one if `start` is set, and otherwise returns undefined. With
 * `repair`, the new daemon accepts a catalog that is older than the rest of the store.
 */
export async function dialDaemon(home: string, start: boolean, repair = false): Promise<Socket | undefined> {
  const deadline = Date.now() + PATIENCE_MS
  let [nextStart, pauseMs] = [0, RETRY_MS]
  for (;;) {
    const socket = process.platform === 'linux' ? await usingHome(home, () => connectTo(daemonSocket(home))) : undefined
    if (socket || !start) return socket
    const refusal = obstacle(process.platform, process.arch, () => readFileSync('/proc/self/mountinfo', 'latin1'))
    if (refusal) throw refusal
    // This comes after a try to connect, because a daemon that recovers from a power cut may be slow to start.
    if (Date.now() > deadline)
      throw new PawlError('unavailable', `a daemon holds ${home} and does not answer`, { hint: `see ${logOf(home)}` })
    if (Date.now() < nextStart) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
      continue
    }
    const startup = await usingHome(home, () => spawnDaemon(home, repair))
    if (startup.state === 'failed') throw errorFromJson(startup.error)
    // Another daemon holds this home: it won the race and is still starting, or it is old and still stopping. Each further
    // start takes CPU time from it, so they get rarer.
    if (startup.state === 'taken')
      [nextStart, pauseMs] = [Date.now() + pauseMs, Math.min(pauseMs * 2, LONGEST_PAUSE_MS)]
  }
}

async function usingHome<T>(home: string, action: () => Promise<T>): Promise<T> {
  try {
    return await action()
  } catch (cause) {
    throw new PawlError('unavailable', `cannot use ${home} for pawl's data: ${(cause as Error).message}`, {
      hint: 'set PAWL_HOME to a directory of your own, on a disk with free space',
      cause,
    })
  }
}

function logOf(home: string): string {
  return join(home, 'run/daemon.log')
}

async function spawnDaemon(home: string, repair: boolean): Promise<DaemonStartup> {
  const { spawn } = await import('node:child_process')
  mkdirSync(join(home, 'run'), { recursive: true, mode: 0o700 })
  const log = openSync(logOf(home), 'a', 0o600)
  const child = spawn(process.execPath, [programPath('daemon'), home, ...(repair ? ['--repair'] : [])], {
    cwd: '/',
    detached: true,
    stdio: ['ignore', 'pipe', log],
    env: withoutNodeSettings(process.env),
  })
  closeSync(log)
  return new Promise<DaemonStartup>((resolve, reject) => {
    const died = { code: 'unavailable', message: 'the daemon did not start', hint: `see ${logOf(home)}` } as const
    child.stdout?.once('data', (line: Buffer) => resolve(JSON.parse(line.toString()) as DaemonStartup))
    child.once('close', () => resolve({ state: 'failed', error: died }))
    child.once('error', reject)
  }).finally(() => {
    child.stdout?.destroy()
    child.unref()
  })
}
