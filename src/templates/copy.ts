// Copies a template from one store to another, with nothing else of the first.
import { isPlaceholder } from '../access/index.ts'
import { inSlices, type Sliced } from '../model/slices.ts'
import { isUnread, type Store } from '../store/index.ts'
import type { Content } from '../tree/content.ts'
import { Tree } from '../tree/tree.ts'
import type { TemplateRoots } from '../workspace/index.ts'

export async function copyTemplate(from: Store, to: Store, { trees, settings }: TemplateRoots): Promise<void> {
  const [copiedTrees, copiedContents] = [new Set([Tree.empty.id]), new Set<string>()]

  function* copyingContent(file: Content): Sliced<void> {
    if (file.size === 0 || copiedContents.has(file.content)) return
    copiedContents.add(file.content)
    const writer = to.writer()
    for (const chunk of from.chunks(file)) yield writer.add(chunk)
    writer.finish(isUnread(file.content) ? file.content : undefined)
  }

  function* copyingTree(id: string): Sliced<void> {
    if (copiedTrees.has(id)) return
    copiedTrees.add(id)
    for (const entry of from.tree(id).entries.values()) {
      if (entry.type === 'dir') yield* copyingTree(entry.tree.id)
      else if (entry.type === 'file' && !isPlaceholder(entry)) yield* copyingContent(entry)
    }
    to.packs.put(from.object(id), id)
    yield
  }

  for (const id of [trees.head, trees.base]) await inSlices(copyingTree(id))
  await inSlices(copyingContent(settings))
  to.commit(() => undefined)
}
