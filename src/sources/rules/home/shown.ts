// Finds what the defaults show of the home directory: tools, their settings, and what the project depends on.
import { posix } from 'node:path'
import { type BytePath, below, child, isWithin, nameOf, parentOf, segments } from '../../../model/paths.ts'
import { INSTALLATION_PARTS, MANIFEST, PERSONAL_FOLDERS } from '../../../policy/defaults.ts'
import { expand, type Pattern } from '../../../policy/pattern.ts'
import { withoutCredentials } from '../../../policy/settings-files.ts'
import type { HostListings } from '../listings.ts'
import { filesNamedIn, isShellScript, pathsDeclaredIn } from './references.ts'

/** Directories that hold the files of many programs, or a person's own. None is shown whole for one program's sake. */
export const SHARED = ['.config', '.cache', '.local', '.local/share', '.local/state', ...PERSONAL_FOLDERS]
const SIGNS_OF_INSTALLATION = ['lib', 'lib64', 'libexec', 'pkg', 'packages', 'pyvenv.cfg']
const PROGRAMS = /\/(s?bin|shims)$/
/**
 * Names of files that a shell may source for secrets. Their variables need not look like secrets, so such a file is
 * shown empty.
 */
const FILE_OF_SECRETS = /secret|token|credential|password|^\.env($|\.)/i
const MOST_LINKS = 40
const MOST_SETTINGS = 500

export interface Settings {
  text: BytePath
  /** The text without credentials. Equal to `text` if that holds none. */
  clean: BytePath
}

/**
 * Collects the real paths to show in the home directory. Each method takes a path as a program would name it, possibly
 * through symlinks.
 */
export class Shown {
  /** Files and whole directories. */
  readonly paths = new Set<BytePath>()
  /** The symlinks that lead to `paths`. */
  readonly links = new Set<BytePath>()
  /** Those of `paths` that a manifest names. */
  readonly packages: BytePath[] = []
  readonly settings = new Map<BytePath, Settings>()
  private readonly hostListings: HostListings
  private readonly home: BytePath
  private readonly zones: BytePath[]

  constructor(hostListings: HostListings, home: BytePath, zones: BytePath[]) {
    this.hostListings = hostListings
    this.home = home
    this.zones = zones
  }

  /**
   * Resolves a path to its real path, or to undefined if nothing is there. The home directory's symlinks on the way are
   * added to `links`.
   */
  reach(path: BytePath, links = 0): BytePath | undefined {
    const start = isWithin(path, this.home) ? this.home : '/'
    const names = segments(below(path, start))
    let at = start
    for (const [depth, name] of names.entries()) {
      at = child(at, name)
      const isInHome = this.isInHome(at)
      const kind = isInHome ? this.hostListings.kindOf(at) : this.hostListings.kindNow(at)
      if (!kind) return undefined
      if (kind !== 'link') continue
      if (isInHome) this.links.add(at)
      const target = this.hostListings.targetOf(at)
      if (target === undefined || links >= MOST_LINKS) return undefined
      return this.reach(posix.resolve(parentOf(at), target, ...names.slice(depth + 1)), links + 1)
    }
    return at
  }

  /** What a pattern matches, if its fixed part is in the home directory. */
  matching({ prefix, rest }: Pattern): BytePath[] {
    if (rest.length === 0) return [prefix]
    const start = this.reach(prefix)
    return start && isWithin(start, this.home)
      ? expand(this.hostListings.listing(start), rest).map((path) => child(start, path))
      : []
  }

  /** Shows a file or a whole directory, unless it is a shared directory such as ~/.config. */
  tool(path: BytePath): void {
    const real = this.reach(path)
    if (real && this.isInHome(real) && !this.isShared(real)) this.paths.add(real)
  }

  /** Shows a directory of PATH, with the installation of each program in it. */
  programs(directory: BytePath): void {
    const real = this.reach(directory)
    if (!real || !(this.isInHome(real) || real === '/usr/local/bin')) return
    this.installation(real)
    const listing = this.hostListings.listing(real)
    for (const name of listing.names()) if (listing.kindOf(name) === 'link') this.program(child(real, name))
  }

  /** Shows a program, with the installation that it belongs to. */
  program(path: BytePath): void {
    const real = this.reach(path)
    if (!real || !this.isInHome(real) || this.has(real) || this.hostListings.kindOf(real) !== 'file') return
    const directory = parentOf(real)
    // A top-level folder such as ~/scripts does not belong to one program, so only the file is shown.
    if (PROGRAMS.test(directory) || parentOf(directory) !== this.home) this.installation(directory)
    this.paths.add(real)
  }

  /**
   * Shows a settings file without its credentials, and the files and directories that it names, such as those that a
   * shell sources.
   */
  setting(path: BytePath): void {
    const real = this.reach(path)
    if (!real || this.settings.has(real) || this.settings.size >= MOST_SETTINGS || this.isInZone(real)) return
    const read = (text: BytePath): Settings & { named: Pattern[] } => ({
      text,
      clean: FILE_OF_SECRETS.test(nameOf(path)) ? '' : withoutCredentials(text, path),
      named: filesNamedIn(text, path, this.home),
    })
    const settings = this.hostListings.fromFile(real, 'settings', read)
    if (!settings) return
    this.settings.set(real, settings)
    if (this.isInHome(real)) this.paths.add(real)
    for (const named of settings.named.flatMap((pattern) => this.matching(pattern))) {
      const target = this.reach(named)
      if (!target || !this.isInHome(target)) continue
      if (this.hostListings.kindOf(target) !== 'dir') this.setting(named)
      // A shell cannot source a directory.
      else if (!isShellScript(path)) this.tool(named)
    }
  }

  /** Redacts a settings file in a directory that is already shown. It shows nothing that the file names or links to. */
  redactOnly(path: BytePath): void {
    if (
      this.settings.has(path) ||
      this.hostListings.kindNow(parentOf(path)) !== 'dir' ||
      this.hostListings.kindNow(path) !== 'file'
    )
      return
    const name = path.endsWith('/config') ? '.gitconfig' : path
    const settings = this.hostListings.fromFile(path, 'redaction', (text) => ({
      text,
      clean: withoutCredentials(text, name),
      named: [],
    }))
    if (settings) this.settings.set(path, settings)
  }

  /** Shows the target of a symlink in the project, if that is a directory or a program. */
  linked(path: BytePath): void {
    const real = this.reach(path)
    if (!real || !this.mayBeNamed(real)) return
    if (this.hostListings.kindOf(real) === 'dir') this.tool(real)
    else if (PROGRAMS.test(parentOf(real))) this.program(real)
  }

  /** Shows a directory that a manifest names, if it is itself a package, and then that package's own dependencies. */
  dependency(path: BytePath): void {
    const real = this.reach(path)
    if (!real || !this.mayBeNamed(real) || this.isShared(real) || this.has(real)) return
    const manifests = [...this.hostListings.listing(real).names()].filter((name) => MANIFEST.test(name))
    if (manifests.length === 0) return
    this.paths.add(real)
    this.packages.push(real)
    for (const name of manifests)
      for (const relative of this.hostListings.fromFile(child(real, name), 'manifest', pathsDeclaredIn) ?? [])
        this.dependency(posix.resolve(real, relative))
  }

  has(path: BytePath): boolean {
    for (let at = path; this.isInHome(at); at = parentOf(at)) if (this.paths.has(at)) return true
    return false
  }

  /** Whether the path is, or lies in, an entry whose name begins with a dot. */
  isDotted(path: BytePath): boolean {
    return `/${below(path, this.home)}`.includes('/.')
  }

  /**
   * Whether a project's symlink or manifest may cause this path to be shown. An untrusted repository chooses those, so
   * dot entries are excluded, and so are personal folders other than the one that holds the project.
   */
  private mayBeNamed(path: BytePath): boolean {
    const [top = ''] = segments(below(path, this.home))
    const isPersonal =
      PERSONAL_FOLDERS.includes(top) && !this.zones.some((zone) => isWithin(zone, child(this.home, top)))
    return this.isInHome(path) && !this.isDotted(path) && !isPersonal
  }

  private installation(directory: BytePath): void {
    const modules = /^.*?\/node_modules(?=\/|$)/.exec(directory)?.[0]
    this.tool(modules ?? directory)
    if (modules || !PROGRAMS.test(directory) || !this.isInHome(directory)) return
    const top = parentOf(directory)
    if (this.isShared(top) || this.has(top)) return
    // A tool that installs itself in ~/.tool/bin keeps its login in ~/.tool, so show only the installation's parts.
    const holdsState = this.isDotted(top) && this.isShared(parentOf(top))
    if (holdsState) for (const name of INSTALLATION_PARTS) this.tool(child(top, name))
    else if (SIGNS_OF_INSTALLATION.some((name) => this.hostListings.kindOf(child(top, name)))) this.tool(top)
  }

  private isShared(path: BytePath): boolean {
    return (
      isWithin(this.home, path) ||
      SHARED.includes(below(path, this.home)) ||
      this.zones.some((zone) => isWithin(zone, path))
    )
  }

  /** Whether a path is below the home directory and outside the project, which has an overlay of its own. */
  private isInHome(path: BytePath): boolean {
    return path !== this.home && isWithin(path, this.home) && !this.isInZone(path)
  }

  private isInZone(path: BytePath): boolean {
    return this.zones.some((zone) => isWithin(path, zone))
  }
}
