// pawl's own verbs in this process, over a real store and a real project directory. Only commands are left out: a step
// is given its files directly, so that no supervisor has to start.

import { execSync } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { sqliteControlPlane } from '../../../src/control/index.ts'
import { builtInEngines } from '../../../src/engines/index.ts'
import { apply } from '../../../src/history/apply/apply.ts'
import { createWorkspace, fork } from '../../../src/history/create.ts'
import { merge } from '../../../src/history/merge.ts'
import { discard } from '../../../src/history/restore.ts'
import { sync } from '../../../src/history/sync.ts'
import { undo } from '../../../src/history/undo.ts'
import { collect } from '../../../src/maintenance/gc/collect.ts'
import { captureChanges } from '../../../src/runtime/lifecycle.ts'
import { Store } from '../../../src/store/store.ts'
import { walk } from '../../../src/tree/diff.ts'
import { Draft } from '../../../src/tree/draft.ts'
import { newFile } from '../../../src/tree/git/directory.ts'
import { Registry } from '../../../src/workspace/registry.ts'
import { Transaction } from '../../../src/workspace/transaction.ts'

const USER = { actor: 'test', trigger: 'cli', role: 'admin' }
const isOwn = (path) => !path.startsWith('.git/')

export class InProcess {
  /** In a repository, a new workspace differs from the host by its index, so it starts with a node of its own. */
  constructor(root, files, isRepository = false) {
    this.project = join(root, 'app')
    for (const name of ['app', 'data/run']) mkdirSync(join(root, name), { recursive: true })
    this.writeHost(files)
    if (isRepository) execSync('git init -q --template=; mkdir .git/hooks; git add .', { cwd: this.project })
    this.store = new Store(join(root, 'data'))
    this.registry = new Registry(
      this.store,
      undefined,
      undefined,
      captureChanges,
      builtInEngines,
      sqliteControlPlane(this.store.catalog),
    )
  }

  readHost() {
    const files = readdirSync(this.project, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
    const paths = files.map((entry) => relative(this.project, join(entry.parentPath, entry.name))).filter(isOwn)
    return Object.fromEntries(paths.map((path) => [path, readFileSync(join(this.project, path), 'utf8')]))
  }

  writeHost(files) {
    const old = this.readHost()
    for (const path of changedPaths(old, files)) {
      mkdirSync(dirname(join(this.project, path)), { recursive: true })
      if (path in files) writeFileSync(join(this.project, path), files[path])
      else rmSync(join(this.project, path))
    }
  }

  /** The workspace's `base` or `head`. */
  async read(workspace, side) {
    await workspace.lockAndCapture()
    const entries = [...walk(workspace.state[side].subtree('project'))].filter(
      ([path, { type }]) => type === 'file' && isOwn(path),
    )
    return Object.fromEntries(entries.map(([path, entry]) => [path, this.store.read(entry).toString()]))
  }

  /** A step that leaves these files, and perhaps a hook, which every apply holds back. Gives its number. */
  async write(workspace, files, addsHook = false) {
    const draft = new Draft(workspace.state.head)
    if (addsHook) draft.set('project/.git/hooks/pre-commit', newFile(this.store, 'hook'))
    for (const path of changedPaths(await this.read(workspace, 'head'), files))
      draft.set(`project/${path}`, path in files ? newFile(this.store, files[path]) : undefined)
    const transaction = new Transaction(workspace)
    const step = transaction.start('run', USER)
    transaction.change(step, { head: draft.finish() })
    transaction.end(step)
    transaction.commit()
    return step
  }

  create(name) {
    return createWorkspace(this.registry, this.project, { name })
  }

  async fork(parent, name, at) {
    return (await parent.withLock('none', () => fork(this.registry, parent, USER, { names: [name], at })))[0]
  }

  merge(workspace, other, prefer) {
    return merge(this.registry, workspace, other, USER, { prefer })
  }

  sync(workspace, markers = false) {
    return workspace.withLock('none', () => sync(workspace, USER, markers))
  }

  apply(workspace, options) {
    return workspace.withLock('none', () => apply(workspace, USER, options))
  }

  undo(workspace, step) {
    return workspace.withLock('none', () => undo(workspace, USER, String(step)))
  }

  discard(workspace) {
    return workspace.withLock('none', () => discard(workspace, USER, []))
  }

  gc() {
    return collect(this.registry)
  }

  close() {
    for (const project of this.registry.projects.all()) project.close()
    this.store.close()
  }
}

export function changedPaths(before, after) {
  return Object.keys({ ...before, ...after }).filter((path) => before[path] !== after[path])
}
