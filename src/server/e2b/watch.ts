// Implements the SDK's `watchDir`, by comparing each checkpoint with the one before.

import { followHead } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { below, isWithin, parentOf, toBytes, toText } from '../../model/paths.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import { compare, type Difference } from '../../tree/diff.ts'
import { keyOf } from '../../tree/layout.ts'
import { type Key, substance, type Tree } from '../../tree/tree.ts'
import type { InnerCall } from './call.ts'
import { entryOf, pathIn, statOf, unlessMissing } from './entries.ts'
import type { Send } from './rpc.ts'
import { checkNotKilled } from './sandboxes.ts'

type Kind = 'CREATE' | 'WRITE' | 'REMOVE' | 'CHMOD'

export async function watchDirectory(
  call: InnerCall,
  { path, recursive, includeEntry }: { path: string; recursive?: boolean; includeEntry?: boolean },
  send: Send,
): Promise<void> {
  const { sandbox, gone } = call
  if ((await statOf(call, path)).type !== 'directory') throw new PawlError('invalid', `${path} is no directory`)
  const directory = pathIn(sandbox, path)
  const top = keyOf(sandbox.layout, toBytes(directory))
  let sent = Promise.resolve()
  const inOrder = (work: () => Promise<void>): void => {
    sent = sent.then(work).catch(loggedUnlessGone('could not report a changed file', sandbox))
  }
  const tell = async (key: Key, kind: Kind): Promise<void> => {
    const name = toText(below(key, top))
    const file =
      includeEntry && kind !== 'REMOVE' ? await unlessMissing(statOf(call, `${directory}/${name}`)) : undefined
    await send({ filesystem: { name, type: `EVENT_TYPE_${kind}`, entry: file && entryOf(sandbox, file) } })
  }
  const report = (before: Tree, after: Tree): void =>
    compare(before, after, (difference) => {
      const { key } = difference
      if (isWithin(top, key)) return true
      if (!isWithin(key, top) || (!recursive && parentOf(key) !== top)) return false
      for (const kind of kindsOf(difference)) inOrder(() => tell(key, kind))
      return true
    })
  await followHead(sandbox, () => inOrder(() => send({ start: {} })), report, gone)
  await sent
  await checkNotKilled(sandbox)
}

function kindsOf({ before, after }: Difference): Kind[] {
  if (!after) return ['REMOVE']
  if (before?.type !== after.type) return after.type === 'file' && after.size > 0 ? ['CREATE', 'WRITE'] : ['CREATE']
  const isRewritten = after.type !== 'dir' && substance(before) !== substance(after)
  return [...(isRewritten ? (['WRITE'] as const) : []), ...(before.mode === after.mode ? [] : (['CHMOD'] as const))]
}
