// The results of `gc` and `fsck`.

export type { Checked, Collected } from './schemas/daemon.ts'
