import type { Moved } from '../protocol/api.ts'
import type { ConflictInfo, Preflight, Resolution } from '../protocol/preflight.ts'
import type { Link } from './link.ts'

/** The paths that the workspace and its source have changed in different ways. */
export class Conflicts {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  async list(): Promise<Preflight['conflicts']> {
    return (await this.#link.get('preflight')).conflicts
  }

  /** Returns one conflict, with the lines that each side has in each of its `clashes`. */
  get(path: string): Promise<ConflictInfo> {
    return this.#link.get('conflict', { path })
  }

  /**
   * Resolves a conflict from `get` in the workspace, by naming the side that wins or by giving one choice for each
   * clash. Fails if either side has changed since.
   */
  resolve({ path, version }: Pick<ConflictInfo, 'path' | 'version'>, resolution: Resolution): Promise<Moved> {
    return this.#link.post('conflict/resolve', { path, version, resolution })
  }
}
