// The thread that answers the seccomp listener. It never returns to its event loop; a doorbell brings it requests.
import { type MessagePort, parentPort, receiveMessageOnPort } from 'node:worker_threads'
import { wakePromptly } from '../../linux/processes/scheduling.ts'
import { Doorbell } from '../../linux/seccomp/doorbell.ts'
import type { BytePath } from '../../model/paths.ts'
import type { Gate } from '../../model/rules.ts'
import type { Outcome } from '../../protocol/api.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import type { Asker, Calling, Tag } from '../../protocol/supervisor.ts'
import { CgroupView } from '../host/cgroup-view.ts'
import type { WritingThread } from '../in-flight.ts'
import type { HeldFile } from '../process-table.ts'
import { answer, sayLoaded } from '../thread.ts'
import { type Attachment, Dispatcher, type Resolution } from './dispatcher.ts'

function callsOf(dispatcher: Dispatcher, cgroupView: CgroupView | undefined) {
  const { recorder, gates, wrapped, doomed, probed, stepwise } = dispatcher
  return {
    /**
     * Takes what was recorded since the last time. `held` are the files that processes have open for writing, which are
     * returned with the step that each counts for.
     */
    take({
      alive,
      hold,
      held,
    }: {
      alive: Tag[]
      hold: boolean
      held: HeldFile[]
    }): ReturnType<typeof recorder.take> & { held: HeldFile[] } {
      dispatcher.holding ||= hold
      dispatcher.resolveAttempts()
      for (const tags of [wrapped, probed]) for (const tag of tags) if (!alive.includes(tag)) tags.delete(tag)
      const owned = held.map((file) => ({ ...file, tag: recorder.calls.holderOf(file.tag, file.path) }))
      return { ...recorder.take(alive), held: owned }
    },
    calling({ calling, present }: { calling: Calling; present: number[] }): { unstored: boolean } {
      recorder.calls.set(calling, present)
      for (const path of calling.open.flatMap(({ paths }) => paths)) gates.expect(path)
      return { unstored: recorder.hasUnstored(calling.run) }
    },
    closeCalls: (_: object): void => recorder.calls.closeAll(),
    probe: ({ tag, listener }: { tag: Tag; listener: number }): void => dispatcher.probe(tag, listener),
    watch: ({ tag, on }: { tag: Tag; on: boolean }): void => void (on ? stepwise.set(tag, 0) : stepwise.delete(tag)),
    peek: (_: object): BytePath[] => recorder.peek(),
    release: (_: object): void => dispatcher.release(),
    holdWrites: (_: object): WritingThread[] => dispatcher.holdWrites(),
    releaseWrites: (_: object): void => dispatcher.releaseWrites(),
    wrap: ({ tag }: { tag: Tag }): void => void wrapped.add(tag),
    /** Marks steps as being killed, so that a process which outruns the scan of /proc dies at its next traced call. */
    doom({ tags }: { tags: Tag[] }): void {
      for (const tag of tags) doomed.add(tag)
    },
    synced: ({ step, paths }: { step: number; paths: BytePath[] }): void => recorder.synced(step, paths),
    gate(wanted: { gates?: Gate[]; home?: HomeEntry[] | undefined }): {
      fresh: Gate[]
      needsUpdates: boolean
      hasUnmounted: boolean
      overlays: BytePath[]
    } {
      dispatcher.resolveAttempts()
      gates.built.followHost()
      const fresh = gates.update(wanted.gates, wanted.home).map(({ path, rule }) => ({ path, rule }))
      const { built, hasUnmounted } = gates
      return {
        fresh,
        hasUnmounted,
        needsUpdates: gates.hasLeftovers || built.needUpdates,
        overlays: built.overlays,
      }
    },
    catchUp: (_: object): { hasOverlays: boolean } => gates.catchUp(),
    unmountDeleted(_: object): { hasLargeFiles: boolean } {
      if (gates.built.findDeletedFiles()) gates.update()
      return { hasLargeFiles: gates.built.hasLargeFiles }
    },
    /** Lets the supervisor's other threads enter or write a directory. Their own calls are not interpreted. */
    copyUp({ directory }: { directory: BytePath }): void {
      gates.copyUp.forget()
      gates.copyUp.directoriesTo({ path: directory, type: 'dir' })
    },
    vacate: ({ path }: { path: BytePath }): void => gates.vacate(path),
    enclose: ({ files, spared }: { files: string[]; spared: number }): void => {
      dispatcher.cgroups.use(files, spared)
      cgroupView?.show(files)
    },
    resume: (resolution: Resolution): void => dispatcher.resume(resolution),
    /** Records a connection that was judged only after its `connect` had returned. */
    connected: ({ asker, endpoint, outcome }: { asker: Asker; endpoint: string; outcome: Outcome }): void =>
      recorder.effect(asker, 'connect', endpoint, outcome),
    abandoned: (_: object): number[] => dispatcher.abandoned(),
  }
}

type Attach = { attach(given: Attachment & { doorbell: Int32Array }): void }
export type TracerCalls = Attach & ReturnType<typeof callsOf>

function serve(
  port: MessagePort,
  dispatcher: Dispatcher,
  doorbell: Doorbell,
  cgroupView: CgroupView | undefined,
): never {
  const calls = callsOf(dispatcher, cgroupView)
  wakePromptly()
  for (;;) {
    if (doorbell.take(dispatcher.holding)) {
      for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) {
        dispatcher.forgetPaths()
        answer(calls, next.message)
      }
      dispatcher.forgetPaths()
    } else {
      dispatcher.answerNext(doorbell)
    }
  }
}

parentPort?.once('message', (request) => {
  let start: (() => never) | undefined
  const attach: Attach['attach'] = (given) => {
    const [dispatcher, doorbell] = [new Dispatcher(given), new Doorbell(given.doorbell)]
    const { cgroupCover, namespaces } = given.builtMounts
    const cgroupView = cgroupCover === undefined ? undefined : new CgroupView(cgroupCover, namespaces)
    cgroupView?.show([])
    doorbell.listen()
    start = () => serve(parentPort as MessagePort, dispatcher, doorbell, cgroupView)
  }
  answer({ attach }, request)
  start?.()
})
sayLoaded()
