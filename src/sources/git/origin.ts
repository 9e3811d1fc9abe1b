// What identifies a project that comes from a Git URL. Workspaces share fetched objects only if all of it is the same.
import { PawlError } from '../../model/errors.ts'
import { type BytePath, child } from '../../model/paths.ts'
import { type Layout, PROJECT } from '../../tree/layout.ts'
import { parseGitUrl } from './url.ts'

export interface GitOrigin {
  url: string
  /** A branch, a tag, a commit's id or a full ref. Without one, the repository's default branch. */
  ref?: string | undefined
  /** The name of the tenant's secret that logs in. */
  secret?: string | undefined
  /** The operator named the URL, so it may be a local path or a private server. */
  isOperators?: boolean | undefined
}

const PREFIX = 'git:'
/** Git's own rules for the name of a ref, and no leading dash or plus, which would make it an option or a refspec. */
const BAD_REF = /^[-+./]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[./]|\.lock(\/|$)|[./]$|^(@|HEAD)?$/u

/** Where a workspace sees the checkout. It is not the home directory, so that no program's settings get committed. */
export const GIT_LAYOUT: Layout = layoutAt('/project')

export function layoutAt(project: BytePath): Layout {
  return { project, zones: [{ key: PROJECT, path: project }], skipped: [], gitDir: child(PROJECT, '.git') }
}

/** Refuses an origin that is malformed, or that names the server's files without being the operator's. */
export function checkOrigin({ url, ref, secret, isOperators }: GitOrigin): void {
  const { scheme } = parseGitUrl(url)
  if (scheme === 'file' && !isOperators)
    throw new PawlError('forbidden', "only the operator can name a repository among the server's files", {
      hint: 'give an HTTPS or SSH URL',
    })
  if (scheme === 'file' && secret !== undefined) throw new PawlError('invalid', 'a local repository takes no secret')
  if (scheme === 'ssh' && secret === undefined)
    throw new PawlError('invalid', 'a repository over SSH needs a secret that holds a private key')
  if (ref !== undefined && (ref.length > 255 || BAD_REF.test(ref)))
    throw new PawlError('invalid', `${JSON.stringify(ref)} cannot be the name of a branch, a tag or a commit`)
}

/** The project's root in the catalog, which spells out its origin. */
export function gitRoot(tenant: string, { url, ref, secret, isOperators }: GitOrigin): BytePath {
  const parts = { tenant, url, ...(ref && { ref }), ...(secret && { secret }), ...(isOperators && { operator: '1' }) }
  return `${PREFIX}${new URLSearchParams(parts)}`
}

/** The inverse of `gitRoot`. Undefined for the root of another kind of project. */
export function originOfRoot(root: BytePath): GitOrigin | undefined {
  if (!root.startsWith(PREFIX)) return undefined
  const { url = '', ref, secret, operator } = Object.fromEntries(new URLSearchParams(root.slice(PREFIX.length)))
  return { url, ref, secret, isOperators: operator !== undefined }
}
