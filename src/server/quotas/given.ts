// Works out an account's part of a workspace that it was given, where other actors write too.
//
// The disk shows every byte but not who wrote it, and the log shows who wrote but only what checkpoints hold. So there
// is one count from each, and the account is charged the greater.
import type { Workspace } from '../../workspace/index.ts'
import { growthOfChange } from './growth.ts'

export interface Size {
  /** The bytes of working files. */
  files: number
  /** The bytes of checkpoints and records, which deleting a file does not free. */
  stored: number
}

export interface Tally {
  /** The workspace's whole size at the last measurement, and the last event before that. */
  whole: Size
  seq: number
  /** At that time it had working files, and no other actor had a step under way. */
  isAlone: boolean
  /** What the working files gained while the account was alone. */
  measured: number
  /** What the account's steps added, according to the log. */
  logged: number
  stored: number
}

/** The steps that are open or have left processes. */
export async function liveSteps({ workingCopy, workingState, condition }: Workspace): Promise<number[]> {
  const rows =
    workingCopy && !workingCopy.idle && condition === 'running' ? await workingCopy.channel.call('processes', {}) : []
  return [...new Set([...workingState.open, ...rows.map(({ tag }) => tag)])]
}

/** Brings a tally up to date, or starts one. `isActive` says whether the account may have written since the last. */
export async function tally(
  workspace: Workspace,
  last: Tally | undefined,
  { isActive, isMine, measure }: { isActive: boolean; isMine(step: number): boolean; measure(): Promise<Size> },
): Promise<Tally> {
  const { log } = workspace
  const seq = log.lastSeq
  // Working files that appear later are rebuilt from checkpoints, which are mostly the owner's.
  const hasFiles = Boolean(workspace.workingState.disk)
  const isQuiet = (await liveSteps(workspace)).every(isMine)
  const whole = await measure()
  const since = last?.seq ?? seq
  const changes = log.ofType('changed', since)
  const foreign = [...log.ofType('started', since), ...changes].filter(({ step }) => !isMine(step))
  const next = { whole, seq, isAlone: hasFiles && isQuiet && foreign.every((event) => event.seq <= seq) }
  if (!last) return { ...next, measured: 0, logged: 0, stored: 0 }

  const expired = log.expired()
  const mine = changes.filter((each) => each.seq <= seq && isMine(each.step) && !expired.has(each.step))
  const added = mine.reduce((total, change) => total + growthOfChange(workspace, change), 0)
  const [gain, storedGain] = [whole.files - last.whole.files, whole.stored - last.whole.stored]
  const wasAlone = isActive && last.isAlone && foreign.length === 0
  return {
    ...next,
    measured: Math.max(0, last.measured + (wasAlone ? gain : Math.min(0, gain, added))),
    // Whoever deletes files makes room, because they may be the account's.
    logged: Math.max(0, last.logged + (mine.length > 0 ? added : Math.min(0, gain))),
    stored: Math.max(0, last.stored + (wasAlone ? storedGain : Math.min(storedGain, Math.max(0, added)))),
  }
}

export function chargeFor({ whole, measured, logged, stored }: Tally): Size {
  // The log has the lengths of files, and a sparse file takes less space than that.
  return { files: Math.min(whole.files, Math.max(measured, logged)), stored }
}
