// The handlers that differ when the supervisor runs in a virtual machine.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { freezeFilesystem, reseed, setClock } from '../../linux/guest.ts'
import { native, parentOf } from '../../model/paths.ts'
import type { Handlers } from '../../protocol/channel.ts'
import { type ClockAndSeed, GUEST, type GuestCalls } from '../../protocol/guest.ts'
import type { SupervisorCalls, Tag } from '../../protocol/supervisor.ts'
import { killedForMemory, MEMBERS } from './group.ts'

/** The clock error that is tolerated, because a smaller one is mostly the delay of the message. */
const CLOCK_ERROR_MS = 250

/** Sets the guest's clock to the host's time, and reseeds its random number generator. */
export function attune({ now, seed }: ClockAndSeed, isExact = true): void {
  if (isExact || Math.abs(now - Date.now()) > CLOCK_ERROR_MS) setClock(now)
  reseed(Buffer.from(seed, 'hex'))
}

export function guestHandlers(usual: Handlers<SupervisorCalls>, init: number): Handlers<GuestCalls> {
  writeFileSync(`/proc/${init}/oom_score_adj`, '-1000')
  void usual.enclose({ files: [MEMBERS] })
  const killsBefore = new Map<Tag, number>()
  return {
    ...usual,
    async attune({ thaw, ...clockAndSeed }) {
      attune(clockAndSeed, thaw)
      if (thaw) await usual.freeze({ frozen: false })
    },
    lend({ path, mode, bytes }) {
      const [draft, place] = [`${GUEST.lent}.draft`, GUEST.lent + path]
      mkdirSync(native(parentOf(place)), { recursive: true })
      writeFileSync(draft, bytes, { mode })
      renameSync(draft, native(place))
    },
    launch(launch) {
      killsBefore.set(launch.tag, killedForMemory())
      return usual.launch(launch)
    },
    async wait({ tag }) {
      const ending = await usual.wait({ tag })
      const isStarved = ending.code !== 0 && killedForMemory() > (killsBefore.get(tag) ?? Number.POSITIVE_INFINITY)
      return isStarved ? { ...ending, isStarved } : ending
    },
    forget({ tag }) {
      killsBefore.delete(tag)
      return usual.forget({ tag })
    },
    async exit() {
      await usual.kill({})
      freezeFilesystem(GUEST.work)
      return { pids: [] }
    },
  }
}
