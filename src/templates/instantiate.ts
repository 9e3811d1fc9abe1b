// Makes a workspace from a template. It shares only stored files with it, so the template may be replaced or removed.
import { findTemplate, noSuchTemplate, type TemplateRow, type TemplateUser } from '../control/index.ts'
import { keepDelta } from '../engines/index.ts'
import { eventForSetup } from '../exec/index.ts'
import { Branch, projectOf } from '../graph/index.ts'
import { checkEngine, checkRoom, insert, type WorkspaceOptions } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { checkName } from '../model/names.ts'
import { doubtImported } from '../review/index.ts'
import type { GitOrigin, OwnRules, PolicyRights, Project } from '../sources/index.ts'
import { graft } from '../tree/draft.ts'
import { OUTSIDE } from '../tree/layout.ts'
import type { Tree } from '../tree/tree.ts'
import type { Registered, Registry, Workspace } from '../workspace/index.ts'
import { readSettings } from './settings.ts'
import { rulesForTenant } from './shared-policy.ts'

export interface FromTemplate extends WorkspaceOptions {
  name: string
  template: string
  /** For a template from a Git URL, the secret to sync and push with. The caller must be allowed to use it. */
  secret?: string | undefined
}

export function createFromTemplate(registry: Registry, user: TemplateUser, options: FromTemplate): Promise<Workspace> {
  checkName('workspace', options.name)
  // The template is read under a pin, so that its files stay even if it is removed at once.
  return registry.store.pins.during(async () => {
    const template = await loadTemplate(registry, user, options.template)
    const isOwn = user.owns(template)
    const place = { tenant: user.tenant, git: originFor(template, isOwn, options.secret) }
    if (options.secret !== undefined) await registry.vault.get(user.tenant, options.secret)
    return registry.inProjectAt(place, (project) => instantiate(registry, project, template, isOwn, options))
  })
}

/** Finds a template, and makes sure that the store has its files. In a cluster, it may be replaced in between. */
async function loadTemplate(registry: Registry, user: TemplateUser, name: string): Promise<TemplateRow> {
  for (;;) {
    const template = await findTemplate(registry, user, name)
    if (!template) throw noSuchTemplate(name)
    if ((await registry.templateHomes?.load(template)) ?? true) return template
  }
}

/** Somebody else's template comes without its secret, and without the operator's right to reach private servers. */
function originFor({ name, git }: TemplateRow, isOwn: boolean, secret: string | undefined): GitOrigin | undefined {
  if (!git && secret !== undefined)
    throw new PawlError('invalid', `the template ${name} has no Git URL, so it takes no secret`)
  if (!git || (isOwn && secret === undefined)) return git?.origin
  return { url: git.origin.url, ref: git.origin.ref, secret }
}

function instantiate(
  registry: Registry,
  project: Project,
  template: TemplateRow,
  isOwn: boolean,
  { name, policy: extra, ...options }: FromTemplate,
): Promise<Workspace> {
  const { store } = registry
  const { graph, layout, rulebook } = project
  const { policy, setup, env, image, ...settings } = readSettings(store, template)
  const { engine } = template
  if ((options.engine ?? engine) !== engine || (options.image ?? image?.name) !== image?.name)
    throw new PawlError('invalid', `a workspace from the template ${template.name} has its engine and image`)
  checkEngine(options, false, engine)
  checkRoom(registry, project, [name])
  // A template of a local project has nothing outside it, not even /tmp.
  const open = (id: string): Tree =>
    store.tree(id).at(OUTSIDE) ? store.tree(id) : graft(store.tree(id), project.source.initialTree(), [OUTSIDE])
  const state = { base: open(template.trees.base), head: open(template.trees.head) }
  const rules = isOwn ? policy : rulesForTenant(policy, rulebook.policyFor(undefined), rulebook.places)
  const add = async (registered: Registered[]): Promise<Workspace> => {
    project.source.remote?.seed(state.base)
    const [workspace] = insert(registry, project, {
      ...options,
      env: { ...env, ...options.env },
      registered,
      state,
      place: () => Branch.start(graph, state, [graph.rootWith(projectOf(state.base))]).mark(0),
      settings: { ...settings, follow: false, layout, engine, image },
      events: setup ? [eventForSetup(store.catalog, project, setup)] : [],
      within(id) {
        givePolicy(project, id, rules, extra, options)
        doubtImported({ id, store, project, family: id }, [state.head], state.head)
      },
    })
    return workspace as Workspace
  }
  if (engine === 'native') keepDelta(store, template.trees.files)
  return registry.registrations.create(project, [{ name }], add)
}

/** Gives a new workspace the template's rules, and the caller's `extra` policy on top. */
function givePolicy(
  { rulebook }: Project,
  id: number,
  own: OwnRules,
  extra: object | undefined,
  rights: PolicyRights,
): void {
  const rules = own.rules.map((rule) => ({ ...rule, workspace: id }))
  rulebook.putBack(id, { rules, overlays: own.overlays })
  if (!extra) return
  const overlay = JSON.stringify(extra, undefined, 1)
  try {
    rulebook.checkOverlay(overlay, id, rights)
  } catch (error) {
    rulebook.forget(id)
    throw error
  }
  rulebook.replaceOverlay(id, overlay)
}
