// What the catalog stores about a workspace's working files.
import { z } from 'zod'
import { mountLayoutSchema } from './mount-layout.ts'
import { numberingSchema } from './vm/numbering.ts'

export const unstoredReason = z.enum(['size', 'depth', 'room', 'io', 'companion'])
/**
 * Why a file cannot be stored: its size, its depth, a full disk, a read error, or (`companion`) another file of the
 * same database that cannot be stored.
 */
export type UnstoredReason = z.infer<typeof unstoredReason>

const unstoredSchema = z.object({
  key: z.string(),
  reason: unstoredReason,
})
/** A file that is only in the working copy. For `depth` it is a directory, and stands for all that is in it. */
export type Unstored = z.infer<typeof unstoredSchema>

export const diskRecord = z.object({
  /** The host's boot id when the files were made. */
  boot: z.string(),
  world: mountLayoutSchema,
  /** The layout, record level and rules that `world` was made for. */
  purpose: z.string(),
  mountRules: z.object({
    hidden: z.array(z.string()),
    writable: z.array(z.string()),
    home: z.object({ path: z.string(), isOpen: z.boolean() }).optional(),
  }),
  layer: z.number().optional(),
  /** The id of the tree that the lower layers show. */
  floor: z.string(),
  /**
   * `stored`: the head has all that the files hold. `ahead`: processes may have written more. `torn`: the files are
   * being rewritten.
   */
  condition: z.enum(['stored', 'ahead', 'torn']),
  /** The tree that the files show, while that is not the head. A guest's disk can be updated only once it runs. */
  shows: z.string().optional(),
  /** The first few files that are on disk and not in the head, because they could not be stored. */
  unstored: z.array(unstoredSchema).optional(),
  numbering: numberingSchema.optional(),
  /** The project's path inside a guest, if the project has moved on the host since the guest's memory was saved. */
  movedFrom: z.string().optional(),
})
/** Describes the working files on disk, which outlast the supervisor. */
export type DiskRecord = z.infer<typeof diskRecord>
