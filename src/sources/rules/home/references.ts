// Finds the paths that settings files, manifests and a project's symlinks refer to.
import { posix } from 'node:path'
import { type BytePath, child, nameOf, parentOf, toText } from '../../../model/paths.ts'
import { KiB } from '../../../model/units.ts'
import { MANIFEST } from '../../../policy/defaults.ts'
import { type Pattern, parsePattern, patternProblem } from '../../../policy/pattern.ts'
import { type Blobs, unlessGone } from '../../../tree/content.ts'
import type { Tree } from '../../../tree/tree.ts'

const SOURCED = /(?:^|[;&|{ \t])(?:source|\\?\.)[ \t]+([^\s;&|]+)/gm
const LOOP = /\bfor[ \t]+(\w+)[ \t]+in[ \t]+([^;\n]+)/g
const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?(\w+)=(\S+)[ \t]*$/gm
const VARIABLE = /\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})/g
const OWN_DIRECTORY = /\$\{(CMAKE_CURRENT_(SOURCE|LIST)|(PROJECT|CMAKE)_SOURCE)_DIR\}\//g
const PATH_SETTING =
  /^[ \t]*(?:path|(?:excludes|attributes|allowedsigners|ca)file|template(?:dir)?|hookspath|sslcainfo|cert|cache|prefix|store-dir)[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])/gim
const RELATIVE_PATH =
  /(?<![\w./-])(?:\.\.\/)+[\w@+./-]+|(?<=\b(?:file|link):(?:\/\/)?|\bpath ?[=:] ?["']|=> )\/[\w@+./-]+/g
const LARGEST_MANIFEST = 256 * KiB

/** Returns the files that a shell script sources, or that a settings file of Git or a package manager points to. */
export function filesNamedIn(text: BytePath, file: BytePath, home: BytePath): Pattern[] {
  const paths = isShellScript(file) ? sourcedBy(text) : Array.from(text.matchAll(PATH_SETTING), ([, path = '']) => path)
  return paths.flatMap((path) =>
    patternProblem(path) ? [] : parsePattern(toText(path), { home, project: parentOf(file) }),
  )
}

export function isShellScript(file: BytePath): boolean {
  return !/config$|\.(conf|ini|inc)$|npmrc|^rc$|gitconfig/.test(nameOf(file))
}

/**
 * Returns the paths that a shell script sources, as globs. It expands the variables that the script itself sets to a
 * single word, and those of its `for` loops.
 */
function sourcedBy(script: BytePath): BytePath[] {
  const values = new Map([
    ['HOME', '~'],
    ['XDG_CONFIG_HOME', '~/.config'],
    ['XDG_DATA_HOME', '~/.local/share'],
  ])
  const expanded = (word: BytePath): BytePath =>
    word
      .replace(/["']/g, '')
      .replace(
        VARIABLE,
        (whole, plain, braced, otherwise) => values.get(plain ?? braced) ?? (otherwise ? expanded(otherwise) : whole),
      )
  for (const [, name = '', word = ''] of script.matchAll(ASSIGNMENT)) values.set(name, expanded(word))
  const loops = [...script.matchAll(LOOP)]
  const words = [...script.matchAll(SOURCED)].flatMap(({ 1: word = '', index }) => {
    const loop = loops.findLast((each) => each.index < index && word.replace(/["{}]/g, '') === `$${each[1]}`)
    return loop?.[2]?.split(/\s+/) ?? word
  })
  return words.map(expanded).filter((path) => /^~?\/[^$`(]+$/.test(path) && !path.includes('**'))
}

/** The paths in a manifest that may be dependencies. A path to another manifest stands for its directory. */
export function pathsDeclaredIn(manifest: BytePath): BytePath[] {
  return Array.from(manifest.replace(OWN_DIRECTORY, '').matchAll(RELATIVE_PATH), ([path]) =>
    MANIFEST.test(nameOf(path)) ? parentOf(path) : path,
  )
}

/** A path that leads out of a tree. It is absolute, or relative to the tree's top. */
export interface Reference {
  kind: 'link' | 'dependency'
  path: BytePath
}

const found = new WeakMap<Tree, Reference[]>()

/**
 * Returns the symlink targets and declared dependencies that lie outside `tree`. Trees are immutable and share their
 * unchanged parts, so each is searched only once.
 */
export function referencesOutOf(blobs: Blobs, tree: Tree): Reference[] {
  const known = found.get(tree) ?? search(blobs, tree)
  found.set(tree, known)
  return known
}

function search(blobs: Blobs, tree: Tree): Reference[] {
  const references: Reference[] = []
  for (const [name, entry] of tree.entries) {
    if (entry.type === 'link') references.push({ kind: 'link', path: entry.target })
    else if (entry.type === 'dir' && name !== '.git') {
      const inner = name === 'node_modules' ? linkedPackages(entry.tree) : referencesOutOf(blobs, entry.tree)
      references.push(...inner.map((reference) => seenFromAbove(name, reference)))
    } else if (entry.type === 'file' && entry.size <= LARGEST_MANIFEST && MANIFEST.test(name)) {
      const text = unlessGone(() => blobs.read(entry).toString('latin1')) ?? ''
      references.push(...pathsDeclaredIn(text).map((path): Reference => ({ kind: 'dependency', path })))
    }
  }
  const leaving = references.filter(({ path }) => /^(\/|\.\.(\/|$))/.test(posix.normalize(path)))
  return [...new Map(leaving.map((reference) => [reference.kind + reference.path, reference])).values()]
}

/**
 * Returns the symlinks that `npm link` makes in `node_modules`. Deeper symlinks belong to the packages, and are
 * ignored.
 */
function linkedPackages(modules: Tree): Reference[] {
  return [...modules.entries].flatMap(([name, entry]): Reference[] => {
    if (entry.type === 'link') return [{ kind: 'link', path: entry.target }]
    const isScope = entry.type === 'dir' && name.startsWith('@')
    return isScope ? linkedPackages(entry.tree).map((reference) => seenFromAbove(name, reference)) : []
  })
}

function seenFromAbove(directory: BytePath, { kind, path }: Reference): Reference {
  return { kind, path: path.startsWith('/') ? path : posix.normalize(child(directory, path)) }
}
