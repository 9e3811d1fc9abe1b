import { PawlError } from '../../model/errors.ts'
import type { Env } from '../../model/programs.ts'

const AUTHOR = /^([^<>\p{Cc}]{1,200})<([^<>\s\p{Cc}]{1,200})>$/u

/** The variables that give Git an author. With `isCommitter` that is the committer too, for a source with no user. */
export function identityVariables(author: string | undefined, isCommitter: boolean): Env {
  if (author === undefined) return {}
  const [, name = '', address] = AUTHOR.exec(author.trim()) ?? []
  if (!address || !/[\p{L}\p{N}]/u.test(name))
    throw new PawlError('invalid', 'an author is a name and an address, as in `Ada Lovelace <ada@example.com>`')
  return {
    GIT_AUTHOR_NAME: name.trim(),
    GIT_AUTHOR_EMAIL: address,
    ...(isCommitter && { GIT_COMMITTER_NAME: name.trim(), GIT_COMMITTER_EMAIL: address }),
  }
}
