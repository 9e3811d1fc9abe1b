// Runs a helper that only reads, inside the workspace and under its rules, without making a step.
import { randomInt } from 'node:crypto'
import { toBytes } from '../../model/paths.ts'
import { READER_TAGS } from '../../protocol/supervisor.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import type { Client, Workspace } from '../../workspace/index.ts'
import { bringUpToDate, readyWorkingCopy } from '../run.ts'

export interface Reading {
  command: string[]
  env: Record<string, string>
  output: Client['output']
  /** Kills the helper when aborted. */
  gone: AbortSignal | undefined
}

export interface ReadOutcome {
  exitCode: number
  /** Why the helper could not be started. */
  problem: string | undefined
  /** The helper came to a path that a rule guards, and was turned away without a question. */
  wasStopped: boolean
}

/** Runs the helper to its end. Takes the workspace's lock only to start it. */
export async function runReader(workspace: Workspace, { command, env, output, gone }: Reading): Promise<ReadOutcome> {
  // The tag is random, so that it is not that of a reader which an earlier daemon has left behind.
  const tag = randomInt(READER_TAGS.first, READER_TAGS.last)
  const reader = { output, wasStopped: false }
  const { workingCopy, problem } = await workspace.withLock('none', async (locked) => {
    await bringUpToDate(locked)
    const { workingCopy: awake } = await readyWorkingCopy(locked)
    awake.noteReader(tag, reader)
    const launched = await awake.channel
      .call('launch', {
        tag,
        argv: command.map(toBytes),
        env: Object.entries(env).map((pair) => toBytes(pair.join('='))),
        cwd: locked.layout.project,
        umask: 0o022,
        streams: { stdin: 'none', stdout: 'pipe', stderr: 'pipe' },
      })
      .catch((error) => {
        awake.steps.forgetReader(tag)
        throw error
      })
    return { workingCopy: awake, problem: launched.problem }
  })
  const { channel, steps } = workingCopy
  const kill = (): void => void channel.tell('kill', { tags: [tag] })
  gone?.addEventListener('abort', kill)
  if (gone?.aborted) kill()
  try {
    const { code } = await channel.call('wait', { tag })
    return { exitCode: code, problem, wasStopped: reader.wasStopped }
  } finally {
    gone?.removeEventListener('abort', kill)
    steps.forgetReader(tag)
    void channel.tell('forget', { tag })
    workingCopy.noteActivity()
    // Only a capture can find that the workspace is idle again.
    void workspace.lockAndCapture().catch(loggedUnlessGone('could not capture changes after a read', workspace))
  }
}
