// An engine with no supervisor and no mounts. A workspace's files lie in a plain directory, and a command is a function
// that works on them through a `Shell`, which records what a tracer would have seen.

import * as fs from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { FILES_ONLY, IN_MEMORY } from '../../src/engines/engine.ts'
import { Beneath } from '../../src/linux/beneath.ts'
import { Editor } from '../../src/linux/editor.ts'
import { readRange } from '../../src/linux/ranges.ts'
import { scanNow } from '../../src/linux/scan.ts'
import { statsBeneath } from '../../src/linux/stats-beneath.ts'
import { Focus } from '../../src/model/scan-result.ts'
import { EffectWriter } from '../../src/protocol/effects.ts'
import { creation, materialize } from '../../src/store/materialize.ts'
import { PROJECT } from '../../src/tree/layout.ts'

const filesOf = ({ directory }) => join(directory, 'fake-files')

/** What one command can do. Paths are relative to the project. */
class Shell {
  touches = []
  effects = new EffectWriter()
  /** A command sets this to leave a process behind, so that its shell can be used after its step has ended. */
  isAlive = false

  constructor(context, tag) {
    this.files = filesOf(context)
    this.project = context.layout.project
    this.tag = tag
  }

  read(path) {
    this.trace('read', join(this.project, path))
    return fs.readFileSync(join(this.files, path), 'utf8')
  }

  /** Writes each file, or deletes it if its text is null. */
  write(files) {
    for (const [path, text] of Object.entries(files)) {
      const file = join(this.files, path)
      this.trace(text === null ? 'delete' : fs.existsSync(file) ? 'write' : 'create', join(this.project, path))
      this.touch(path, false)
      fs.mkdirSync(dirname(file), { recursive: true })
      if (text === null) fs.rmSync(file)
      else fs.writeFileSync(file, text)
    }
  }

  rename(from, to) {
    this.trace('rename', `${join(this.project, from)}\0${join(this.project, to)}`)
    for (const path of [from, to]) this.touch(path, true)
    fs.renameSync(join(this.files, from), join(this.files, to))
  }

  /** Lets a real program work on the files. It gets their directory. */
  runIn(work) {
    this.touch('', true)
    return work(this.files)
  }

  /** Reports a connection to `HOST:PORT`, without making one. */
  connect(endpoint) {
    this.trace('connect', endpoint)
  }

  private trace(op, subject) {
    this.effects.add({ pid: this.tag, exe: '/bin/sh' }, op, subject, 'ok')
  }

  private touch(path, deep) {
    this.touches.push({ path: join(this.project, path), tags: [this.tag], deep, since: Date.now() })
  }
}

/** Answers the daemon's calls. A call that it does not know fails, so that no test passes by being ignored. */
function supervisorCalls(context, programs) {
  const shells = []
  const endings = new Map()
  const inFiles = (work) => Beneath.with(filesOf(context), work)
  const nothing = () => undefined
  return {
    prepare: nothing,
    provide: nothing,
    forget: nothing,
    release: nothing,
    synced: nothing,
    gate: () => ({ behind: [] }),
    processes: () =>
      shells.flatMap(({ tag, isAlive }) => (isAlive ? { pid: tag, parent: 0, tag, command: ['sh'] } : [])),
    launch({ tag, argv }) {
      const shell = new Shell(context, tag)
      shells.push(shell)
      programs.get(argv[0])(shell)
      endings.set(tag, { code: 0, isSilent: true })
      return { pid: tag }
    },
    wait: ({ tag }) => endings.get(tag),
    kill({ tags }) {
      for (const shell of shells) if (!tags || tags.includes(shell.tag)) shell.isAlive = false
    },
    observe() {
      const effects = shells.flatMap((shell) => {
        const { size, table } = shell.effects
        shell.effects = new EffectWriter()
        return size > 0 ? { tag: shell.tag, table, dropped: 0 } : []
      })
      // The directory has all the files, as an upper directory does that hides its lower layers.
      const upper = { ...inFiles((beneath) => scanNow(beneath, '', Focus.everything(), {})), opaque: true }
      const alive = shells.flatMap(({ tag, isAlive }) => (isAlive ? tag : []))
      return {
        touches: shells.flatMap(({ touches }) => touches.splice(0)),
        effects,
        uppers: [upper],
        alive,
        stepwise: [],
      }
    },
    read: (range) => inFiles((beneath) => readRange(beneath, range, Buffer.alloc(range.length))),
    stat: ({ paths }) =>
      inFiles((beneath) =>
        statsBeneath(
          beneath,
          paths.map((path) => `/${relative(context.layout.project, path)}`),
        ),
      ),
    edit: ({ edits, bytes }) =>
      inFiles((beneath) => {
        const editor = new Editor(beneath, { live: true })
        let at = 0
        for (const edit of edits) {
          const data = edit.op === 'write' ? bytes.subarray(at, at + edit.length) : undefined
          at += data?.length ?? 0
          editor.apply({ ...edit, path: relative(context.layout.project, edit.path) }, data)
        }
      }),
  }
}

export class FakeEngine {
  name = 'native'
  preserves = { fork: FILES_ONLY, stop: FILES_ONLY, pause: IN_MEMORY, resize: IN_MEMORY }
  patienceMs = 60_000
  usesHostSystem = false
  hasPlainFiles = false
  mountsSnapshot = false
  updatesOnStart = false
  hibernates = false
  private readonly programs = new Map()
  private readonly running = new Map()

  /** Returns a command line that runs `program`. */
  install(program) {
    const name = `program-${this.programs.size}`
    this.programs.set(name, program)
    return [name]
  }

  /** The directory with a workspace's working files. */
  filesOf = filesOf

  describe({ layout }, { recordReads }) {
    const roots = [{ key: PROJECT, target: layout.project, live: false, optional: false }]
    return { roots, rebound: [], masked: [], hidden: [], recordReads }
  }

  async build(context, { head }) {
    await this.drop(context)
    await materialize(context.store, context.directory, creation('fake-files', head.at(PROJECT)))
    return { floor: context.store.saveTree(head) }
  }

  isWhole(context) {
    return fs.existsSync(filesOf(context))
  }

  async drop(context) {
    fs.rmSync(filesOf(context), { recursive: true, force: true })
  }

  async start(context) {
    const calls = supervisorCalls(context, this.programs)
    const call = async (name, parameters) => {
      if (!calls[name]) throw new Error(`the fake supervisor cannot answer ${name}`)
      return calls[name](parameters)
    }
    const channel = { call, tell: call, isOpen: true }
    channel.closed = new Promise((resolve) => {
      channel.close = () => {
        channel.isOpen = false
        this.running.delete(context.directory)
        resolve()
      }
    })
    this.running.set(context.directory, channel)
    const nothing = async () => undefined
    return () => ({
      channel,
      pause: nothing,
      resume: nothing,
      limit: nothing,
      measure: () => ({ counter: '', cpuMs: 0, memory: 0 }),
      end: async () => channel.close(),
    })
  }

  async isRunning({ directory }) {
    return this.running.has(directory)
  }

  /** No fake supervisor outlives its daemon. */
  async find() {
    return undefined
  }

  async abort({ directory }) {
    this.running.get(directory)?.close()
  }

  async release() {
    // A fake supervisor holds none of the host's resources.
  }
}
