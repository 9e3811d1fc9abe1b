// A workspace's settings. The catalog stores their four parts as one flat JSON object.
import { z } from 'zod'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { type AgentState, agentState } from './agent-state.ts'
import { type Config, config } from './config.ts'
import { type Ownership, ownership } from './ownership.ts'
import { type WorkingState, workingState } from './working-state.ts'

export interface Settings {
  config: Config
  ownership: Ownership
  workingState: WorkingState
  agentState: AgentState
}

export type SettingsChanges = { [Part in keyof Settings]?: Partial<Settings[Part]> }

const storedSettings = z.object({ ...config.shape, ...ownership.shape, ...workingState.shape, ...agentState.shape })
/** The settings in the flat form that the catalog has. */
export type StoredSettings = z.infer<typeof storedSettings>

const PART_OF_FIELD = new Map(
  Object.entries({ config, ownership, workingState, agentState }).flatMap(([part, { shape }]) =>
    Object.keys(shape).map((field) => [field, part as keyof Settings] as const),
  ),
)

/** Returns a copy of each part, with `changes` laid over it. */
export function copySettings(from: Settings, changes: SettingsChanges = {}): Settings {
  return {
    config: { ...from.config, ...changes.config },
    ownership: { ...from.ownership, ...changes.ownership },
    workingState: { ...from.workingState, ...changes.workingState },
    agentState: { ...from.agentState, ...changes.agentState },
  }
}

export function encodeSettings(from: Settings): string {
  const stored: StoredSettings = { ...from.config, ...from.ownership, ...from.workingState, ...from.agentState }
  return JSON.stringify(stored)
}

/** Validates the settings in a workspace's row, and splits them. Unknown fields are kept, in `config`. */
export function decodeSettings({ name, settings }: { name: string; settings: string }): Settings {
  const damage = damageInSettings(settings)
  if (damage)
    throw new PawlError('damaged', `the settings of the workspace ${name} are damaged (${damage})`, {
      hint: prose`run ${cli`daemon stop`}, and then ${cli`fsck --repair`}`,
    })
  // zod's output is not used, because it drops unknown keys and reorders the rest. Layouts are compared as JSON text.
  const parts: Record<keyof Settings, Record<string, unknown>> = {
    config: {},
    ownership: {},
    workingState: {},
    agentState: {},
  }
  for (const [field, value] of Object.entries(JSON.parse(settings)))
    parts[PART_OF_FIELD.get(field) ?? 'config'][field] = value
  return parts as Settings
}

/** Says what is wrong with stored settings, and in which field. Returns undefined if they are valid. */
export function damageInSettings(text: string): string | undefined {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch {
    return 'they are not JSON'
  }
  // Settings are read seldom, so compiling the schema would take longer than it saves.
  const issue = storedSettings.safeParse(value, { jitless: true }).error?.issues[0]
  return issue && (issue.path.length > 0 ? `the field ${issue.path.join('.')}: ${issue.message}` : issue.message)
}
