// What the control plane stores of templates. Their files are in the store, which keeps them while a row refers to them.
import type { Content } from '../tree/content.ts'

export interface TemplateRow {
  tenant: string
  name: string
  /** A random id, which stays when the template is replaced, and is in its webhook's URL. */
  id: string
  /** Counts the changes to the row. */
  revision: number
  isShared: boolean
  /** The owner marks of whoever saved it. */
  owners: string[]
  savedAt: string
  /** The ids of the stored trees. `files` is the project's directory in `head`. */
  trees: { base: string; head: string; files: string }
  /** In a cluster, the home in S3 that has those trees and the settings. */
  home?: string | undefined
  /** The length of all the files in `head`, which counts towards the tenant's disk space. */
  bytes: number
  /** A record in the store with the policy and the settings. */
  settings: Content
  engine: 'native' | 'vm'
  /** The id of a virtual machine's image. */
  image?: string | undefined
  /** The repository that its workspaces sync with and push to, and what was checked out of it. */
  git?: TemplateRepository | undefined
  /** Present if a push to the repository rebuilds the template. */
  follows?: Following | undefined
}

interface TemplateRepository {
  origin: { url: string; ref?: string | undefined; secret?: string | undefined; isOperators?: boolean | undefined }
  branch?: string | undefined
  commit?: string | undefined
}

interface Following {
  /** How many pushes have come, and how many of them the latest build has covered. */
  pushes: number
  pushesBuilt: number
  /** Why the latest build failed. */
  problem?: string | undefined
  /** It was saved through `serve --engine vm`, so each build runs in a virtual machine. */
  needsVm?: boolean | undefined
}

export interface TemplateStore {
  get(tenant: string, name: string): Promise<TemplateRow | undefined>
  withId(id: string): Promise<TemplateRow | undefined>
  /** Lists a tenant's templates by name, or without a tenant everybody's. */
  list(tenant?: string): Promise<TemplateRow[]>
  /**
   * Replaces a template with `next`, but only if it still has the id and revision of `expected`. Undefined stands for no
   * template. Of several callers that expect the same, exactly one gets true.
   */
  swap(tenant: string, name: string, expected: TemplateRow | undefined, next: TemplateRow | undefined): Promise<boolean>
}
