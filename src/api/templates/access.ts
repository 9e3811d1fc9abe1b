// Decides who may use, replace and share templates.
import type { TemplateRow, TemplateUser } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Saving } from '../../templates/index.ts'
import { actsForTenant, forbidden, type Identity, ownsHost } from '../identity.ts'

function hasSaved({ marks: [mark = ''] }: Identity, { owners }: TemplateRow): boolean {
  return owners.includes(mark)
}

/** A token that is tied to workspaces reaches only the templates that it saved, and the shared ones. */
export function templateUser(identity: Identity): TemplateUser {
  const { tenant, scope } = identity
  return { tenant, owns: (template) => template.tenant === tenant && (scope === null || hasSaved(identity, template)) }
}

export function checkMayChange(identity: Identity, template: TemplateRow): void {
  if (template.isShared && !ownsHost(identity)) throw forbidden(identity, 'host')
  if (ownsHost(identity) || actsForTenant(identity) || hasSaved(identity, template)) return
  throw new PawlError('forbidden', `somebody else saved the template ${template.name}`, { hint: 'choose another name' })
}

/** A token that was given certain workspaces may not choose what its tenant's other workspaces start from. */
export function savingAs(identity: Identity, name: string, isShared = false): Saving {
  if (isShared && !ownsHost(identity)) throw forbidden(identity, 'host')
  if (identity.scope?.length) throw forbidden(identity, 'tenant')
  const checkReplaces = (present: TemplateRow): void => checkMayChange(identity, present)
  return { tenant: identity.tenant, name, isShared, owners: identity.marks, checkReplaces }
}
