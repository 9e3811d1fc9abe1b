// Gives new homes to the workspaces that start from templates, and to the builds of templates.
import { randomUUID } from 'node:crypto'
import { type Identity, templateUser } from '../../api/index.ts'
import { findTemplate, type TemplateHomeStore } from '../../control/index.ts'
import { loggedUnlessGone } from '../../system/index.ts'
import type { GatewayServices } from '../services.ts'

const CHECK_MS = 5000

/**
 * Adds a home that starts with a template's files, or returns undefined if there is no such template. If the template is
 * replaced meanwhile, the home's worker fetches the new files.
 */
export async function homeFromTemplate(
  { accounts, homes, templateHomes, identity }: GatewayServices & { identity: Identity },
  name: string,
): Promise<string | undefined> {
  const template = await findTemplate(accounts, templateUser(identity), name)
  if (!template) return undefined
  const home = randomUUID()
  await homes.add(home, identity.tenant)
  if (template.home) await templateHomes.share(template.home, home)
  return home
}

/** Starts the builds that a drain or an outage has left undone. Returns how to stop. */
export function followBuilds(templateHomes: TemplateHomeStore): () => void {
  const check = (): unknown => templateHomes.startBuilds().catch(loggedUnlessGone("could not start templates' builds"))
  const timer = setInterval(check, CHECK_MS)
  return () => clearInterval(timer)
}
