// Locks between processes that need only a directory. Each contender creates a ticket file there, and holds the lock if
// no other ticket for it has a live owner. Ticket names are never reused, so any process may remove a dead ticket
// without a race.
import { AsyncLocalStorage } from 'node:async_hooks'
import { createHash, randomBytes } from 'node:crypto'
import { readFileSync, readlinkSync } from 'node:fs'
import { mkdir, readdir, rm, stat, utimes, writeFile } from 'node:fs/promises'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { errnoOf, PawlError, tolerate } from '../model/errors.ts'
import { fileNameFor, unlessAbsent } from './folder.ts'

/** A holder whose process is not visible from here counts as dead if its ticket goes untouched for this long. */
const SILENCE_MS = 30_000
const HEARTBEAT_MS = 2000
const PAUSE_MS = { first: 4, most: 200 }
const UNREADABLE = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM', 'ENOTDIR']

const enclosing = new AsyncLocalStorage<{ lock: string; isHeld: boolean }[]>()
let ownPlace: string | undefined

export class Locks {
  private readonly directory: string
  private readonly prepare: () => Promise<void>

  constructor(directory: string, prepare = async (): Promise<void> => undefined) {
    this.directory = directory
    this.prepare = prepare
  }

  async hold<T>(name: string, work: () => T | Promise<T>): Promise<T> {
    const own = { lock: join(this.directory, fileNameFor(name)), isHeld: true }
    const outer = enclosing.getStore() ?? []
    if (outer.some(({ lock, isHeld }) => isHeld && lock === own.lock))
      throw new PawlError('invalid', `${JSON.stringify(name)} is used within itself, which would wait for ever`)
    const ticket = await this.acquire(name)
    const beat = (): void => void utimes(ticket, new Date(), new Date()).catch(() => undefined)
    const heartbeat = setInterval(beat, HEARTBEAT_MS).unref()
    try {
      return await enclosing.run([...outer, own], work)
    } finally {
      own.isHeld = false
      clearInterval(heartbeat)
      await rm(ticket, { force: true })
    }
  }

  async isHeld(name: string, apartFrom?: string): Promise<boolean> {
    const all = (await unlessAbsent(readdir(this.directory))) ?? []
    const prefix = `${fileNameFor(name)}.`
    for (const ticket of all.filter((each) => each.startsWith(prefix) && each !== apartFrom)) {
      if (await isAlive(this.directory, ticket)) return true
      await rm(join(this.directory, ticket), { force: true })
    }
    return false
  }

  private async acquire(name: string): Promise<string> {
    await this.prepare()
    for (let pause = PAUSE_MS.first; ; pause = Math.min(2 * pause, PAUSE_MS.most)) {
      if (!(await this.isHeld(name))) {
        const ticket = [
          fileNameFor(name),
          place(),
          process.pid,
          birthOf(process.pid),
          randomBytes(6).toString('hex'),
        ].join('.')
        await mkdir(this.directory, { recursive: true })
        await writeFile(join(this.directory, ticket), '')
        if (!(await this.isHeld(name, ticket))) return join(this.directory, ticket)
        await rm(join(this.directory, ticket), { force: true })
      }
      await setTimeout(Math.random() * pause)
    }
  }
}

async function isAlive(directory: string, ticket: string): Promise<boolean> {
  const [, where, pid, born] = ticket.split('.')
  const isNear = where === place()
  if (isNear && !exists(Number(pid))) return false
  const birth = isNear ? birthOf(Number(pid)) : ''
  if (birth && born) return birth === born
  const beat = (await unlessAbsent(stat(join(directory, ticket))))?.mtimeMs ?? 0
  // Without a start time, the pid may have been reused, so the heartbeat decides. If a process with that pid is
  // visible, it gets a far longer timeout.
  return Date.now() - beat < (isNear ? 20 * SILENCE_MS : SILENCE_MS)
}

function exists(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0)
  } catch (error) {
    return errnoOf(error) === 'EPERM'
  }
}

/**
 * Returns a process's start time, which tells it from a later process with the same pid. Returns `dead` for a zombie,
 * and an empty string if the system does not say.
 */
function birthOf(pid: number): string {
  const text = tolerate(UNREADABLE, () => readFileSync(`/proc/${pid}/stat`, 'latin1')) ?? ''
  const [state, ...fields] = text.slice(text.lastIndexOf(')') + 2).split(' ')
  return state === 'Z' ? 'dead' : (fields[18] ?? '')
}

/** Identifies this host and pid namespace. Processes with the same value can see each other by pid. */
function place(): string {
  ownPlace ??= createHash('sha256')
    .update(`${hostname()} ${tolerate(UNREADABLE, () => readlinkSync('/proc/self/ns/pid'))}`)
    .digest('hex')
    .slice(0, 12)
  return ownPlace
}
