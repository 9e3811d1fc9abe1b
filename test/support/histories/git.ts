// Real Git as an oracle. Commits are plain objects here, written to a bare repository when Git is asked about them.
import { spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { deflateSync, inflateSync } from 'node:zlib'

/** A commit is `{ files, parents }`, where `files` maps each path to its text. */
export class Git {
  ids = new Map()
  commits = new Map()
  /** Git's answers by the ids of two commits, since starting it takes most of a trial's time. */
  bases = {}
  made = 0

  constructor(directory) {
    this.directory = directory
    for (const name of ['objects', 'refs']) mkdirSync(join(directory, name), { recursive: true })
    writeFileSync(join(directory, 'HEAD'), 'ref: refs/heads/main\n')
  }

  commit(files, parents) {
    return { files, parents, number: ++this.made }
  }

  /** As `git commit` does, this makes no commit that would only repeat its one parent. It gives that parent instead. */
  commitUnlessEmpty(files, parents) {
    return parents.length === 1 && isDeepStrictEqual(files, parents[0].files) ? parents[0] : this.commit(files, parents)
  }

  /** The files that `git merge` gives, or undefined if it conflicts. */
  merge(ours, theirs) {
    const { status, stdout } = this.run('merge-tree', '--write-tree', this.idOf(ours), this.idOf(theirs))
    return status === 0 ? this.readTree(stdout.trim()) : undefined
  }

  /** As `git revert` does: takes the change from `before` to `after` out of `files`. */
  revert(files, before, after) {
    const base = this.commit(after, [])
    return this.merge(this.commit(files, [base]), this.commit(before, [base]))
  }

  mergeBases(ours, theirs) {
    const pair = [this.idOf(ours), this.idOf(theirs)]
    this.bases[pair] ??= this.run('merge-base', '--all', ...pair).stdout
    return this.bases[pair].split('\n').flatMap((id) => this.commits.get(id) ?? [])
  }

  /** The files of some merge bases, or undefined if they conflict with each other. */
  filesOf([first, ...others]) {
    let merged = first
    for (const other of others) merged = this.commit(merged.files && this.merge(merged, other), [merged, other])
    return merged.files
  }

  /** Takes `merged` out of each merge on the first-parent line of `tip`, as `git replace --graft` would. */
  unmerge(tip, merged) {
    for (let commit = tip; commit; [commit] = commit.parents)
      commit.parents = commit.parents.filter((parent, at) => at === 0 || parent !== merged)
    this.ids.clear()
  }

  run(...args) {
    const env = { PATH: process.env.PATH, GIT_DIR: this.directory, GIT_CONFIG_NOSYSTEM: '1' }
    const result = spawnSync('git', args, { env, encoding: 'utf8' })
    if (result.status !== 0 && result.status !== 1) throw new Error(`git ${args.join(' ')}: ${result.stderr}`)
    return result
  }

  idOf(commit) {
    if (!this.ids.has(commit)) {
      const person = `T <t@example.invalid> ${1_700_000_000 + commit.number} +0000`
      const parents = commit.parents.map((parent) => `parent ${this.idOf(parent)}\n`).join('')
      const text = `tree ${this.writeTree(commit.files)}\n${parents}author ${person}\ncommitter ${person}\n\n.\n`
      const id = this.write('commit', Buffer.from(text))
      this.ids.set(commit, id)
      this.commits.set(id, commit)
    }
    return this.ids.get(commit)
  }

  writeTree(files) {
    const names = [...new Set(Object.keys(files).map((path) => path.replace(/\/.*/, '/')))].sort()
    const rows = names.flatMap((name) => {
      if (!name.endsWith('/')) return [`100644 ${name}\0`, this.write('blob', Buffer.from(files[name]))]
      const inner = Object.entries(files).flatMap(([path, text]) =>
        path.startsWith(name) ? [[path.slice(name.length), text]] : [],
      )
      return [`40000 ${name.slice(0, -1)}\0`, this.writeTree(Object.fromEntries(inner))]
    })
    return this.write('tree', Buffer.concat(rows.map((part, at) => Buffer.from(part, at % 2 ? 'hex' : 'utf8'))))
  }

  readTree(id, prefix = '') {
    const files = {}
    for (let rest = this.read(id); rest.length > 0; ) {
      const end = rest.indexOf(0)
      const [mode, name] = rest.toString('utf8', 0, end).split(' ')
      const inner = rest.toString('hex', end + 1, end + 21)
      if (mode === '40000') Object.assign(files, this.readTree(inner, `${prefix}${name}/`))
      else files[prefix + name] = this.read(inner).toString()
      rest = rest.subarray(end + 21)
    }
    return files
  }

  write(type, body) {
    const bytes = Buffer.concat([Buffer.from(`${type} ${body.length}\0`), body])
    const id = createHash('sha1').update(bytes).digest('hex')
    if (!existsSync(this.fileOf(id))) {
      mkdirSync(join(this.fileOf(id), '..'), { recursive: true })
      writeFileSync(this.fileOf(id), deflateSync(bytes, { level: 0 }))
    }
    return id
  }

  read(id) {
    const bytes = inflateSync(readFileSync(this.fileOf(id)))
    return bytes.subarray(bytes.indexOf(0) + 1)
  }

  fileOf(id) {
    return join(this.directory, 'objects', id.slice(0, 2), id.slice(2))
  }
}

export function ancestorsOf(...commits) {
  const all = new Set(commits)
  for (const commit of all) for (const parent of commit.parents) all.add(parent)
  return all
}

/**
 * The parents of `tip` once the change of ancestry from `before` to `after` is reversed, as by a rebase that drops a
 * merge: what came with it goes, and so does every commit on top of that.
 */
export function rebased(tip, before, after) {
  const [now, old, fresh] = [tip, before, after].map((commit) => ancestorsOf(commit))
  const kept = new Set()
  for (const commit of [...new Set([...now, ...old])].sort((a, b) => a.number - b.number)) {
    const stays = old.has(commit) === fresh.has(commit) ? now.has(commit) : old.has(commit)
    if (stays && commit.parents.every((parent) => kept.has(parent))) kept.add(commit)
  }
  const inner = new Set([...kept].flatMap(({ parents }) => parents))
  return [...kept].filter((commit) => !inner.has(commit))
}
