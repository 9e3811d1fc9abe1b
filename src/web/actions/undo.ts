import { json } from '../api.ts'
import type { Action } from './action.ts'

/** Builds the action that undoes one step. Both the step's view and the message of an earlier action offer it. */
export function undoAction(label: string, workspace: number, step: number): Action {
  return {
    label,
    title: `Undo step ${step}`,
    seen: '',
    workspace,
    async run() {
      const moved = await json(`POST /workspaces/${workspace}/undo`, { step: String(step) })
      return {
        text: `Undid step ${step}`,
        hint: moved.notices.map(({ message }) => message).join('\n'),
        undo: moved.step && { workspace, step: moved.step.step },
        changedNothing: !moved.step,
      }
    },
  }
}
