import { AT_FDCWD } from '../../linux/libc.ts'
import { settledBefore, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { isWithin } from '../../model/paths.ts'
import type { Replica } from './view.ts'

/** It changes when the host adds, replaces or removes an entry of a replica. Undefined while that could go unnoticed. */
export function stampOfReplicas(replicas: Replica[]): string | undefined {
  const times = replicas
    // What the kernel shows in /sys does not come and go.
    .filter(({ path }) => !isWithin(path, '/sys'))
    .map(({ path }) => tolerate([...VANISHED, 'EACCES'], () => statAt(AT_FDCWD, path)?.ctime))
  return times.every((time) => Number(time) <= settledBefore()) ? times.join() : undefined
}
