// The /sys/fs/cgroup of a workspace with no project. Runtimes size their heaps and thread pools by what they read there,
// but the host's also lists and measures every other tenant's groups.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { descriptorPath, openDirectory } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { attachMount, bindReadOnly, cloneMount, Namespaces } from '../../linux/mounts/handles.ts'
import { mountFilesystem } from '../../linux/mounts/mounts.ts'
import { readText } from '../../linux/processes/processes.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, isWithin, native, toBytes } from '../../model/paths.ts'

const CGROUPS = '/sys/fs/cgroup'
/** The files that hold a group's limits, and count nothing. */
const LIMITS =
  /^(cgroup\.controllers|cpu\.(max|weight|shares|cfs_(quota|period)_us)|cpuset\.(cpus|mems)(\.effective)?|pids\.max|memory\.(max|high|swap\.max|(soft_|memsw\.)?limit_in_bytes))$/

/**
 * Covers the host's control groups with an empty tmpfs, and returns a writable mount of it. They are mounted beneath,
 * because runtimes look them up in /proc/self/mountinfo.
 */
export function coverCgroups(root: BytePath): number | undefined {
  if (!existsSync(CGROUPS)) return undefined
  const at = root + CGROUPS
  mkdirSync(native(at), { recursive: true, mode: 0o755 })
  bindReadOnly(CGROUPS, at)
  mountFilesystem('tmpfs', at, 'mode=755,size=4m')
  return withDirectory(at, (top) => cloneMount(top, { deep: false }))
}

/** Fills that tmpfs with the workspace's own groups, and with copies of the limits of the groups above them. */
export class CgroupView {
  private readonly namespaces = new Namespaces()
  private readonly mounted = new Set<string>()
  private readonly cover: string
  private readonly host: number
  private readonly gated: number

  constructor(cover: number, { host, gated }: { host: number; gated: number }) {
    this.cover = descriptorPath(cover)
    this.host = host
    this.gated = gated
  }

  /** `files` are the `cgroup.procs` files of the workspace's own groups. Call again whenever a limit has changed. */
  show(files: string[]): void {
    const { namespaces } = this
    const own = files.map((file) => dirname(file)).filter((group) => isWithin(group, CGROUPS))
    const before = namespaces.current()
    try {
      namespaces.enter(this.host)
      for (const group of [...inheritedGroups(), ...own]) this.copyLimits(group)
      for (const group of own.filter((each) => !this.mounted.has(each))) this.mount(group)
    } finally {
      namespaces.enter(before)
      close(before)
    }
  }

  private copyLimits(innermost: string): void {
    for (let group = innermost; isWithin(group, CGROUPS); group = dirname(group)) {
      const names = tolerate([...VANISHED, 'EACCES'], () => readdirSync(group))
      const copy = this.cover + group.slice(CGROUPS.length)
      if (names) mkdirSync(copy, { recursive: true, mode: 0o755 })
      for (const name of names ?? [])
        if (LIMITS.test(name)) writeFileSync(join(copy, name), readText(join(group, name)) ?? '')
    }
  }

  private mount(group: string): void {
    const mount = withDirectory(toBytes(group), (source) => cloneMount(source, { readOnly: true }))
    try {
      this.namespaces.visit(this.gated, this.host, () =>
        withDirectory(toBytes(group), (place) => attachMount(mount, place)),
      )
      this.mounted.add(group)
    } finally {
      close(mount)
    }
  }
}

/** The supervisor's groups. Commands stay in them where the workspace has none of its own. */
function inheritedGroups(): string[] {
  const lines = readText('/proc/self/cgroup')?.matchAll(/^\d+:([a-z_,]*):(.*)$/gm) ?? []
  return Array.from(lines, ([, controllers = '', path = '']) => join(CGROUPS, controllers, path))
}

function withDirectory<T>(path: BytePath, use: (directory: number) => T): T {
  const directory = openDirectory(path)
  try {
    return use(directory)
  } finally {
    close(directory)
  }
}
