// pnpm keeps its store in the home directory only if a trial hard link from the project to there succeeds. No link can
// cross overlays, so it would make a new store in the project, and refuse an install that came from the host. The tracer
// therefore reports success for that trial, whose result pnpm never opens. Its real links fail, and it copies instead.

import type { Found } from '../../linux/lookup.ts'
import { mountIdOf, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { parentOf } from '../../model/paths.ts'

/** A name with pnpm's process id and random digits: 8 of them in pnpm 12, and 32 before. */
const TRIAL_FILE = /\/_tmp_(\d+)_[0-9a-f]{8,32}$/
const TRIAL_LINK = /\/_tmp_(\d+)_[0-9a-f]{8,32}\/_tmp_\1_[0-9a-f]{8,32}$/

/** Where pnpm puts its store, below the root of the project's mount, if the trial fails. */
export const STORE_IN_PROJECT = '.pnpm-store'

/** Whether a link is that trial: of an empty temporary file, into the same process's directory on another mount. */
export function isStoreTrial(rootFd: number, original: Found, link: Found): boolean {
  const pid = TRIAL_FILE.exec(original.path)?.[1]
  if (pid === undefined || pid !== TRIAL_LINK.exec(link.path)?.[1]) return false
  if (original.type !== 'file' || link.type !== 'missing') return false
  const mountOf = ({ path }: Found): bigint => mountIdOf(rootFd, parentOf(path).slice(1))
  const isEmpty = (): boolean => statAt(rootFd, original.path.slice(1))?.size === 0
  return tolerate([...VANISHED, 'EACCES'], () => isEmpty() && mountOf(original) !== mountOf(link)) ?? false
}
