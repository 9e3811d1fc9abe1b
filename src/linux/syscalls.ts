// System call numbers. The calls from 424 on have the same number everywhere.

const SHARED = {
  pidfd_send_signal: 424,
  io_uring_setup: 425,
  open_tree: 428,
  move_mount: 429,
  fsopen: 430,
  fsconfig: 431,
  fsmount: 432,
  pidfd_open: 434,
  close_range: 436,
  openat2: 437,
  pidfd_getfd: 438,
  faccessat2: 439,
  mount_setattr: 442,
  fchmodat2: 452,
}

const X64 = {
  open: 2,
  stat: 4,
  lstat: 6,
  access: 21,
  socket: 41,
  connect: 42,
  listen: 50,
  execve: 59,
  truncate: 76,
  chdir: 80,
  fchdir: 81,
  rename: 82,
  mkdir: 83,
  rmdir: 84,
  creat: 85,
  link: 86,
  unlink: 87,
  symlink: 88,
  readlink: 89,
  chmod: 90,
  fchmod: 91,
  chown: 92,
  fchown: 93,
  lchown: 94,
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
  newfstatat: 262,
  unlinkat: 263,
  renameat: 264,
  linkat: 265,
  symlinkat: 266,
  readlinkat: 267,
  fchmodat: 268,
  faccessat: 269,
  utimensat: 280,
  prlimit64: 302,
  sched_setattr: 314,
  renameat2: 316,
  seccomp: 317,
  execveat: 322,
  statx: 332,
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
  faccessat: 48,
  chdir: 49,
  fchdir: 50,
  chroot: 51,
  fchmod: 52,
  fchmodat: 53,
  fchownat: 54,
  fchown: 55,
  openat: 56,
  readlinkat: 78,
  newfstatat: 79,
  utimensat: 88,
  setrlimit: 164,
  socket: 198,
  listen: 201,
  connect: 203,
  execve: 221,
  prlimit64: 261,
  sched_setattr: 274,
  renameat2: 276,
  seccomp: 277,
  execveat: 281,
  statx: 291,
}

export type SyscallName = keyof typeof X64 | keyof typeof SHARED

const arm = process.arch === 'arm64'

/** arm64 lacks the calls that have an `at` successor. */
export const SYSCALL: typeof ARM64 & typeof SHARED & Partial<typeof X64> = { ...SHARED, ...(arm ? ARM64 : X64) }
export const AUDIT_ARCH = arm ? 0xc00000b7 : 0xc000003e

/**
 * The calls that change a file's content through a descriptor: write, writev, pwrite64, pwritev, pwritev2, sendfile,
 * splice, copy_file_range, ftruncate and fallocate.
 */
export const WRITING_CALLS = arm
  ? [64, 66, 68, 70, 287, 71, 76, 285, 46, 47]
  : [1, 20, 18, 296, 328, 40, 275, 326, 77, 285]
