import type { Engines } from './engine.ts'
import { nativeEngine } from './native/engine.ts'
import { vmEngine } from './vm/engine.ts'

export const builtInEngines: Engines = { native: nativeEngine, vm: vmEngine }
