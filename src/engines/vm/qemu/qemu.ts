// A QEMU process, controlled through its QMP monitor. Like a native supervisor, it outlives the daemon.
import { spawn } from 'node:child_process'
import { EventEmitter } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { constants } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { commandOf, signalIf, untilEnded } from '../../../linux/processes/processes.ts'
import { PawlError, tolerate } from '../../../model/errors.ts'
import { toBytes } from '../../../model/paths.ts'
import { oneLine } from '../../../model/text.ts'
import { connectTo } from '../../../protocol/home.ts'
import { logError, loggedUnlessGone } from '../../../store/index.ts'
import { qemuProgram } from './hardware.ts'

const GREETING_MS = 20_000

interface Message {
  id?: number
  return?: unknown
  error?: { desc: string }
  event?: string
  data?: unknown
}

export class Qemu {
  readonly directory: string
  readonly pid: number
  /** Emits QEMU's QMP events under their own names. */
  readonly events = new EventEmitter()
  /** Resolves when QEMU has ended, or after `letGo`. */
  readonly closed: Promise<void>
  private readonly monitor: Socket
  private readonly ports: Socket[] = []
  private readonly waiting = new Map<number, (message: Message) => void>()
  private lastId = 0

  private constructor(directory: string, pid: number, monitor: Socket) {
    this.directory = directory
    this.pid = pid
    // An error closes the socket, which fails every command that waits.
    this.monitor = monitor.on('error', () => undefined)
    createInterface({ input: monitor })
      .on('error', () => undefined)
      .on('line', (line) => this.take(line))
    this.closed = new Promise((resolve) => monitor.once('close', () => resolve()))
    void this.closed.then(() => {
      for (const answer of this.waiting.values()) answer({ error: { desc: this.lastWords() } })
    })
  }

  /** Starts QEMU in `directory`, which has the files that `args` name and gets QEMU's sockets. */
  static async launch(directory: string, args: string[]): Promise<Qemu> {
    const log = openSync(join(directory, 'log'), 'w')
    const own = ['-qmp', 'unix:monitor.sock,server=on,wait=off', '-pidfile', pidFile(directory)]
    const child = spawn(qemuProgram(), [...args, ...own], {
      cwd: directory,
      detached: true,
      stdio: ['ignore', log, log],
      env: { TMPDIR: directory, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    })
    closeSync(log)
    child.on('error', (error) => logError('could not start QEMU', error)).unref()
    for (const deadline = Date.now() + GREETING_MS; Date.now() < deadline; await sleep(3)) {
      const qemu = await Qemu.find(directory)
      if (qemu) return qemu
      if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) break
    }
    child.kill('SIGKILL')
    throw failure(`QEMU did not start: ${logged(directory) || 'it gave no reason'}`)
  }

  /** Connects to the QEMU that runs in `directory`, if any. Kills a QEMU that does not answer. */
  static async find(directory: string): Promise<Qemu | undefined> {
    const pid = Qemu.pidIn(directory)
    const monitor = pid === undefined ? undefined : await connectTo(join(directory, 'monitor.sock'))
    if (pid === undefined || !monitor) return undefined
    const qemu = new Qemu(directory, pid, monitor)
    const late = setTimeout(() => qemu.kill(), GREETING_MS)
    const greeted = qemu.run('qmp_capabilities').finally(() => clearTimeout(late))
    return greeted.then(() => qemu, loggedUnlessGone('QEMU did not answer its greeting'))
  }

  static pidIn(directory: string): number | undefined {
    const pid = Number(tolerate(['ENOENT'], () => readFileSync(pidFile(directory), 'latin1')))
    return pid > 0 && runsIn(directory, `/proc/${pid}`) ? pid : undefined
  }

  static async killIn(directory: string): Promise<void> {
    const pid = Qemu.pidIn(directory)
    if (pid === undefined) return
    signalIf(`/proc/${pid}`, constants.signals.SIGKILL, (process) => runsIn(directory, process))
    await untilEnded([pid])
  }

  async run<T = unknown>(command: string, parameters: object = {}): Promise<T> {
    if (this.monitor.destroyed) throw failure(this.lastWords())
    const id = ++this.lastId
    this.monitor.write(`${JSON.stringify({ execute: command, arguments: parameters, id })}\n`)
    const answer = await new Promise<Message>((resolve) => this.waiting.set(id, resolve))
    this.waiting.delete(id)
    if (answer.error) throw failure(`${command} failed in QEMU: ${answer.error.desc}`)
    return answer.return as T
  }

  /** Resolves with the data of the next such event, or undefined if QEMU ends. Call it before causing the event. */
  async next<T>(event: string): Promise<T | undefined> {
    return Promise.race([
      new Promise<T>((resolve) => this.events.once(event, resolve)),
      this.closed.then(() => undefined),
    ])
  }

  async port(name: string): Promise<Socket> {
    const socket = await connectTo(join(this.directory, `${name}.sock`))
    if (!socket) throw failure(this.lastWords())
    this.ports.push(socket)
    // An error closes the socket, and its user acts on that.
    return socket.on('error', () => undefined)
  }

  /** Disconnects and leaves QEMU running, for a later daemon to find. */
  letGo(): void {
    for (const socket of [this.monitor, ...this.ports]) socket.destroy()
  }

  async kill(): Promise<void> {
    const killing = Qemu.killIn(this.directory)
    this.letGo()
    await killing
  }

  lastWords(): string {
    const said = logged(this.directory)
    return said ? `QEMU ended (${said})` : 'QEMU was killed'
  }

  private take(line: string): void {
    try {
      const message = JSON.parse(line) as Message
      if (message.event) this.events.emit(message.event, message.data)
      else this.waiting.get(message.id ?? 0)?.(message)
    } catch {
      // QEMU's last line may be cut short when it is killed.
    }
  }
}

/** Makes an error from a message of QEMU's. QEMU reports a full disk only as text, so that gets its errno here. */
export function failure(message: string): Error {
  return /No space left on device|Disk quota exceeded/.test(message)
    ? Object.assign(new Error(message), { code: 'ENOSPC' })
    : new PawlError('unavailable', message)
}

function pidFile(directory: string): string {
  return join(directory, 'qemu.pid')
}

function runsIn(directory: string, process: string): boolean {
  return commandOf(process).includes(toBytes(pidFile(directory)))
}

function logged(directory: string): string {
  const lines = tolerate(['ENOENT'], () => readFileSync(join(directory, 'log'), 'utf8'))?.split('\n') ?? []
  return oneLine(lines.findLast((line) => line && !line.includes('warning:')) ?? '', 300)
}
