// Normalises a rule's subject, the path or host that it is about, into the one form in which it is stored.
import { posix } from 'node:path'
import { realDirectory } from '../engines/index.ts'
import { PawlError } from '../model/errors.ts'
import { type BytePath, below, child, isWithin, nameOf, parentOf, readable, toBytes, toText } from '../model/paths.ts'
import { VERDICTS, type Verdict } from '../model/rules.ts'
import type { RuleEdit } from '../policy/editing.ts'
import { formatEndpoint, parseHost } from '../policy/hosts.ts'
import { escapePattern, type Places, parsePattern, patternProblem } from '../policy/pattern.ts'
import type { Project } from '../sources/index.ts'
import type { Workspace } from '../workspace/index.ts'
import { isUngateable } from './gates.ts'

export interface Scope {
  project: Project
  workspace: Workspace | undefined
}

/** Writes a path as a rule's subject: relative to the project, or from `~`, or absolute. */
export function subjectOf({ project, home }: Places, path: BytePath): string {
  if (isWithin(path, project)) return escapePattern(toText(below(path, project))) || '.'
  return isWithin(path, home) && home !== '/'
    ? posix.join('~', escapePattern(toText(below(path, home))))
    : escapePattern(toText(path))
}

export function hostOf(text: string): NonNullable<ReturnType<typeof parseHost>> {
  const parsed = parseHost(text)
  if (parsed) return parsed
  throw new PawlError('invalid', `${JSON.stringify(text)} is no host`, {
    hint: 'write NAME, *.NAME or NAME:PORT, without a scheme or a path',
  })
}

export function tidySubject({ project }: Scope, { kind, subject, rule }: RuleEdit): string {
  if (kind !== 'path' && rule && !VERDICTS.includes(rule as Verdict))
    throw new PawlError('invalid', `\`${rule}\` is a rule for paths`, { hint: `use one of ${VERDICTS.join(', ')}` })
  if (kind !== 'path') return kind === 'host' ? formatEndpoint(hostOf(subject)) : kind
  const problem = patternProblem(subject)
  if (problem) throw new PawlError('invalid', problem)
  const { places } = project.rulebook
  const { prefix, rest, id } = parsePattern(subject, places)
  const path = rest.length > 0 ? withRealParents(child(prefix, 'x')).slice(0, -2) || '/' : withRealParents(prefix)
  const pawlHome = toBytes(project.home)
  if (
    rule &&
    ((rest.length === 0 && isUngateable(path)) ||
      isWithin(path, pawlHome) ||
      (rule === 'share' && isWithin(pawlHome, path)))
  ) {
    const why = isUngateable(path)
      ? 'a workspace has its own, or cannot do without it'
      : 'PAWL_HOME always stays closed'
    throw new PawlError('invalid', `${readable(path)} cannot have the rule ${rule}: ${why}`, {
      hint: 'name something below or beside it',
    })
  }
  return posix.join(subjectOf(places, path), ...id.split('\0').slice(1).map(toText))
}

export function withRealParents(path: BytePath): BytePath {
  return path === '/' ? path : child(realDirectory(parentOf(path)) ?? withRealParents(parentOf(path)), nameOf(path))
}
