import { AT_FDCWD } from '../../linux/libc.ts'
import { racyAfter, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { isWithin } from '../../model/paths.ts'
import type { Replica } from './view.ts'

/**
 * A value that changes when the host adds, replaces or removes an entry of a replicated directory. Undefined if one
 * changed so recently that a further change could get the same ctime.
 */
export function stampOfReplicas(replicas: Replica[]): string | undefined {
  const times = replicas
    // What the kernel shows in /sys does not come and go.
    .filter(({ path }) => !isWithin(path, '/sys'))
    .map(({ path }) => tolerate([...VANISHED, 'EACCES'], () => statAt(AT_FDCWD, path)?.ctime))
  return times.every((time) => Number(time) <= racyAfter()) ? times.join() : undefined
}
