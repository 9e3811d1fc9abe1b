// Ends the processes of one step.

import { listProcesses } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { killSteps } from '../runtime/index.ts'
import type { Captured } from '../workspace/index.ts'

export async function killStep(workspace: Captured, reference: string): Promise<void> {
  const processes = await listProcesses(workspace)
  const step = workspace.log.resolve(reference)
  if (!workspace.workingCopy?.steps.runs.has(step) && !processes.some((each) => each.step === step)) {
    throw new PawlError('not-found', `step ${step} has no processes`, {
      hint: prose`list what runs with ${cliIn(workspace.subject)`ps`}`,
    })
  }
  await killSteps(workspace, [step])
}
