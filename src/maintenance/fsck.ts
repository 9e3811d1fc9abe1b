import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { loggedWorkspaces } from '../evidence/index.ts'
import { tolerate } from '../model/errors.ts'
import type { Remote } from '../model/threads.ts'
import type { Notice } from '../protocol/api.ts'
import type { Checked } from '../protocol/upkeep.ts'
import { isSmallStore, LOST_AND_FOUND, withProgress, withReader } from '../store/index.ts'
import type { Registry } from '../workspace/index.ts'
import { otherKeyNotice } from './repair/advice.ts'
import { checkCatalogIsInPlace } from './repair/catalog.ts'
import { Checker, type Damage } from './repair/checker.ts'
import { Verifier } from './repair/verifier.ts'

const MOST_ROUNDS = 6

/** Verifies all stored data against its hashes, and each log's hash chain. Changes nothing. */
export function fsck(registry: Registry): Promise<Checked> {
  const confirmed = async (): Promise<Checked> => {
    // Other verbs run meanwhile, and what they delete can look like damage. Real damage is found again the next time.
    let earlier = new Set<string>()
    for (let round = 1; ; round++) {
      const { report } = await check(registry)
      if (round === MOST_ROUNDS || report.problems.every((problem) => earlier.has(problem))) return report
      earlier = new Set(report.problems)
    }
  }
  return registry.upkeep.run(() => registry.lock.shared(confirmed))
}

/** Does the work of `fsck`, and also returns the damage for a repair. No collection may run meanwhile. */
export function check(registry: Registry): Promise<{ report: Checked; damage: Damage }> {
  const { store } = registry
  checkCatalogIsInPlace(store)
  const work = async (verifier: Remote<Verifier>): Promise<{ report: Checked; damage: Damage }> => {
    const checker = new Checker(store, verifier)
    const { report, damage } = checker
    await checker.catalog()
    const projects = registry.projects.all().filter((project) => registry.withFiles(project).length > 0)
    for (const project of projects) await checker.mounted(project, registry.withFiles(project))
    for (const workspace of registry.all()) {
      await checker.workspace(workspace)
      await checker.workingFiles(workspace)
    }
    for (const workspace of projects.flatMap((project) => registry.recoverable(project)))
      await checker.workspace(workspace)
    for (const removedRecord of registry.removed.all()) if (!removedRecord.files) await checker.workspace(removedRecord)
    for (const project of projects) {
      checker.history(project, registry.withFiles(project))
      await checker.project(project, registry.withFiles(project))
    }
    for (const template of await registry.control.templates.list()) if (!template.home) await checker.template(template)
    for (const id of loggedWorkspaces(store.catalog))
      if (!registry.evidence(id)) report.problems.push(`the log of workspace ${id} belongs to none`)
    if (damage.hasOtherKey) report.notices.push(otherKeyNotice(store.home))
    report.notices.push(...setAside(store.home))
    return { report, damage }
  }
  return withProgress('checking', undefined, (advance) =>
    withReader(store, Verifier, { isSmall: isSmallStore(store), advance }, work),
  )
}

/** Returns a notice for each directory that a repair has set aside in lost+found. */
function setAside(home: string): Notice[] {
  const directory = join(home, LOST_AND_FOUND)
  // The root of a filesystem has a directory of this name too, which is empty or closed.
  return (tolerate(['ENOENT', 'EACCES'], () => readdirSync(directory)) ?? []).map((name) => ({
    code: 'orphaned',
    message: `${join(directory, name)} holds what the catalog does not know`,
    hint: 'take any work that you miss from workspaces/*/files there, and then delete it',
  }))
}
