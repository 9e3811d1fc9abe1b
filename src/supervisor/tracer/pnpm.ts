// pnpm keeps its store in the home directory only if a trial hard link from the project to there succeeds. No link can
// cross overlays, so it would make a new store in the project, and refuse an install that came from the host. The tracer
// therefore reports success for that trial, whose result pnpm never opens. Its real links fail, and it copies instead.
import type { BytePath } from '../../model/paths.ts'

const TEMPORARY = '/_tmp_\\d+_[0-9a-f]{32}'
const TRIAL_FILE = new RegExp(`${TEMPORARY}$`)
const TRIAL_LINK = new RegExp(`${TEMPORARY}${TEMPORARY}$`)

/** Where pnpm puts its store, below the root of the project's mount, if the trial fails. */
export const STORE_IN_PROJECT = '.pnpm-store'

export function isStoreTrial(original: BytePath, link: BytePath): boolean {
  return TRIAL_FILE.test(original) && TRIAL_LINK.test(link)
}
