// Collects the paths that the host runs or takes commands from, with the scripts that those name in turn.
import picomatch from 'picomatch'
import { type BytePath, child, isWithin, nameOf, parentOf, segments, toBytes, toText } from '../../../model/paths.ts'
import { DEPENDENCY_DIRECTORIES, HOOK_DIRECTORY, RUNNERS, type Source } from '../../../policy/autorun/catalog.ts'
import { filesNamedBy, packageScriptsNamedBy } from '../../../policy/autorun/commands.ts'
import { commandsIn } from '../../../policy/autorun/settings.ts'
import { fromDirectory, type HostFiles, type Resolved } from './files.ts'

export interface Watch {
  /** The program that would run the file. */
  tool: string
  /** Git's hooks and config are held back even when they are deleted, as those in `.git` are. */
  kind: 'hook' | 'config' | 'code' | 'settings' | 'executable'
  rules?: Source['rules']
  /** For a directory, which of the paths below it count. */
  includes?: (relative: BytePath) => boolean
  /** Nothing in the directory's subdirectories counts. */
  isFlat?: boolean
}

export interface Watched extends Watch, Resolved {
  /** The path as the tool names it, before symlinks are resolved. */
  path: BytePath
}

/** How far below a watched directory pawl looks for symlinks that lead out of it. */
const LINK_DEPTH = 3
const matchers = new Map<string, (name: string) => boolean>()

export function matcherOf(glob: string): (name: string) => boolean {
  const matcher = matchers.get(glob) ?? picomatch(glob, { dot: true })
  matchers.set(glob, matcher)
  return matcher
}

export class Watchlist {
  readonly watched: Watched[] = []
  readonly files: HostFiles
  readonly project: BytePath
  readonly home: BytePath
  /** The names that a directory has on the host, or would have after the apply. */
  private readonly listNames: (directory: BytePath) => BytePath[]
  private readonly listed = new Map<BytePath, BytePath[]>()
  private readonly done = new Set<string>()

  constructor(files: HostFiles, places: { project: BytePath; home: BytePath }, listNames: Watchlist['listNames']) {
    this.files = files
    this.project = places.project
    this.home = places.home
    this.listNames = listNames
  }

  namesIn(directory: BytePath): BytePath[] {
    const names = this.listed.get(directory) ?? this.listNames(directory)
    this.listed.set(directory, names)
    return names
  }

  /** Watches a path. Returns the files that the host now has at it or, for a directory, below it. */
  add(path: BytePath, watch: Watch): BytePath[] {
    const resolved = this.files.resolve(path)
    this.watched.push({ ...watch, ...resolved, path })
    if (watch.includes) return this.addLinksBelow(resolved.real, '', watch, watch.includes)
    return this.files.at(resolved.real)?.type === 'file' ? [path] : []
  }

  /** Watches a tool's files in `directory`. Their commands run in `cwd`. */
  addSource({ tool, rules }: Source, globs: string[], directory: BytePath, cwd = directory): void {
    const watch: Watch = { tool, rules, kind: rules ? 'settings' : 'code' }
    for (const glob of globs) {
      const [start = '', ending] = glob.split('/**')
      const below = ending === undefined ? {} : { includes: (relative: BytePath) => relative.endsWith(ending) }
      for (const path of this.expand(directory, segments(start), watch)) {
        for (const file of this.add(path, { ...watch, ...below })) {
          if (!rules) this.addNamedIn(file, tool, cwd)
          // Markdown files are skills or subagents. Their commands run only during use, and there can be hundreds.
          else if (!file.endsWith('.md'))
            for (const command of commandsIn(rules, file, toText(this.files.read(file))))
              this.addCommand(toBytes(command), tool, cwd, parentOf(file))
        }
      }
    }
  }

  /**
   * Watches the files that a command names. A relative name is tried from `cwd` and from `own`, its script's directory.
   */
  addCommand(text: string, tool: string, cwd: BytePath, own = cwd): void {
    for (const { path, isInterpreted } of filesNamedBy(text))
      for (const directory of new Set([cwd, own]))
        this.addScript(
          fromDirectory(directory, path, this.home),
          { tool, kind: isInterpreted ? 'code' : 'executable' },
          cwd,
        )
    for (const runner of RUNNERS.filter(({ named }) => named.test(text))) {
      for (const source of runner.sources) {
        if (this.isFirst('runner', source.files[0], cwd)) this.addSource(source, source.files, cwd)
        const config = source.rules && /--config=["']?([\w./-]+)/.exec(text)?.[1]
        if (config && this.isFirst('config', config, cwd)) this.addSource(source, [config], cwd)
      }
    }
    for (const name of packageScriptsNamedBy(text)) {
      const script = `scripts\\.(pre|post)?${name.replaceAll('.', '\\.')}$`
      const rules = { grants: new RegExp(`^${script}`), harmless: new RegExp(`^(?!${script})`) }
      if (this.isFirst('script', name, cwd)) this.add(child(cwd, 'package.json'), { tool, kind: 'settings', rules })
    }
  }

  /** Watches what a script names. */
  addNamedIn(file: BytePath, tool: string, cwd: BytePath): void {
    const { real } = this.files.resolve(file)
    if (segments(real).some((name) => DEPENDENCY_DIRECTORIES.has(name)) || !this.isFirst('text', real, cwd)) return
    const text = this.files.read(real)
    if (text.includes('\0')) return
    for (const own of new Set([parentOf(file), parentOf(real)])) this.addCommand(text, tool, cwd, own)
  }

  /** Returns true only the first time that it is called with these arguments. */
  isFirst(...what: (string | undefined)[]): boolean {
    const { size } = this.done
    return this.done.add(what.join('\0')).size > size
  }

  private addScript(path: BytePath, watch: Watch, cwd: BytePath): void {
    if (!this.isFirst(watch.kind, path, cwd) || this.add(path, watch).length === 0) return
    const { real } = this.files.resolve(path)
    const found = this.files.at(real)
    if (watch.kind === 'executable' && !(found?.type === 'file' && found.mode & 0o111)) return
    // Installed programs are not searched for names. The user's hooks are, since they may name a script in the project.
    const isHook = HOOK_DIRECTORY.test(nameOf(parentOf(real)))
    if (isHook || isWithin(real, this.project)) this.addNamedIn(path, watch.tool, cwd)
    // Only a `hooks` directory in a dot directory is watched whole, because `src/hooks` more likely holds React hooks.
    if (isHook && nameOf(parentOf(parentOf(real))).startsWith('.') && this.isFirst('hooks', parentOf(real)))
      this.add(parentOf(real), { tool: watch.tool, kind: 'code', includes: (name) => !/\.(md|log|jsonl)$/.test(name) })
  }

  /**
   * Expands a glob's segments into paths. Each directory on the way is watched too, because a symlink could replace it.
   */
  private expand(directory: BytePath, [glob, ...rest]: string[], watch: Watch): BytePath[] {
    if (glob === undefined) return [directory]
    const names = /^\.\.?$/.test(glob) ? [glob] : this.namesIn(directory).filter((name) => matcherOf(glob)(name))
    return names.flatMap((name) => {
      const path = child(directory, name)
      if (rest.length > 0)
        this.watched.push({ ...watch, ...this.files.resolve(path), path, includes: () => false, isFlat: true })
      return this.expand(path, rest, watch)
    })
  }

  private addLinksBelow(
    top: BytePath,
    at: BytePath,
    watch: Watch,
    includes: (relative: BytePath) => boolean,
  ): BytePath[] {
    if (segments(at).length >= (watch.isFlat ? 1 : LINK_DEPTH)) return []
    return this.files.list(child(top, at)).flatMap((name) => {
      const [relative, path] = [child(at, name), child(top, child(at, name))]
      const type = this.files.at(path)?.type
      if (type === 'file') return includes(relative) ? [path] : []
      if (type === 'dir')
        return DEPENDENCY_DIRECTORIES.has(name) ? [] : this.addLinksBelow(top, relative, watch, includes)
      if (type !== 'link' || !this.isFirst('link', watch.tool, path)) return []
      const isDirectory = this.files.at(this.files.resolve(path).real)?.type === 'dir'
      if (isDirectory && !watch.isFlat)
        return this.add(path, { ...watch, includes: (inner) => includes(child(relative, inner)) })
      return includes(relative) ? this.add(path, { tool: watch.tool, kind: watch.kind, rules: watch.rules }) : []
    })
  }
}
