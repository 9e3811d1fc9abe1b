import type { Locked, Workspace } from '../workspace/index.ts'
import { captureChanges } from './lifecycle.ts'
import { killProcesses } from './stop.ts'

const interrupted = new WeakSet<Workspace>()

/** Stops services whose open files are about to be replaced. */
export async function interruptServices(workspace: Locked, names: string[]): Promise<void> {
  interrupted.add(workspace)
  await endServices(workspace, names)
}

/** Whether `interruptServices` has stopped services that have not been restarted since. */
export function hasInterruptedServices(workspace: Workspace): boolean {
  return interrupted.has(workspace)
}

export function forgetInterruption(workspace: Workspace): void {
  interrupted.delete(workspace)
}

export async function endServices(workspace: Locked, names: string[]): Promise<void> {
  const { workingCopy } = workspace
  if (!workingCopy) return
  await killProcesses(
    workspace,
    names.flatMap((name) => workingCopy.services.started.get(name)?.step ?? []),
  )
  workingCopy.services.noteStop(names)
  await captureChanges(workspace)
}
