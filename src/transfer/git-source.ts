// Decides which Git URL an imported workspace syncs with and pushes to.
import type { Manifest } from '../blob/index.ts'
import { fetchSource, type HostKey } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliOption, prose } from '../model/hints.ts'
import { printable } from '../model/text.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { checkOrigin } from '../sources/index.ts'
import type { Place, Registry } from '../workspace/index.ts'

const NAME_IT = prose`import it again with ${cliOption('--git URL --secret NAME', '`git: { url, secret }`')}`

/**
 * Returns the place to import into, and fetches it if it is a Git URL. With no project, that is the export's own URL. An
 * export must not choose among the importer's secrets, files or private servers, so it keeps those only if this
 * daemon's operator chose them.
 */
export async function placeOfImport(
  registry: Registry,
  { place, hostKey }: { place: Place; hostKey?: HostKey | undefined },
  { git, key }: Manifest,
): Promise<{ place: Place; notices: Notice[] }> {
  const fetched = async (at: Place): ReturnType<typeof placeOfImport> => ({
    place: at,
    notices: await registry.inProjectAt(at, (project) => fetchSource(registry, project, hostKey)),
  })
  if (typeof place !== 'string' && place.git) return fetched(place)
  if (typeof place === 'string' || !git) return { place, notices: [] }
  const isOwn = git.isOperators === true && key === registry.store.key.publicKey
  const origin = isOwn ? git : { url: git.url, ref: git.ref }
  try {
    checkOrigin(origin)
    return await fetched({ tenant: place.tenant, git: origin })
  } catch (error) {
    if (!(error instanceof PawlError)) throw error
    const message = `it cannot sync or push, because ${printable(git.url)} was not fetched: ${error.message}`
    return { place, notices: [worded({ code: 'not-fetched', message, hint: NAME_IT })] }
  }
}
