// What a template has besides its files.
import type { TemplateRow } from '../control/index.ts'
import type { FinishedSetup } from '../exec/index.ts'
import type { OwnRules } from '../sources/index.ts'
import type { Store } from '../store/index.ts'
import type { Config, WorkingState } from '../workspace/index.ts'

export interface TemplateSettings
  extends Pick<Config, 'image' | 'env' | 'resources'>,
    Pick<WorkingState, 'closed' | 'indexMarked' | 'marked'> {
  policy: OwnRules
  setup?: FinishedSetup | undefined
}

export function readSettings(store: Store, { settings }: TemplateRow): TemplateSettings {
  return JSON.parse(store.readRecord(settings).toString())
}
