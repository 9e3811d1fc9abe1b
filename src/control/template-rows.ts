// Finds and changes the rows of templates. None of this needs their files, so a gateway does it too.
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import type { TemplateRow, TemplateStore } from './templates.ts'

interface WithTemplates {
  control: { templates: TemplateStore }
}

/** Makes a template's next row from its present one. Undefined stands for no template. */
export type TemplateChange<Next = TemplateRow | undefined> = (present: TemplateRow | undefined) => Next

/** Whoever uses templates. */
export interface TemplateUser {
  tenant: string
  /** Whether the user may use a template with all its rights, and even if it is not shared. */
  owns(template: TemplateRow): boolean
}

/** Finds the user's own template of that name, or else the operator's shared one. */
export async function findTemplate(
  { control }: WithTemplates,
  user: TemplateUser,
  name: string,
): Promise<TemplateRow | undefined> {
  const own = await control.templates.get(user.tenant, name)
  if (own && user.owns(own)) return own
  const operators = await control.templates.get(LOCAL_TENANT, name)
  return operators?.isShared ? operators : undefined
}

/** Lists the templates that `findTemplate` can find, by name. */
export async function listTemplates({ control }: WithTemplates, user: TemplateUser): Promise<TemplateRow[]> {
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

export function isBehind({ follows }: Pick<TemplateRow, 'follows'>): boolean {
  return follows !== undefined && follows.pushes > follows.pushesBuilt
}

/** The change that removes one of the user's own templates. `check` throws if they may not. */
export async function removalOf(
  from: WithTemplates,
  user: TemplateUser,
  name: string,
  check: (template: TemplateRow) => void,
): Promise<TemplateChange> {
  const found = await findTemplate(from, user, name)
  if (found && found.tenant !== user.tenant)
    throw new PawlError('forbidden', `the template ${name} is shared by the server's operator, and is read-only`)
  return (present) => {
    if (!present || !found) throw noSuchTemplate(name)
    check(present)
    return undefined
  }
}

/** The change that stores that a template's branch has moved. */
export function pushTo({ id }: TemplateRow): TemplateChange {
  return (present) =>
    present?.follows && present.id === id
      ? { ...present, follows: { ...present.follows, pushes: present.follows.pushes + 1 } }
      : present
}

/** Replaces a template with what `change` makes of it. `change` is called again if somebody else came first. */
export async function swapTemplate<Next extends Omit<TemplateRow, 'revision'> | undefined>(
  { control }: WithTemplates,
  { tenant, name }: Pick<TemplateRow, 'tenant' | 'name'>,
  change: TemplateChange<Next>,
): Promise<{ present: TemplateRow | undefined; next: Next }> {
  for (;;) {
    const present = await control.templates.get(tenant, name)
    const next = change(present)
    const row = next && { ...next, revision: (present?.revision ?? 0) + 1 }
    if (next === present || (await control.templates.swap(tenant, name, present, row))) return { present, next }
  }
}
