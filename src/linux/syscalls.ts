// System call numbers. The calls from 424 on have the same number everywhere.

const SHARED = {
  pidfd_send_signal: 424,
  io_uring_setup: 425,
  move_mount: 429,
  openat2: 437,
  faccessat2: 439,
  mount_setattr: 442,
  fchmodat2: 452,
}

const X64 = {
  open: 2,
  execve: 59,
  truncate: 76,
  rename: 82,
  mkdir: 83,
  rmdir: 84,
  creat: 85,
  link: 86,
  unlink: 87,
  symlink: 88,
  chmod: 90,
  fchmod: 91,
  chown: 92,
  fchown: 93,
  lchown: 94,
  setpgid: 109,
  setsid: 112,
  utime: 132,
  mknod: 133,
  pivot_root: 155,
  setrlimit: 160,
  chroot: 161,
  mount: 165,
  utimes: 235,
  openat: 257,
  mkdirat: 258,
  mknodat: 259,
  fchownat: 260,
  futimesat: 261,
  unlinkat: 263,
  renameat: 264,
  linkat: 265,
  symlinkat: 266,
  fchmodat: 268,
  utimensat: 280,
  prlimit64: 302,
  sched_setattr: 314,
  renameat2: 316,
  seccomp: 317,
  execveat: 322,
}

const ARM64 = {
  mknodat: 33,
  mkdirat: 34,
  unlinkat: 35,
  symlinkat: 36,
  linkat: 37,
  renameat: 38,
  mount: 40,
  pivot_root: 41,
  truncate: 45,
  chroot: 51,
  fchmod: 52,
  fchmodat: 53,
  fchownat: 54,
  fchown: 55,
  openat: 56,
  utimensat: 88,
  setpgid: 154,
  setsid: 157,
  setrlimit: 164,
  execve: 221,
  prlimit64: 261,
  sched_setattr: 274,
  renameat2: 276,
  seccomp: 277,
  execveat: 281,
}

export type SyscallName = keyof typeof X64 | keyof typeof SHARED

const arm = process.arch === 'arm64'

/** arm64 lacks the calls that have an `at` successor. */
export const SYSCALL: typeof ARM64 & typeof SHARED & Partial<typeof X64> = { ...SHARED, ...(arm ? ARM64 : X64) }
export const AUDIT_ARCH = arm ? 0xc00000b7 : 0xc000003e
