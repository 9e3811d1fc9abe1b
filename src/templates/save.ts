// Saves a workspace as a template.
import { randomUUID } from 'node:crypto'
import type { TemplateRow } from '../control/index.ts'
import { shown } from '../evidence/index.ts'
import { finishedSetup } from '../exec/index.ts'
import { PawlError } from '../model/errors.ts'
import { foldPaths } from '../model/fold.ts'
import { beyondLimit } from '../model/limits.ts'
import { checkName } from '../model/names.ts'
import { inSlices } from '../model/slices.ts'
import { abridge } from '../model/units.ts'
import { secretsAmong } from '../policy/environment.ts'
import { loosenings } from '../policy/loosening.ts'
import { parsePolicy } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import { checkNoSuspects, unstoredNotices } from '../runtime/index.ts'
import { endpointOfUrl, type GitOrigin, type OwnRules } from '../sources/index.ts'
import { graft } from '../tree/draft.ts'
import { positionOf } from '../tree/git/refs.ts'
import { OUTSIDE, PROJECT } from '../tree/layout.ts'
import { Tree } from '../tree/tree.ts'
import type { FullyCaptured, Registry, Workspace } from '../workspace/index.ts'
import { lengthOfFiles, securing, withoutPrivateFiles } from './files.ts'
import { withPrunedRepositories } from './repositories.ts'
import { changeTemplate } from './rows.ts'
import type { TemplateSettings } from './settings.ts'
import { rulesToShare } from './shared-policy.ts'

/** The part of a template that comes from a workspace. */
export type Contents = Pick<
  TemplateRow,
  'savedAt' | 'trees' | 'home' | 'bytes' | 'settings' | 'engine' | 'image' | 'git'
>

export interface Saving extends Pick<TemplateRow, 'tenant' | 'name' | 'isShared' | 'owners'> {
  /** Throws if the template that has the name may not be replaced. */
  checkReplaces(present: TemplateRow): void
}

export interface SavedTemplate {
  template: Omit<TemplateRow, 'revision'>
  notices: Notice[]
}

const MOST_OF_A_TENANT = 100

/** Refuses early, before any slow work. Returns the template that would be replaced. */
export async function checkMaySave({ control }: Registry, saving: Saving): Promise<TemplateRow | undefined> {
  checkName('template', saving.name)
  const all = await control.templates.list(saving.tenant)
  const present = all.find(({ name }) => name === saving.name)
  if (present) saving.checkReplaces(present)
  else if (all.length >= MOST_OF_A_TENANT) throw beyondLimit(`a tenant can have ${MOST_OF_A_TENANT} templates`)
  return present
}

export function checkShareable({ url }: GitOrigin): void {
  if (endpointOfUrl(url)) return
  throw new PawlError('refused', "other tenants cannot reach a repository among the server's files", {
    hint: 'give an HTTPS or SSH URL, or save a workspace of that directory',
  })
}

/** Saves the workspace as it is now. Takes its lock. */
export async function saveTemplate(registry: Registry, workspace: Workspace, saving: Saving): Promise<SavedTemplate> {
  const { checkReplaces, ...given } = saving
  await checkMaySave(registry, saving)
  return workspace.withLock('full', async (locked) => {
    const { contents, notices } = await storeContents(locked, saving.isShared)
    const template = await publishing(registry, contents, (placed) =>
      changeTemplate(registry, saving, (present) => {
        if (present) checkReplaces(present)
        return { id: present?.id ?? randomUUID(), ...given, ...placed }
      }),
    )
    return { template, notices }
  })
}

/** Puts a template's files where every machine can read them, and has `publish` store its row. */
export function publishing<T>(
  { templateHomes }: Registry,
  contents: Contents,
  publish: (placed: Contents) => Promise<T>,
): Promise<T> {
  return templateHomes?.upload(contents, (home) => publish({ ...contents, home })) ?? publish(contents)
}

/** Writes a template's files and settings to the store. They are kept only until the verb ends, unless a row names them. */
export async function storeContents(
  workspace: FullyCaptured,
  isShared: boolean,
): Promise<{ contents: Contents; notices: Notice[] }> {
  const { store, project, layout, state, config, workingState, engine } = workspace
  if (layout.zones.length === 0)
    throw new PawlError('refused', 'a workspace of your home directory has no snapshot, so it cannot be a template')
  project.rulebook.reload()
  project.rulebook.checkTrusted()
  checkNoSuspects(workspace, 'save a template', state.base, state.head)
  const { origin } = project.source.remote ?? {}
  if (origin && isShared) checkShareable(origin)
  const isOfHost = project.source.hostAccess !== undefined
  const isWhole = !isShared && !isOfHost
  // A guest starts from its image and is sent only what differs from the base, so the base must keep the image's files.
  const ofImage = config.image && !isOfHost ? [OUTSIDE] : []
  const { tree: files, withheld } = isWhole
    ? { tree: state.head, withheld: [] }
    : await inSlices(withoutPrivateFiles(workspace, origin ? state.base : graft(Tree.empty, state.base, ofImage)))
  const fetched = origin && (isWhole ? state.base : await withPrunedRepositories(workspace, state.base))
  const tree = isWhole ? files : await withPrunedRepositories(workspace, files, fetched)
  const base = fetched ?? graft(tree, state.base, ofImage)
  for (const each of new Set([base, tree])) await inSlices(securing(workspace, each))
  const head = await inSlices(store.savingTree(tree))
  const { closed, indexMarked, marked } = workingState
  const { settings: own, leftOut } = isShared
    ? settingsToShare(workspace)
    : { settings: { policy: policyOf(workspace), env: config.env, resources: config.resources }, leftOut: [] }
  const settings: TemplateSettings = {
    ...own,
    image: config.image,
    setup: finishedSetup(workspace),
    closed: isWhole || origin ? closed : undefined,
    indexMarked,
    marked,
  }
  const { branch, commit } = positionOf(store, state.base, layout.gitDir)
  const contents = {
    savedAt: new Date().toISOString(),
    trees: { base: store.saveTree(base), head, files: tree.subtree(PROJECT).id },
    bytes: await inSlices(lengthOfFiles(tree)),
    settings: store.writeRecord(JSON.stringify(settings)),
    engine: engine.name,
    image: config.image?.id,
    git: origin && { origin, branch: branch?.replace('refs/heads/', ''), commit },
  }
  store.commit(() => undefined)
  const paths = withheld.map((key) => shown(layout, key))
  const notices = [
    ...unstoredNotices(workspace),
    ...(paths.length > 0
      ? [{ code: 'left-out' as const, message: `left out closed files and logins: ${foldPaths(paths, 10).join(', ')}` }]
      : []),
    ...(leftOut.length > 0
      ? [{ code: 'left-out' as const, message: `other tenants do not get these settings: ${abridge(leftOut)}` }]
      : []),
  ]
  return { contents, notices }
}

/** A workspace from the template has no directory, so a directory's pawl.yaml and rules become the template's own. */
function policyOf({ id, project }: Workspace): OwnRules {
  const { rulebook, source } = project
  const own = rulebook.ownedBy(id)
  if (!source.directory) return own
  const general = rulebook.rules.filter(({ workspace, lent }) => workspace === undefined && !lent)
  return { rules: [...general, ...own.rules], overlays: [rulebook.text, ...own.overlays] }
}

function settingsToShare(workspace: Workspace): {
  settings: Pick<TemplateSettings, 'policy' | 'env'>
  leftOut: string[]
} {
  const {
    config,
    project: { rulebook },
  } = workspace
  const policy = rulesToShare(policyOf(workspace), workspace.policy, rulebook.places)
  const overlay = policy.overlays.at(-1)
  const variables = Object.entries(config.env ?? {})
  const secret = variables.filter((each) => secretsAmong([each]).length > 0)
  return {
    settings: {
      policy,
      env: Object.fromEntries(variables.filter((each) => !secret.includes(each))),
    },
    leftOut: [
      ...secret.map(([name]) => `$${name}`),
      ...(typeof overlay === 'string' ? loosenings(parsePolicy(overlay), workspace.policy, rulebook.places) : []),
    ],
  }
}
