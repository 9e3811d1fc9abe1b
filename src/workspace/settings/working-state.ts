import { z } from 'zod'
import { diskRecord, unstoredReason } from '../../engines/index.ts'
import { PATH_RULES } from '../../model/rules.ts'
import { resources } from '../../protocol/schemas/workspaces.ts'

const layout = z.object({
  project: z.string(),
  zones: z.array(z.object({ key: z.string(), path: z.string() })),
  skipped: z.array(z.string()),
  gitDir: z.string(),
})

const leftOutRecord = z.object({
  counts: z.partialRecord(unstoredReason, z.number()),
  /** The deleted files and directories from which the unstored files may have been moved. */
  sources: z.array(z.string()),
})
/** More about the files that could not be stored, of which `DiskRecord.unstored` names only the first few. */
export type LeftOutRecord = z.infer<typeof leftOutRecord>

export const workingState = z.object({
  /** Maps the keys of the workspace's trees to paths. `adoptLayout` updates it when the project's layout changes. */
  layout: layout,
  /** The snapshot to mount next. */
  layer: z.number().optional(),
  /** Files into which a sync wrote conflict markers. */
  marked: z.array(z.string()).optional(),
  /** The closed keys and their rules, as of the last time that `updateClosedFiles` updated the workspace's trees. */
  closed: z.record(z.string(), z.enum(PATH_RULES)).optional(),
  /** pawl has marked closed files in Git's index, in the head or in an earlier checkpoint. */
  indexMarked: z.literal(true).optional(),
  /** The limits that held instead, if `resources` could not be enforced when they were last applied. */
  limitsInstead: resources.optional(),
  /** Steps that have started and not ended. */
  open: z.array(z.number()),
  disk: diskRecord.optional(),
  /** Details of the files that could not be stored. Valid only while `disk.unstored` is set. */
  leftOut: leftOutRecord.optional(),
  /**
   * Key prefixes of agents' logins, history and scratch files. No checkpoint holds a key with one of these prefixes.
   */
  unkept: z.array(z.string()).optional(),
  /** Directories that agents create whether or not they use them. Checkpoints leave them out while they are empty. */
  unkeptIfEmpty: z.array(z.string()).optional(),
  /** Short digests of the changes to temporary files that an apply has reported as left out. */
  reportedTemporary: z.array(z.string()).optional(),
})
/** The state of a workspace's working files, and of the steps that run on them. */
export type WorkingState = z.infer<typeof workingState>
