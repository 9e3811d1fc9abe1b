// Random three-way merges, and what real Git makes of them.
import { execFileSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, posix } from 'node:path'

const DIRECTORIES = ['', '', 'src', 'src', 'src/util', 'lib', 'lib/util', 'docs', 'a']
const NAMES = ['a', 'b', 'c', 'd', 'e', 'index', 'index', 'main', 'util']
const COMMON_LINES = ['\n', '}\n', '{\n', '  return\n', 'end\n', '// --\n']

/** Gives whole numbers below a bound. The same seed gives the same numbers. */
export function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b1) || 1
  return (bound) => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return Math.floor(((state >>> 0) / 2 ** 32) * bound)
  }
}

/** Makes and edits texts. Some have no repeated line, and some have nothing else. */
export function textMaker(random) {
  const [repeated, kinds] = [[0, 30, 70, 95, 100][random(5)], 2 + random(COMMON_LINES.length - 1)]
  const line = () => (random(100) < repeated ? COMMON_LINES[random(kinds)] : `line ${random(1e6)}\n`)
  const lines = (count) => Array.from({ length: count }, line)
  const edit = (text, edits) => {
    const all = text.match(/.*\n|.+/g) ?? []
    for (let left = edits; left > 0; left--) {
      const from = random(all.length)
      const added = random(4) === 0 ? all.slice(from, from + 1 + random(6)) : lines(random(4))
      all.splice(random(all.length + 1), random(4), ...added)
    }
    return random(30) === 0 ? all.join('').trimEnd() : all.join('')
  }
  return { make: (count) => lines(count).join(''), edit }
}

/** Two sides that each edit one file. */
export function textCase(random) {
  const { make, edit } = textMaker(random)
  const text = make([8, 30, 100, 600][random(4)])
  return [text, edit(text, 1 + random(4)), edit(text, 1 + random(4))].map((file) => ({ file }))
}

/** Two sides that each add, edit, delete, copy and rename files, change modes, and rename and delete directories. */
export function treeCase(random) {
  const { make, edit } = textMaker(random)
  const pick = (items) => items[random(items.length)]
  const isFree = (files, path) =>
    !Object.keys(files).some((other) => `${other}/`.startsWith(`${path}/`) || path.startsWith(`${other}/`))
  const put = (files, file, path = posix.join(pick(DIRECTORIES), pick(NAMES))) => {
    if (isFree(files, path)) files[path] = file
  }
  const fresh = () =>
    random(15) === 0 ? { target: `t${random(3)}` } : { text: make(random(12) ? 10 + random(30) : 0) }
  const edited = (file, edits) =>
    file.target ? { target: `t${random(5)}` } : { ...file, text: edit(file.text, edits) }
  const take = (files, path) => {
    const file = files[path]
    delete files[path]
    return file
  }
  const inside = (files, path) => Object.keys(files).filter((other) => other.startsWith(`${posix.dirname(path)}/`))
  const change = (files, path) => Object.assign(files, { [path]: edited(files[path], 1) })
  const operations = [
    change,
    change,
    change,
    (files) => put(files, fresh()),
    (files, path) => put(files, files[path]),
    (files, path) => take(files, path),
    (files, path) => put(files, take(files, path)),
    (files, path) => put(files, edited(take(files, path), 1 + random(8))),
    (files, path) => put(files, edited(take(files, path), 1), posix.join(pick(DIRECTORIES), posix.basename(path))),
    (files, path) => Object.assign(files, { [path]: { ...files[path], mode: 0o755 } }),
    (files, path) => inside(files, path).map((other) => take(files, other)),
    (files, path) => {
      const [from, to] = [posix.dirname(path), pick([...DIRECTORIES, 'new', 'new/deep'])]
      const moved = inside(files, path).map((other) => [
        posix.join(to, posix.relative(from, other)),
        take(files, other),
      ])
      for (const [other, file] of moved) put(files, random(4) ? file : edited(file, 1), other)
    },
  ]
  const changed = (start, count) => {
    const files = { ...start }
    for (let left = count; left > 0 && Object.keys(files).length > 0; left--) {
      pick(operations)(files, pick(Object.keys(files)))
    }
    return files
  }
  const base = {}
  for (let left = 3 + random(9); left > 0; left--)
    put(base, random(8) ? fresh() : (pick(Object.values(base)) ?? fresh()))
  // Sometimes both sides begin with the same changes.
  const shared = changed(base, random(5) === 0 ? 1 : 0)
  return [base, changed(shared, 1 + random(3)), changed(shared, 1 + random(3))]
}

/** Calls `use` with a function that runs Git in a throwaway repository. */
export function withGit(use) {
  const cwd = mkdtempSync(join(tmpdir(), 'pawl-git-'))
  const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: '1' }
  const git = (args, input) =>
    execFileSync('git', args, { cwd, env, input, stdio: 'pipe', encoding: 'latin1', maxBuffer: 2 ** 30 })
  try {
    git(['init', '-q', '--bare'])
    return use(git)
  } finally {
    rmSync(cwd, { recursive: true })
  }
}

/** The input with which `git fast-import` makes a commit of `files`, and gives it the mark `:number`. */
export function commitOf(number, files, parent) {
  const rows = Object.entries(files).flatMap(([path, file]) => {
    const { text = file, target, mode } = file
    const [gitMode, data] = target ? ['120000', target] : [mode === 0o755 ? '100755' : '100644', text]
    return path.endsWith('/') ? [] : `M ${gitMode} inline ${path}\ndata ${data.length}\n${data}\n`
  })
  const from = parent ? `from :${parent}\n` : ''
  const header = `reset refs/heads/all\ncommit refs/heads/all\nmark :${number}\ncommitter t <t@t> ${number} +0000\ndata 0\n`
  return `${header}${from}deleteall\n${rows.join('')}\nget-mark :${number}\n`
}

/** Each case is `[base, ours, theirs, result]`. Says whether Git merges it cleanly, and whether Git's files are `result`. */
export function askGit(cases) {
  return withGit((git) => {
    const commits = cases.flatMap((sets, at) =>
      sets.map((files, part) => commitOf(4 * at + part + 1, files, part && 4 * at + 1)),
    )
    const ids = git(['fast-import', '--quiet', '--force'], commits.join('')).split('\n')
    const query = cases.map((_, at) => `${ids[4 * at + 3]}^{tree}\n`).join('')
    const results = git(['cat-file', '--batch-check=%(objectname)'], query).split('\n')
    const pairs = cases.map((_, at) => `${ids[4 * at + 1]} ${ids[4 * at + 2]}\n`)
    return mergeAll(git, pairs).map(
      (merge, at) => merge && { isClean: merge.isClean, isEqual: merge.tree === results[at] },
    )
  })
}

/** Git 2.39 fails an assertion on a few merges of a symlink with a file. Those have no result. */
function mergeAll(git, pairs) {
  try {
    const output = git(['merge-tree', '--stdin', '--no-messages', '--name-only'], pairs.join(''))
    const merges = [...output.matchAll(/([01])\0([0-9a-f]{40})\0/g)]
    if (merges.length !== pairs.length) throw new Error(`Git made ${merges.length} merges of ${pairs.length}`)
    return merges.map(([, status, tree]) => ({ isClean: status === '1', tree }))
  } catch (error) {
    if (error.signal !== 'SIGABRT') throw error
    const half = pairs.length >> 1
    return half === 0 ? [undefined] : [pairs.slice(0, half), pairs.slice(half)].flatMap((some) => mergeAll(git, some))
  }
}
