// Joins this process's standard streams to a command's.
import { spawnSync } from 'node:child_process'
import { fstatSync, readFileSync, statSync, write } from 'node:fs'
import { devNull } from 'node:os'
import { isatty } from 'node:tty'
import { errnoOf, tolerate } from '../../model/errors.ts'
import type { Streams, TerminalSize } from '../../protocol/run.ts'
import { windowsConsole } from '../output.ts'

const RETRY_MS = 2

export function describeStreams(): Streams {
  const [input, output, errors] = [0, 1, 2].map((fd) => fstatSync(fd))
  // On Windows, the only character device besides a console is NUL.
  const isNull = input?.isCharacterDevice() && (process.platform === 'win32' || input.rdev === statSync(devNull).rdev)
  const together = output?.ino === errors?.ino && output?.dev === errors?.dev && output?.ino !== 0
  const streams: Streams = {
    stdin: isatty(0) ? 'terminal' : isNull ? 'none' : 'pipe',
    stdout: isatty(1) ? 'terminal' : 'pipe',
    stderr: isatty(2) ? 'terminal' : together ? 'stdout' : 'pipe',
  }
  // In a pipeline the terminal is shared with other programs, so its modes are left alone.
  const raw = isatty(0) && isatty(1) && isForeground()
  return Object.values(streams).includes('terminal') ? { ...streams, terminal: { ...terminalSize(), raw } } : streams
}

/** Describes streams that are never a terminal, for a command whose output must be stored byte for byte. */
export function pipedStreams(stdin = describeStreams().stdin): Streams {
  return { stdin: stdin === 'none' ? 'none' : 'pipe', stdout: 'pipe', stderr: 'pipe' }
}

export function terminalSize(): TerminalSize {
  const terminal = isatty(1) ? process.stdout : isatty(2) ? process.stderr : undefined
  return { rows: terminal?.rows ?? 24, columns: terminal?.columns ?? 80 }
}

/** Whether this is the foreground job. A background job is stopped if it reads the terminal or sets its modes. */
export function isForeground(): boolean {
  const [group, foreground] = processGroups()
  return group === foreground || !(Number(foreground) > 0)
}

/** This process's group, and its terminal's foreground group. Windows has neither. */
function processGroups(): (string | undefined)[] {
  if (process.platform !== 'linux') {
    if (process.platform === 'win32' || ![0, 1, 2].some(isatty)) return []
    const { stdout } = spawnSync('ps', ['-o', 'pgid=', '-o', 'tpgid=', '-p', `${process.pid}`], { encoding: 'utf8' })
    return stdout?.trim().split(/\s+/) ?? []
  }
  const stat = tolerate(['ENOENT'], () => readFileSync('/proc/self/stat', 'latin1'))
  const [, , group, , , foreground] = stat?.slice(stat.lastIndexOf(')') + 2).split(' ') ?? []
  return [group, foreground]
}

/** Switches raw mode, in which every key goes to the command's own terminal and its output is shown unchanged. */
export function setRaw(raw: boolean): void {
  if (Boolean(process.stdin.isRaw) === raw) return
  tolerate(['EIO'], () => process.stdin.setRawMode(raw))
  // Node's raw mode still turns LF into CRLF, which misplaces a full-screen program's cursor.
  if (raw && process.platform !== 'win32') spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] })
}

/** Writes in order without blocking, so that signals are still handled while a reader is slow. */
export class OutputQueue {
  private readonly fd: number
  private readonly onBroken: () => void
  private queue: Promise<void> = Promise.resolve()
  private broken = false

  constructor(fd: number, onBroken: () => void) {
    this.fd = fd
    this.onBroken = onBroken
  }

  write(bytes: Buffer): Promise<void> {
    this.queue = this.queue.then(() => new Promise((done) => this.attempt(bytes, done)))
    return this.queue
  }

  drained(): Promise<void> {
    return this.queue
  }

  private attempt(bytes: Buffer, done: () => void): void {
    if (this.broken || bytes.length === 0) {
      done()
      return
    }
    const stream = windowsConsole(this.fd)
    if (stream) {
      stream.write(bytes, () => done())
      return
    }
    write(this.fd, bytes, (error, written) => {
      if (errnoOf(error) === 'EAGAIN') {
        setTimeout(() => this.attempt(bytes, done), RETRY_MS)
        return
      }
      this.broken = error !== null
      if (this.broken) this.onBroken()
      this.attempt(bytes.subarray(written), done)
    })
  }
}
