// The paths that settings, manifests and a project's symlinks lead to.
import { posix } from 'node:path'
import { type BytePath, child, nameOf, parentOf } from '../../../model/paths.ts'
import { KiB } from '../../../model/units.ts'
import { MANIFEST } from '../../../policy/defaults.ts'
import { type Blobs, unlessGone } from '../../../tree/content.ts'
import type { Tree } from '../../../tree/tree.ts'

const SOURCED = /(?:^|[;&|{ \t])(?:source|\\?\.)[ \t]+["']?((?:~|\$HOME|\$\{HOME\})?"?\/[^"'\s;&|]+)/gm
const PATH_SETTING =
  /^[ \t]*(?:path|(?:excludes|attributes|allowedsigners|ca)file|template(?:dir)?|hookspath|sslcainfo|cert|cache|prefix|store-dir)[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])/gim
const RELATIVE_PATH =
  /(?<![\w./-])(?:\.\.\/)+[\w@+./-]+|(?<=\b(?:file|link):(?:\/\/)?|\bpath ?[=:] ?["']|=> )\/[\w@+./-]+/g
const LARGEST_MANIFEST = 256 * KiB

/** Those that a shell's settings source, and that those of Git and package managers point to. */
export function filesNamedIn(text: BytePath, file: BytePath, home: BytePath): BytePath[] {
  const isShell = !/config$|\.(conf|ini|inc)$|npmrc|^rc$|gitconfig/.test(nameOf(file))
  return Array.from(text.matchAll(isShell ? SOURCED : PATH_SETTING), ([, path = '']) =>
    posix.resolve(
      parentOf(file),
      path.replace(/^(~|\$HOME|\$\{HOME\})"?(?=\/)/, () => home),
    ),
  )
}

/** The paths in a manifest that may be dependencies. A path to another manifest stands for its directory. */
export function pathsDeclaredIn(manifest: BytePath): BytePath[] {
  return Array.from(manifest.matchAll(RELATIVE_PATH), ([path]) => (MANIFEST.test(nameOf(path)) ? parentOf(path) : path))
}

/** A path that leads out of a tree. It is absolute, or relative to the tree's top. */
export interface Reference {
  kind: 'link' | 'dependency'
  path: BytePath
}

const found = new WeakMap<Tree, Reference[]>()

/** Trees never change and share their unchanged parts, so each is searched once. */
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

/** The links that `npm link` makes. Deeper ones belong to the packages. */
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
