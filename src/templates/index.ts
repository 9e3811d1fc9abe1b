// Templates: named checkpoints with their policy, which outlast their workspaces.
export { BUILD_SECONDS, buildName, erase, usingUp } from './build-workspace.ts'
export { isBehind, TemplateBuilds } from './builds.ts'
export { createFromTemplate } from './instantiate.ts'
export { findTemplate, listTemplates, noSuchTemplate, removeTemplate, type TemplateUser } from './rows.ts'
export { checkMaySave, type SavedTemplate, type Saving, saveTemplate } from './save.ts'
