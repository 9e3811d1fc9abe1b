// Default rules for the mounts that lead to a person's secrets by another way than the home directory.
import { existsSync } from 'node:fs'
import { aliasesOf, type Mount, readMounts } from '../../linux/mounts/table.ts'
import { type BytePath, below, child, isWithin, native, toText } from '../../model/paths.ts'
import type { PathRule } from '../../model/rules.ts'
import { DEFAULT, type Placed } from '../../policy/paths.ts'
import { escapePattern, literal } from '../../policy/pattern.ts'

/** How WSL names the source of a Windows drive. */
const WINDOWS_DRIVE = /^([A-Z]:|drvfs)/
/** Where a Linux virtual machine on a Mac has the Mac's home directory. */
const MAC_HOME = /^(\/mnt\/mac|\/Users(\/[^/]+)?)$/

interface Guarded {
  home: BytePath
  zones: BytePath[]
  pawlHome: BytePath
}

/** The rules are as weak as written ones, so the project stays open if it lies in such a mount. */
export function rulesForOtherMounts({ home, zones, pawlHome }: Guarded): Placed[] {
  const mounts = readMounts()
  // Some systems keep ~/.ssh and the like on a disk of their own, and bind them into the home directory.
  const bound = mounts.flatMap(({ path }) => (isWithin(path, home) && below(path, home).startsWith('.') ? path : []))
  // WSL shows the whole system again at /mnt/wslg/distro, and Silverblue its /var below /sysroot.
  const aliases = [home, ...zones, ...bound].flatMap((path) => aliasesOf(mounts, path))
  // These are closed whole. They ignore case, so a gate on `.ssh` would not cover `.SSH`.
  const foreign = mounts.filter(isOtherSystems).map(({ path }) => path)
  const isApart = (path: BytePath): boolean =>
    !isWithin(home, path) && ![home, ...zones, '/run'].some((own) => isWithin(path, own))
  const place = (paths: BytePath[], rule: PathRule): Placed[] =>
    [...new Set(paths)].filter(isApart).map((path) => ({
      subject: escapePattern(toText(path)),
      rule,
      source: DEFAULT,
      tier: 'written',
      pattern: literal(path),
    }))
  return [...place([...aliases, ...foreign], 'ask'), ...place(aliasesOf(mounts, pawlHome), 'deny')]
}

/** Whether a mount holds the home directory of the Windows or macOS that this Linux runs on. */
function isOtherSystems({ path, source }: Mount): boolean {
  if (WINDOWS_DRIVE.test(source) || MAC_HOME.test(path)) return true
  return /^\/mnt\/[a-z]$/.test(path) && existsSync(native(child(path, 'Users')))
}
