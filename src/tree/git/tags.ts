// Finds the objects that annotated tags lead to. A reftable must record them, or a Git such as 2.47 takes the tag for a
// lightweight one.
import { inflateSync } from 'node:zlib'
import type { Blobs } from '../content.ts'
import type { Tree } from '../tree.ts'
import { readText } from './directory.ts'
import { MOST_TAG_BYTES, packedTagReader, unlessDamaged } from './packed-tags.ts'
import { readStack, usesReftable } from './reftable/stack.ts'

const MOST_NESTED_TAGS = 100

/** Returns a function that peels the value of one of `gitDir`'s refs. It gives undefined for anything but a tag. */
export function tagPeeler(blobs: Blobs, gitDir: Tree): (id: string) => string | undefined {
  if (usesReftable(gitDir)) {
    const refs = [...(readStack(blobs, gitDir)?.refs.values() ?? [])]
    const tags = new Map(refs.flatMap(({ value, peeled }) => (peeled ? [[value, peeled]] : [])))
    return (id) => tags.get(id)
  }
  const packedRefs = readText(blobs, gitDir.at('packed-refs'))
  const records = packedRefs.includes(' fully-peeled ') ? packedRefs.matchAll(/^(\w+) .+\n(?:\^(\w+)$)?/gm) : []
  const known = new Map([...records].map(([, id, peeled]) => [id, peeled]))
  const objects = gitDir.subtree('objects')
  const packedTag = packedTagReader(blobs, objects.subtree('pack'))
  const targetOf = (id: string): string | undefined => {
    const tag = unlessDamaged(() => looseTag(blobs, objects, id)) ?? packedTag(id)
    return /^object ([0-9a-f]+)\n/.exec(tag?.toString('latin1') ?? '')?.[1]
  }
  return (id) => {
    let peeled = known.has(id) ? known.get(id) : targetOf(id)
    for (let depth = 0, next = !known.has(id) && peeled; next && depth < MOST_NESTED_TAGS; depth++) {
      peeled = next
      next = targetOf(next)
    }
    return peeled?.length === id.length && /^[0-9a-f]+$/.test(peeled) ? peeled : undefined
  }
}

function looseTag(blobs: Blobs, objects: Tree, id: string): Buffer | undefined {
  const file = objects.at(`${id.slice(0, 2)}/${id.slice(2)}`)
  if (file?.type !== 'file' || file.size > MOST_TAG_BYTES) return undefined
  const object = inflateSync(blobs.read(file), { maxOutputLength: MOST_TAG_BYTES })
  return object.toString('latin1', 0, 4) === 'tag ' ? object.subarray(object.indexOf(0) + 1) : undefined
}
