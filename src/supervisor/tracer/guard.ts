// Decides what happens to a call that meets a gate. The mounts would stop it anyway; this records the denial, or asks.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { Beneath } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { type Found, lookUp } from '../../linux/lookup.ts'
import { statusOf, umaskOf } from '../../linux/processes/processes.ts'
import type { Intent, Opening } from '../../linux/seccomp/traced-calls.ts'
import type { WaitingCall } from '../../linux/seccomp/waiting-call.ts'
import { errnoOf } from '../../model/errors.ts'
import { type BytePath, below, parentOf } from '../../model/paths.ts'
import { type Gate, isClosed, isRestricted } from '../../model/rules.ts'
import type { EffectOp, Outcome } from '../../protocol/api.ts'
import type { FileAccess, Grant } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import { canStandIn, changeFor, openFor, removeFor } from '../gates/on-behalf.ts'
import type { Caller } from './callers.ts'
import type { Recorder } from './recorder.ts'

const { R_OK, W_OK, O_RDONLY, O_DIRECTORY } = constants
const { EACCES, ENOENT, EROFS } = os.errno

/** An errno or 0 to end the call with; an access to ask about; or undefined to let the kernel carry it out. */
export type CallDecision = number | FileAccess | undefined

const PRIVATE_IN_PROC = /^\/proc\/(\d+)\/(task\/\d+\/)?(environ|mem)$/

export class Guard {
  private readonly gates: Gates
  private readonly recorder: Recorder
  private readonly root: BytePath

  constructor(gates: Gates, recorder: Recorder, root: BytePath) {
    this.gates = gates
    this.recorder = recorder
    this.root = root
  }

  /** Judges an `open`. `seen` is what the path leads to with the gates in place. */
  open(caller: Caller, intent: Opening, seen: Found): CallDecision {
    const gate = this.restriction(seen.path)
    const isStranded = this.isStranded(caller, intent, seen.path)
    if (!gate && !isStranded) return undefined
    const found = isClosed(gate?.rule) ? lookUp(this.gates.behind(seen.path), seen.path, intent.file.follow, 0) : seen
    const missing = found.type === 'missing'
    if (missing ? !intent.creates && gate?.rule !== 'deny' : intent.exclusive) return undefined
    if (missing && intent.creates) return this.judge(caller, intent, 'create', found.path)
    if (!intent.writes && !isClosed(gate?.rule) && !isStranded) return undefined
    return this.judge(caller, intent, intent.writes ? 'write' : found.type === 'dir' ? 'list' : 'read', found.path)
  }

  /** Judges a read that would reach the stand-in of `path`. The kernel never gets it, as it would give zeros. */
  readBehind(caller: Caller, intent: Opening, path: BytePath): CallDecision {
    const isDirectory = lookUp(this.gates.behind(path), path, false, 0).type === 'dir'
    const decision = this.judge(caller, intent, isDirectory ? 'list' : 'read', path)
    if (decision !== undefined) return decision
    // The rule has been loosened, but a sandbox keeps its copy of the mask. A file is opened on its behalf. A directory
    // is not, because its descriptor would lead out of the sandbox.
    if (isDirectory || this.gates.at(path)?.rule === 'share') return EACCES
    return { tag: caller.tag, pid: caller.pid, exe: caller.exe, op: 'read', path }
  }

  /** Whether a path in /proc shows an agent's memory or variables to a process that is not that agent's own. */
  exposesAgent(caller: Caller, path: BytePath): boolean {
    const [, id] = PRIVATE_IN_PROC.exec(path) ?? []
    const { calls } = this.recorder
    if (!id || calls.isEmpty) return false
    // The number may be a thread's.
    const proc = `${this.root}/proc/${id}`
    const [pid = caller.pid] = statusOf(proc)?.ids ?? []
    return pid !== caller.pid && calls.mayHoldLogin(proc, pid) && !calls.isAgents(caller)
  }

  judge(caller: Caller, intent: Intent, op: EffectOp, path: BytePath, to?: BytePath): CallDecision {
    const gates = [path, to].flatMap((each) => (each && this.restriction(each)) || [])
    const closed = gates.find(({ rule }) => isClosed(rule))
    const access = { tag: caller.tag, pid: caller.pid, exe: caller.exe, op, path, to }
    const isPrivate = this.recorder.calls.isPrivate(to ?? path) && gates.every(({ rule }) => rule.startsWith('ask'))
    if (isPrivate && (canStandIn(intent) || op === 'attr') && this.isAgents(caller, to ?? path))
      return { ...access, isAgents: true }
    const isOpen = gates.length === 0 || (!closed && (op === 'read' || op === 'list'))
    // The daemon grants this without a question. A shared path cannot be opened on a process's behalf, so it is
    // refused.
    if (isOpen && this.isStranded(caller, intent, path)) return this.gates.at(path)?.rule === 'share' ? EACCES : access
    if (gates.length === 0 || (!closed && (op === 'exec' || op === 'connect'))) return undefined
    const asks = gates.every(({ rule }) => rule === 'ask-write' || (rule === 'ask' && intent.action === 'open'))
    if (asks && canStandIn(intent)) return access
    this.recorder.effect(caller, op, path, 'denied', to)
    return closed?.rule === 'hide' ? ENOENT : closed ? EACCES : EROFS
  }

  /** Finishes a call that the daemon was asked about and that a gate still blocks: carries it out, or refuses it. */
  finishCall(caller: Caller, intent: Intent, access: FileAccess, call: WaitingCall, grant: Grant): void {
    const { op, path, to } = access
    const record = (outcome: Outcome): void => {
      this.recorder.effect(caller, op, path, outcome, to)
      if (op === 'write' && intent.action === 'open' && intent.reads && outcome === 'ok')
        this.recorder.effect(caller, 'read', path, outcome)
    }
    try {
      if (!grant) throw refusal()
      // The daemon has already taken the content of the file that is being renamed, so only its removal is left.
      if (grant.isDone && op === 'rename') removeFor(this.gates.views.open, path)
      if (grant.isDone) call.finish(0)
      else this.carryOut(caller, intent, { ...access, path: grant.source ?? path }, call, grant.from)
      record('ok')
    } catch (error) {
      const code = errnoOf(error) ?? 'EIO'
      // After a grant, only EBUSY is caused by a gate. Any other error is an ordinary failure.
      record(code === 'ENOENT' ? 'missing' : !grant || code === 'EBUSY' ? 'denied' : 'failed')
      call.finish(os.errno[code as keyof typeof os.errno] ?? EACCES)
    }
  }

  private carryOut(
    caller: Caller,
    intent: Intent,
    { op, path, to }: FileAccess,
    call: WaitingCall,
    from: 'host' | 'workspace',
  ): void {
    const { gates } = this
    const { open, openReadOnly, hostReadOnly } = gates.views
    const reading = op === 'read' || op === 'list'
    if (reading) gates.expect(path)
    else for (const each of [path, to ?? path]) gates.built.home?.fill(each)
    // Reads go through a read-only mount. Otherwise the process could reopen the file for writing by /proc/self/fd.
    const root = !reading ? open : from === 'host' ? hostReadOnly : openReadOnly
    // The supervisor's capabilities must not do what the user could not.
    const needed = reading || op === 'write' ? [path] : [path, to ?? path].map(parentOf)
    for (const each of needed) {
      const { type, allowed } = lookUp(root, each, false, reading ? R_OK : W_OK)
      if (!allowed) throw refusal(type === 'missing' ? 'ENOENT' : 'EACCES')
    }
    for (const each of reading ? [] : [path, to ?? path])
      this.recorder.touch(caller.tag, each, { deep: op === 'rename', mappable: true })

    if (intent.action !== 'open') {
      if (to && [path, to].some((each) => gates.anyBelow(each, false))) throw refusal('EBUSY')
      changeFor(root, intent, path, to, umaskOf(caller.proc))
      gates.update()
      gates.showNames(parentOf(to ?? path))
      call.finish(0)
      return
    }
    if (op === 'list') gates.showNames(path)
    const fd =
      op === 'list'
        ? Beneath.with(this.root, (view) => view.openFile(below(path, '/'), O_RDONLY | O_DIRECTORY))
        : openFor(root, path, intent, op === 'create', umaskOf(caller.proc))
    if (op === 'create') gates.showNames(parentOf(path))
    call.finishWith(fd, intent.flags)
    close(fd)
  }

  /**
   * Whether the call starts from the mount of an earlier rule. A process that was in a directory when its rule changed
   * still has the old mount, so its calls are made on its behalf.
   */
  private isStranded({ proc }: Caller, intent: Intent, path: BytePath): boolean {
    if (!this.gates.hasLeftovers || !('file' in intent) || !canStandIn(intent)) return false
    const { start } = intent.file
    return this.gates.strands(`${proc}/${start === undefined ? 'cwd' : `fd/${start}`}`, path)
  }

  private restriction(path: BytePath): Gate | undefined {
    const gate = this.gates.at(path)
    if (isRestricted(gate?.rule)) return gate
    // An agent's private file needs no mount, because the workspace's version has no secret while nobody writes it.
    return gate?.rule !== 'share' && this.recorder.calls.isPrivate(path) ? { path, rule: 'ask' } : undefined
  }

  /**
   * Whether the agent uses `path` for itself. Its own process also carries out tool calls such as `Read`, and then it
   * acts for the model.
   */
  private isAgents(caller: Caller, path: BytePath): boolean {
    const { calls } = this.recorder
    const named = calls.pathsOf(caller.tag).map((each) => lookUp(this.gates.views.open, each, true, 0).path)
    return !named.some((each) => calls.isPrivate(each) && path.startsWith(each)) && calls.isAgents(caller)
  }
}

function refusal(code = 'EACCES'): Error {
  return Object.assign(new Error(code), { code })
}
