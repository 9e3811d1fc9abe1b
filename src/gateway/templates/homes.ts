// Gives new homes to the workspaces that start from templates, and to the builds of templates.
import { randomUUID } from 'node:crypto'
import { type Identity, templateUser } from '../../api/index.ts'
import { findTemplate, noSuchTemplate, type TemplateHomeStore } from '../../control/index.ts'
import { loggedUnlessGone } from '../../system/index.ts'
import type { GatewayServices } from '../services.ts'

const CHECK_MS = 5000

/** Adds a home that starts with a template's files. If the template is replaced meanwhile, its worker fetches the new ones. */
export async function homeFromTemplate(
  { accounts, homes, templateHomes, identity }: GatewayServices & { identity: Identity },
  name: string,
): Promise<string> {
  const template = await findTemplate(accounts, templateUser(identity), name)
  if (!template) throw noSuchTemplate(name)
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
