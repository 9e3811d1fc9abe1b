// The two ways to run a workspace: in namespaces of the host's kernel, or in a virtual machine.

export { builtInEngines } from './built-in.ts'
export { dropUnusedDeltas, keepDelta, keepOnlyDeltas } from './deltas.ts'
export { type DiskRecord, diskRecord, type Unstored, type UnstoredReason, unstoredReason } from './disk-record.ts'
export {
  type Dial,
  type Engine,
  type EngineContext,
  type Engines,
  FILES_ONLY,
  IN_MEMORY,
  type Instance,
  type Memory,
  type Strain,
  type SupervisorChannel,
  type TenantResources,
  type Unenforced,
  WHOLE_MACHINE,
} from './engine.ts'
export type { Root } from './mount-layout.ts'
export { bareEtcFiles } from './native/bare-etc.ts'
export { isShownWithoutProject } from './native/describe-bare-mounts.ts'
export { lacksOverlay, realDirectory, writableDirectories } from './native/describe-mounts.ts'
export { hasDisk, matchesRecord, type UpperReader } from './native/disk.ts'
export { doctor } from './native/doctor.ts'
export { type HelperGroup, openHelperGroup } from './native/helper-group.ts'
export { killSupervisor, startSpareSupervisor } from './native/launch.ts'
export { networkFiles } from './native/network-files.ts'
export { tryTenantLimits } from './native/tenant-groups.ts'
export { duCommand } from './native/user-namespace.ts'
export { isOpaqueDirectory, removeWhiteout, type UpperPath } from './native/whiteouts.ts'
export { resourcesIn, usableWithin, withinLimits } from './tenant-resources.ts'
export { describeAccelerator } from './vm/accelerator.ts'
export { addingTo } from './vm/cache.ts'
export { checkVmEngine } from './vm/doctor.ts'
export { guestMounts } from './vm/engine.ts'
export { VmFiles } from './vm/files.ts'
export { findImage, hasImage, type Image, keepImage, listImages, removeImage, rootOf } from './vm/images/catalog.ts'
export { buildImage, importImage, obtainImage, recoverImage, shortHash } from './vm/images/images.ts'
export { inspectImage } from './vm/images/inspect.ts'
export { type Needs, whyUnmet } from './vm/needs.ts'
export { fetchMachine, storeMachine } from './vm/pages.ts'
export { qemuProgram, sizeFor } from './vm/qemu/hardware.ts'
export { Qemu } from './vm/qemu/qemu.ts'
export { templateFor } from './vm/template.ts'
