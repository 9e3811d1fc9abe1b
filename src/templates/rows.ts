// Changes templates in the control plane, and keeps the store in step with them.
import { removalOf, swapTemplate, type TemplateChange, type TemplateRow, type TemplateUser } from '../control/index.ts'
import { dropUnusedDeltas, keepOnlyDeltas } from '../engines/index.ts'
import { type Registry, rootsOfTemplate, templatesInStore } from '../workspace/index.ts'

/** Removes one of the user's own templates. `check` throws if they may not. */
export async function removeTemplate(
  registry: Registry,
  user: TemplateUser,
  name: string,
  check: (template: TemplateRow) => void,
): Promise<void> {
  await changeTemplate(registry, { tenant: user.tenant, name }, await removalOf(registry, user, name, check))
}

/** As `swapTemplate`, while a collection may be running. Returns the new row. */
export function changeTemplate<Next extends Omit<TemplateRow, 'revision'> | undefined>(
  registry: Registry,
  which: Pick<TemplateRow, 'tenant' | 'name'>,
  change: TemplateChange<Next>,
): Promise<Next> {
  const { store, templateWatchers } = registry
  return store.pins.during(async () => {
    const { present, next } = await swapTemplate(registry, which, (old) => {
      const changed = change(old)
      // A workspace may be being made from the old files, and a collection may have listed the templates already.
      for (const each of [old, changed]) if (each && !each.home) store.pins.addRoots(rootsOfTemplate(each))
      return changed
    })
    if (next === present) return next
    for (const watcher of templateWatchers) await watcher(which.tenant)
    if (present && present.trees.files !== next?.trees.files) {
      keepOnlyDeltas(
        store,
        (await templatesInStore(registry)).map(({ trees }) => trees.files),
      )
      await dropUnusedDeltas(store)
    }
    return next
  })
}
