// The errors for a name or an id that leads nowhere. A daemon and a gateway give the same ones.
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { abridge } from '../model/units.ts'

export function noSuchTenant(name: string): PawlError {
  return new PawlError('not-found', `there is no tenant named ${JSON.stringify(name)}`, {
    hint: prose`list them with ${cli`tenant ls`}`,
  })
}

export function noSuchWorkspace(name: string, others: { name: string }[], isInProject: boolean): PawlError {
  const names = others.map((workspace) => workspace.name)
  const [lacks, has] = isInProject ? ['this project has', 'it has'] : ['there is', 'you have']
  return new PawlError('not-found', `${lacks} no workspace named ${JSON.stringify(name)}`, {
    hint: prose`${names.length > 0 ? `${has} ${abridge(names)}; ` : ''}make one with ${cli`create NAME`}`,
  })
}

export function workspaceIsGone(): PawlError {
  return new PawlError('not-found', 'the workspace was removed', { hint: prose`list the workspaces with ${cli`ls`}` })
}

export function noSuchRemoved(id: string): PawlError {
  return new PawlError('not-found', `no removed workspace has the id ${id}`, {
    hint: prose`list them with ${cli`ls --removed`}`,
  })
}

export function noSuchQuestion(id: number): PawlError {
  return new PawlError('not-found', `there is no open question ${id}`, {
    hint: prose`list them with ${cli`question ls`}`,
  })
}

export function ambiguousName(name: string, tenants: string[]): PawlError {
  return new PawlError('invalid', `several tenants have a workspace named ${name}`, {
    hint: prose`use a token of one of them, from ${cli`token create --tenant NAME`}: ${abridge(tenants)}`,
  })
}
