// Says which parts of a repository a fetch has left out, because their files would otherwise seem empty or damaged.
import { child, nameOf, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { readText } from '../../tree/git/directory.ts'
import { GITLINK, modeOf } from '../../tree/git/index-file.ts'
import { readIndex } from '../../tree/git/staging.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Workspace } from '../../workspace/index.ts'

/** The notices about the submodules and Git LFS files of a new workspace from a Git URL. */
export function notFetchedNotices({ store, layout, state: { base } }: Workspace): Notice[] {
  const tracked = [...(readIndex(store, base.at(child(layout.gitDir, 'index')))?.paths ?? [])]
  const submodules = tracked.flatMap(([path, [entry]]) => (entry && modeOf(entry) === GITLINK ? readable(path) : []))
  const usesLfs = tracked.some(
    ([path]) => nameOf(path) === '.gitattributes' && namesLfs(readText(store, base.at(child(PROJECT, path)))),
  )
  const notices: Notice[] = []
  if (submodules.length > 0)
    notices.push(
      worded({
        code: 'not-fetched',
        message: `submodules were not fetched, so their directories are empty: ${abridge(submodules)}`,
        hint: howToGet('git submodule update --init --recursive'),
      }),
    )
  if (usesLfs)
    notices.push(
      worded({
        code: 'not-fetched',
        message: 'Git LFS files were not fetched, so each holds only a pointer',
        hint: howToGet('git lfs pull'),
      }),
    )
  return notices
}

function howToGet(command: string): string {
  return `run \`${command}\` in the workspace. For a private server, put a secret in the workspace's policy, and give Git that variable as the password`
}

function namesLfs(attributes: string): boolean {
  return attributes.split('\n').some((line) => !line.startsWith('#') && /\sfilter=lfs(\s|$)/.test(line))
}
