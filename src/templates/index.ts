// Templates: named checkpoints with their policy, which outlast their workspaces.

export { findTemplate, noSuchTemplate } from '../control/index.ts'
export { BUILD_SECONDS, buildName, erase, usingUp } from './build-workspace.ts'
export { TemplateBuilds } from './builds.ts'
export { copyTemplate } from './copy.ts'
export { createFromTemplate } from './instantiate.ts'
export { removeTemplate } from './rows.ts'
export { checkMaySave, type SavedTemplate, type Saving, saveTemplate } from './save.ts'
