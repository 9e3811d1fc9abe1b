// Notes, artifacts and memory in `.agent/`. A note's front matter holds a stamp, which gives its source and status.
import { stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import { AGENT_DIRECTORY, AGENT_FILES, agentPath, isAt } from '../model/agent-files.ts'
import { decodeText, tryDecodeText } from '../model/encoding.ts'
import { PawlError } from '../model/errors.ts'
import type { DaemonLink } from './daemon-link.ts'
import type { Folder } from './folder.ts'
import type { Locks } from './locks.ts'
import { type Check, passCheck } from './shell.ts'
import { compose, parseNote, restamp, type Stamp, supersededAmong, takesStamp } from './stamp.ts'

export interface NoteOptions {
  /**
   * Where the text came from. Use `ingested` for text from the web or from another program: such a note is withheld
   * from readers until a person accepts it.
   */
  source?: 'agent' | 'ingested' | undefined
  /** The path of the note that this one replaces. That note is then never returned to a reader again. */
  supersedes?: string | undefined
  append?: boolean | undefined
}

export interface StampedText {
  /** Relative to the state's directory. */
  path: string
  stamp: Stamp
  text: string
}

const { wip, output, done, memory, progress, local, steps, store } = AGENT_FILES

/** Normalizes a note's path. Refuses paths that only other operations may write, such as `done/`. */
export function notePath(given: string): string {
  const path = agentPath(given)
  if (isAt(path, done))
    throw new PawlError('refused', `only a passing check puts an artifact into ${done}/`, {
      hint: `write it to ${wip}/, and promote it from there`,
    })
  if (isAt(path, progress, local, steps, store)) throw new PawlError('refused', `${path} is no place for a note`)
  return path
}

/** Returns an artifact's name, which is its path without a leading `wip/` or `output/`. */
export function artifactName(given: string): string {
  return agentPath(given).replace(/^(wip|output)\//i, '')
}

export function verified(name: string, bytes: Buffer): Buffer {
  return takesStamp(name) ? Buffer.from(restamp(decodeText(bytes, name), { status: 'verified' })) : bytes
}

export class Notes {
  readonly #folder: Folder
  readonly #locks: Locks
  readonly #daemon: DaemonLink | undefined
  readonly #prefix: string

  /** @internal `prefix` is the scope's directory. Memory is shared by all scopes, so its paths get no prefix. */
  constructor(folder: Folder, locks: Locks, daemon: DaemonLink | undefined, prefix: string) {
    this.#folder = folder
    this.#locks = locks
    this.#daemon = daemon
    this.#prefix = prefix
  }

  /** Reads a note. Returns undefined if it is absent, superseded or withheld, and fails if it is not UTF-8. */
  async read(given: string): Promise<StampedText | undefined> {
    const path = agentPath(given)
    const text = await this.#folder.read(this.#place(path))
    if (text === undefined) return undefined
    if (isAt(path, memory, AGENT_FILES.inbox))
      return (await this.memory()).find((each) => each.path.toLowerCase() === path.toLowerCase())
    const doubted = this.#prefix ? undefined : await this.#daemon?.get('memory')
    if (
      doubted?.some((each) => each.status === 'withheld' && isAt(each.path, `${AGENT_DIRECTORY}/${path.toLowerCase()}`))
    )
      return undefined
    const { stamp, body } = takesStamp(path) ? parseNote(text) : { stamp: {} as Stamp, body: text }
    return stamp.status === 'superseded' || (stamp.source === 'ingested' && !stamp.accepted)
      ? undefined
      : { path, stamp, text: body }
  }

  async write(given: string, text: string, { source = 'agent', append, supersedes }: NoteOptions = {}): Promise<void> {
    const path = this.#place(notePath(given))
    const replaced = supersedes && this.#place(notePath(supersedes))
    if (this.#daemon)
      return void (await this.#daemon.post('notes', { path, text, source, append, supersedes: replaced }))
    if (!takesStamp(path) && (source === 'ingested' || isAt(path, memory)) && !isAt(path, AGENT_FILES.inbox))
      throw new PawlError(
        'invalid',
        `${path} takes no stamp, and with no daemon only a stamp says where a note is from`,
        { hint: 'name it .md' },
      )
    if (replaced && (await this.#folder.read(replaced)) === undefined) throw noSuchNote(replaced)
    await this.#locks.hold(path.toLowerCase(), async () =>
      this.#folder.write(
        path,
        compose(path, text, await this.#folder.read(path), { source, append, supersedes: replaced }),
      ),
    )
    if (!replaced || replaced === path || source === 'ingested' || !takesStamp(replaced)) return
    await this.#locks.hold(replaced.toLowerCase(), async () =>
      this.#folder.write(replaced, restamp((await this.#folder.read(replaced)) ?? '', { status: 'superseded' })),
    )
  }

  /**
   * Returns the notes in `memory/` that may be relied on. In a workspace the daemon decides, from its record of where
   * each note came from. Elsewhere only the note's stamp can decide.
   */
  async memory(): Promise<StampedText[]> {
    const verdicts = await this.#daemon?.get('memory')
    const served = verdicts?.flatMap(({ path, status }) =>
      (status === 'served' || status === 'unreviewed') && isAt(path, `${AGENT_DIRECTORY}/${memory}`)
        ? path.slice(AGENT_DIRECTORY.length + 1)
        : [],
    )
    const notes = []
    for (const path of served ?? (await this.#folder.list(memory))) {
      const bytes = await this.#folder.bytes(path)
      const text = bytes && tryDecodeText(bytes)
      // Skip a note that is not UTF-8, so that the others are still returned. `read` reports what is wrong with it.
      if (text === undefined) continue
      const note = parseNote(text)
      if (served || note.stamp.accepted || ['agent', 'user'].includes(note.stamp.source ?? ''))
        notes.push({ path, note })
    }
    const isReplaced = supersededAmong(notes)
    return notes.flatMap(({ path, note: { stamp, body } }) =>
      stamp.status === 'superseded' || isReplaced(path) ? [] : { path, stamp, text: body },
    )
  }

  /** Lists the artifacts by name. `wip` has those in `wip/` and `output/`, and `done` has those in `done/`. */
  async artifacts(): Promise<{ wip: string[]; done: string[] }> {
    const namesIn = async (directory: string): Promise<string[]> =>
      (await this.#folder.list(this.#place(directory))).map((path) => path.slice(this.#place(directory).length + 1))
    return { wip: [...new Set([...(await namesIn(wip)), ...(await namesIn(output))])], done: await namesIn(done) }
  }

  /**
   * Moves an artifact from `wip/` to `done/` if `check` passes. A check that is a shell command gets the artifact's
   * path in `PAWL_ARTIFACT`.
   */
  async promote(given: string, check: Check): Promise<void> {
    const [name, folder] = [artifactName(given), this.#folder]
    const from = this.#place(`${(await folder.bytes(this.#place(`${wip}/${name}`))) ? wip : output}/${name}`)
    const checked = await folder.bytes(from)
    if (!checked) throw noSuchNote(this.#place(`${wip}/${name}`))
    await passCheck(check, dirname(folder.root), `promote ${name}`, { PAWL_ARTIFACT: await folder.locate(from) })
    await this.#locks.hold(from.toLowerCase(), async () => {
      if (!(await folder.bytes(from))?.equals(checked)) throw changedMeanwhile(name)
      await folder.write(
        this.#place(`${done}/${name}`),
        verified(name, checked),
        (await stat(await folder.locate(from))).mode,
      )
      await folder.remove(from)
    })
  }

  #place(path: string): string {
    return isAt(path, memory, AGENT_FILES.inbox) ? path : this.#prefix + path
  }
}

export function noSuchNote(path: string): PawlError {
  return new PawlError('not-found', `there is no ${AGENT_DIRECTORY}/${path}`)
}

export function changedMeanwhile(name: string): PawlError {
  return new PawlError('conflict', `cannot promote ${name}: it changed while it was being checked`)
}
