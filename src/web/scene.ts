// The context that every component of the page shares: the current workspace, permissions, navigation and actions.

import { createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { WorkspaceOverview } from '../protocol/api.ts'
import type { Actions } from './actions/action.ts'
import type { Place } from './hooks.ts'

export type Known = WorkspaceOverview

export interface Scene {
  workspace: Known
  /** `mayAct` and `mayReview` only decide which controls are enabled. The daemon enforces the role. */
  mayAct: boolean
  mayReview: boolean
  /** Changes whenever something may have happened in the workspace. */
  version: string
  /** Counts the times that everything was reloaded: after an action, a reconnection or a return to the window. */
  reloads: number
  go(changes: Place): void
  actions: Actions
}

export const SceneContext = createContext<Scene | undefined>(undefined)

export function useScene(): Scene {
  return useContext(SceneContext) as Scene
}

export const NOT_ALLOWED = 'Your token may only look'
