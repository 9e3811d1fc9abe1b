// Workspaces, their states and their images.
import { z } from 'zod'
import { ENGINES } from '../api.ts'
import { notices } from './changes.ts'
import { collected } from './daemon.ts'
import { bool, int, named, text } from './primitives.ts'
import { memoryNeeds, source } from './steps.ts'

export const workspaceState = z.enum(['running', 'paused', 'stopped'])
export type WorkspaceState = z.infer<typeof workspaceState>

export const workspace = named('Workspace', {
  id: int,
  name: text,
  project: text.nullable().describe('Null for a workspace with no project.'),
  directory: text.describe(
    'Where commands start, and what paths are relative to: the project, or else the empty home.',
  ),
  git: z
    .object({ url: text, ref: text.optional(), secret: text.optional() })
    .optional()
    .describe('The repository that it comes from, if it was made from a Git URL.'),
  engine: z.enum(ENGINES),
  image: text
    .optional()
    .describe(
      "For a virtual machine: its image's name and, once it has started, whether KVM runs it or QEMU emulates it.",
    ),
  accelerator: memoryNeeds.shape.accelerator.optional(),
  follow: bool,
  labels: z.record(text, text),
  forkedFrom: source.optional(),
  createdAt: text,
  expiresAt: text.optional().describe('When the workspace will be removed automatically.'),
})
export type WorkspaceInfo = z.infer<typeof workspace>

export const overview = workspace.extend({ state: workspaceState })
export type WorkspaceOverview = z.infer<typeof overview>

export const listing = workspace.extend({
  state: workspaceState,
  step: int,
  pending: int.describe('How many changes are pending.'),
  ignored: int.optional().describe('How many of those add a file that Git ignores.'),
  size: int.describe('Bytes of working files and of the checkpoints that only the store holds.'),
  snapshotSize: int.describe("Bytes of the snapshot, which the project's workspaces share."),
})
export type WorkspaceListing = z.infer<typeof listing>

export const preserved = named('Preserved', {
  files: bool,
  processes: bool.describe('Running processes, with their memory.'),
  terminals: bool,
  reboot: bool.describe('Whether everything that is preserved would also survive a reboot of the host.'),
})
/** Which parts of a workspace survive an operation such as a pause, a fork or a restore. */
export type Preserved = z.infer<typeof preserved>

export const created = workspace.extend({
  preserved: preserved.optional().describe('For a fork: which parts of its parent it inherited.'),
  notices,
})
export type Created = z.infer<typeof created>

export const resources = z.object({
  cpus: z.number().optional(),
  memory: int.optional().describe('Bytes.'),
})
export type Resources = z.infer<typeof resources>

export const transition = named('Transition', {
  workspace: text,
  state: workspaceState,
  preserved,
  resources: resources.extend({ enforced: bool }).optional(),
  notices,
})
/** The answer to `pause`, `resume`, `stop` and `resize`. */
export type Transition = z.infer<typeof transition>

export const removed = workspace.extend({
  removedAt: text,
  undoableUntil: text
    .optional()
    .describe("Until when the removal can be undone. Absent if the workspace's files are gone."),
  step: int,
})
export type RemovedWorkspace = z.infer<typeof removed>

export const removal = removed.pick({ undoableUntil: true }).extend(collected.partial().shape).extend({
  notices,
})
export type Removal = z.infer<typeof removal>

export const image = named('Image', {
  id: text,
  name: text,
  packages: z
    .array(text)
    .optional()
    .describe('For an image that pawl built, its packages beyond the default ones. Absent for an imported image.'),
  size: int.describe('Bytes.'),
  createdAt: text,
  replaced: z
    .literal(true)
    .optional()
    .describe("A newer image has taken this one's name. Workspaces that were made from this one keep using it."),
})
export type ImageInfo = z.infer<typeof image>
