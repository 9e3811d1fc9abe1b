// Finds and changes templates in the control plane.
import type { TemplateRow } from '../control/index.ts'
import { dropUnusedDeltas, keepOnlyDeltas } from '../engines/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import { type Registry, rootsOfTemplate } from '../workspace/index.ts'

/** Whoever uses templates. */
export interface TemplateUser {
  tenant: string
  /** Whether the user may use a template with all its rights, and even if it is not shared. */
  owns(template: TemplateRow): boolean
}

/** Finds the user's own template of that name, or else the operator's shared one. */
export async function findTemplate(
  { control }: Registry,
  user: TemplateUser,
  name: string,
): Promise<TemplateRow | undefined> {
  const own = await control.templates.get(user.tenant, name)
  if (own && user.owns(own)) return own
  const operators = await control.templates.get(LOCAL_TENANT, name)
  return operators?.isShared ? operators : undefined
}

/** Lists the templates that `findTemplate` can find, by name. */
export async function listTemplates({ control }: Registry, user: TemplateUser): Promise<TemplateRow[]> {
  const shared = (await control.templates.list(LOCAL_TENANT)).filter(({ isShared }) => isShared)
  const own = (await control.templates.list(user.tenant)).filter((each) => user.owns(each))
  const byName = new Map([...shared, ...own].map((each) => [each.name, each]))
  return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1))
}

export function noSuchTemplate(name: string): PawlError {
  return new PawlError('not-found', `there is no template ${JSON.stringify(name)}`, {
    hint: prose`list them with ${cli`template ls`}`,
  })
}

/** Removes one of the user's own templates. `check` throws if they may not. */
export async function removeTemplate(
  registry: Registry,
  user: TemplateUser,
  name: string,
  check: (template: TemplateRow) => void,
): Promise<void> {
  const found = await findTemplate(registry, user, name)
  if (found && found.tenant !== user.tenant)
    throw new PawlError('forbidden', `the template ${name} is shared by the server's operator, and is read-only`)
  await changeTemplate(registry, { tenant: user.tenant, name }, (present) => {
    if (!present || !found) throw noSuchTemplate(name)
    check(present)
    return undefined
  })
}

/**
 * Replaces a template with what `change` makes of it, where undefined stands for no template. `change` is called again
 * if somebody else changed the template meanwhile.
 */
export function changeTemplate<Next extends Omit<TemplateRow, 'revision'> | undefined>(
  { control, store, templateWatchers }: Registry,
  { tenant, name }: Pick<TemplateRow, 'tenant' | 'name'>,
  change: (present: TemplateRow | undefined) => Next,
): Promise<Next> {
  return store.pins.during(async () => {
    for (;;) {
      const present = await control.templates.get(tenant, name)
      const next = change(present)
      if (next === present) return next
      // A workspace may be being made from the old files, and a collection may have listed the templates already.
      for (const each of [present, next]) if (each) store.pins.addRoots(rootsOfTemplate(each))
      const row = next && { ...next, revision: (present?.revision ?? 0) + 1 }
      if (!(await control.templates.swap(tenant, name, present, row))) continue
      for (const watcher of templateWatchers) await watcher(tenant)
      if (present && present.trees.files !== next?.trees.files) {
        keepOnlyDeltas(
          store,
          (await control.templates.list()).map(({ trees }) => trees.files),
        )
        await dropUnusedDeltas(store)
      }
      return next
    }
  })
}
