// The results of `gc`, `fsck` and `backup`.

export type { Checked, Collected } from './schemas/daemon.ts'
export type { BackedUp } from './schemas/operations.ts'
