// Chooses a new workspace's engine. For a virtual machine it also does the slow preparation: its image and template.
import { type Image, obtainImage, qemuProgram, sizeFor, templateFor, withinLimits } from '../engines/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliOption, prose } from '../model/hints.ts'
import { readable } from '../model/paths.ts'
import { parsePolicy } from '../policy/policy.ts'
import type { EngineName } from '../protocol/api.ts'
import type { Project } from '../sources/index.ts'
import { type Caller, checkTenantEngine, type Place, type Registry } from '../workspace/index.ts'
import type { WorkspaceOptions } from './create.ts'
import { policyForNew } from './delivery/fetched-policy.ts'

export interface EngineChoice {
  engine?: EngineName | undefined
  image?: Image | undefined
}

/** Holds the project's lock only while it reads the policy, because an image can take minutes to build. */
export async function chooseEngine(registry: Registry, place: Place, given: WorkspaceOptions): Promise<EngineChoice> {
  const policy = await registry.inProjectAt(place, async (project) => {
    const limits = await registry.limits.of(project.tenant)
    project.reload()
    const overlay = given.policy && JSON.stringify(given.policy, undefined, 1)
    if (overlay) project.rulebook.checkOverlay(overlay, undefined, given)
    const hasHostAccess = project.source.hostAccess !== undefined
    const written = policyForNew(registry.store, project)
    const usual =
      (given.needsVm && !hasHostAccess) || limits.engine === 'vm' ? { ...written, engine: 'vm' as const } : written
    const own = overlay ? parsePolicy(overlay, usual) : usual
    const engine = given.engine ?? (given.image === undefined ? own.engine : 'vm')
    checkEngine(given, hasHostAccess, engine)
    checkTenantEngine(limits, engine)
    if (engine === 'vm') checkFit(project)
    return { ...own, engine, resources: withinLimits(limits, own.resources, sizeFor({})) }
  })
  if (policy.engine === 'native') {
    if (given.image !== undefined) throw new PawlError('invalid', 'the native engine takes no image')
    return { engine: given.engine }
  }
  qemuProgram()
  sizeFor(policy.resources)
  const image = await obtainImage(given.image === undefined ? policy.image : { name: given.image })
  await templateFor(image, policy.resources)
  return { engine: 'vm', image }
}

/**
 * Refuses the native engine for a workspace with no project if the server makes only virtual machines. Call wherever a
 * workspace is made: in a create, a fork, an import, or the undo of a removal.
 */
export function checkEngine({ needsVm }: Pick<Caller, 'needsVm'>, hasHostAccess: boolean, engine: EngineName): void {
  if (!needsVm || hasHostAccess || engine === 'vm') return
  throw new PawlError(
    'forbidden',
    "this server makes only virtual machines, and this workspace would share the host's kernel",
    {
      hint: 'make a new workspace, and name no engine',
    },
  )
}

function checkFit({ layout, root, rulebook }: Project): void {
  rulebook.checkTrusted()
  if (layout.zones.length > 0) return
  throw new PawlError('refused', `a virtual machine sees only a snapshot, and ${readable(root)} gets none`, {
    hint: prose`go into a project's directory, or use ${cliOption('--no-project', '`project: null`')}`,
  })
}
