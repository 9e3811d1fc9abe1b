// What a caller is told of a template.
import { isBehind, type TemplateRow } from '../../control/index.ts'
import type { TemplateInfo } from '../../protocol/live.ts'
import type { Identity } from '../identity.ts'

export function describeTemplate(identity: Identity, template: Omit<TemplateRow, 'revision'>): TemplateInfo {
  const { name, tenant, isShared, savedAt, engine, git, follows } = template
  const { problem } = follows ?? {}
  // The reason quotes the build's output, which is its maker's log.
  const reason = tenant === identity.tenant ? problem : problem && 'ask the operator'
  return {
    name,
    tenant,
    shared: isShared,
    savedAt,
    engine,
    git: git && { url: git.origin.url, ref: git.branch ?? git.origin.ref, commit: git.commit },
    building: isBehind(template),
    problem: reason,
  }
}
