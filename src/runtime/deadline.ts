import { LONGEST_TIMER_MS } from '../model/units.ts'
import type { Ending, Tag } from '../protocol/supervisor.ts'
import type { Running, WorkingCopy, Workspace } from '../workspace/index.ts'

/** How long a command has to end by itself once its time is up. */
const GRACE_MS = 1000
const SIGKILL = 9
const SIGTERM = 15

/** Waits for a command to end, and ends it when its time is up. */
export async function superviseRun(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  tag: Tag,
  run: Running,
  deadline: number | undefined,
): Promise<Ending> {
  const ended = workingCopy.channel.call('wait', { tag })
  let killed: Promise<unknown> | undefined
  const expire = async (): Promise<void> => {
    // A signal would wake the hibernated guest, and nothing would hibernate it again. So wait until it is in use.
    while (workingCopy.instance.isHibernated && workingCopy.channel.isOpen && !run.client)
      await new Promise((resolve) => setTimeout(resolve, GRACE_MS).unref())
    run.noteCutOff('timeout')
    if (workspace.log.started(tag)?.sparesChildren)
      return void (await workingCopy.channel.tell('signal', { tag, signal: SIGKILL, leaderOnly: true }))
    void workingCopy.channel.tell('signal', { tag, signal: SIGTERM })
    // Only the time matters here. The caller awaits `ended` too, and gets its error.
    await Promise.race([ended.catch(() => undefined), new Promise((resolve) => setTimeout(resolve, GRACE_MS))])
    const tags = withChildren(workspace, [tag])
    for (const each of tags.flatMap((child) => workingCopy.steps.runs.get(child) ?? []))
      if (!each.ending) each.noteCutOff('killed')
    await workingCopy.channel.tell('kill', { tags })
  }
  const delay = deadline === undefined ? LONGEST_TIMER_MS : deadline - Date.now()
  const timer = delay < LONGEST_TIMER_MS ? setTimeout(() => (killed = expire()), delay) : undefined
  try {
    const ending = await ended
    await killed
    run.noteExit(ending)
    return ending
  } finally {
    clearTimeout(timer)
  }
}

/**
 * Returns `tags` with all their descendant steps. An agent's `pawl run` makes child steps, which must not outlast a
 * timeout or a kill of their parent.
 */
export function withChildren({ log }: Workspace, tags: Tag[]): Tag[] {
  const family = [...tags]
  for (const { step, parent } of log.ofType('started', log.ofStep(Math.min(...tags))[0]?.seq))
    if (parent !== undefined && family.includes(parent)) family.push(step)
  return family
}
