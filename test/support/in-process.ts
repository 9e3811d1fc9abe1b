// pawl's own verbs in this process, over a real store and a real project directory. Commands run on the fake engine.

import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, relative } from 'node:path'
import { onTestFinished, vi } from 'vitest'
import { sqliteControlPlane } from '../../src/control/index.ts'
import { DETACHED, startRun } from '../../src/exec/run.ts'
import { apply } from '../../src/history/apply/apply.ts'
import { createWorkspace, fork } from '../../src/history/create.ts'
import { merge } from '../../src/history/merge.ts'
import { discard, restore } from '../../src/history/restore.ts'
import { sync } from '../../src/history/sync.ts'
import { undo } from '../../src/history/undo.ts'
import { collect } from '../../src/maintenance/gc/collect.ts'
import { removeWorkspace } from '../../src/maintenance/removal/remove.ts'
import { undoRemoval } from '../../src/maintenance/removal/undo.ts'
import { captureChanges } from '../../src/runtime/lifecycle.ts'
import { stop } from '../../src/runtime/stop.ts'
import { reviewSummaryOf } from '../../src/sessions/review-summary.ts'
import { Store } from '../../src/store/store.ts'
import { walk } from '../../src/tree/diff.ts'
import { Registry } from '../../src/workspace/registry.ts'
import { FakeEngine } from './fake-engine.ts'

// pawl finds its package from where its bundle lies, which is wrong for code that runs from `src/`.
vi.mock('../../src/model/programs.ts', async (original) => ({
  ...(await original()),
  packagePath: (path) => new URL(`../../${path}`, import.meta.url).pathname,
}))

export const USER = { actor: 'test', trigger: 'cli', role: 'admin' }
const isOwn = (path) => !path.startsWith('.git/')

/** Starts pawl on a project with these files, in a throwaway home directory that lasts as long as the test. */
export function inProcess(files = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-in-process-')))
  mkdirSync(join(root, 'home'))
  vi.stubEnv('HOME', join(root, 'home'))
  const pawl = new InProcess(root, files)
  onTestFinished(() => {
    pawl.close()
    vi.unstubAllEnvs()
    rmSync(root, { recursive: true, force: true })
  })
  return pawl
}

export class InProcess {
  engine = new FakeEngine()

  constructor(root, files) {
    this.project = join(root, 'app')
    this.home = join(root, 'data')
    for (const path of [this.project, join(this.home, 'run')]) mkdirSync(path, { recursive: true })
    this.writeHost(files)
    this.open()
  }

  /** Drops all that is in memory, and starts on the same store as the daemon does. */
  restart() {
    this.close()
    this.open()
    return this.registry.registrations.reconcile()
  }

  readHost() {
    return readDirectory(this.project)
  }

  /** Leaves the host with exactly these files. */
  writeHost(files) {
    for (const path of changedPaths(this.readHost(), files)) {
      mkdirSync(dirname(join(this.project, path)), { recursive: true })
      if (path in files) writeFileSync(join(this.project, path), files[path])
      else rmSync(join(this.project, path))
    }
  }

  /** The files of the workspace's `base` or `head`, as they are stored. */
  async read(workspace, side = 'head') {
    await workspace.lockAndCapture()
    const entries = [...walk(workspace.state[side].subtree('project'))].filter(
      ([path, { type }]) => type === 'file' && isOwn(path),
    )
    return Object.fromEntries(entries.map(([path, entry]) => [path, this.store.read(entry).toString()]))
  }

  /** The files that a process in the workspace sees now. */
  workingFiles(workspace) {
    return readDirectory(this.engine.filesOf(workspace))
  }

  /** Runs a function of a `Shell` as a command, or one that writes these files. Returns the step's number. */
  async run(workspace, program) {
    const command = this.engine.install(typeof program === 'function' ? program : (shell) => shell.write(program))
    const { step, result } = await startRun(workspace, USER, { ...DETACHED, command, env: {} })
    await result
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

  apply(workspace, options = {}) {
    return workspace.withLock('none', () => apply(workspace, USER, options))
  }

  undo(workspace, step) {
    return workspace.withLock('none', () => undo(workspace, USER, step?.toString()))
  }

  restore(workspace, step, paths) {
    return workspace.withLock('none', () => restore(workspace, USER, String(step), { paths }))
  }

  discard(workspace) {
    return workspace.withLock('none', () => discard(workspace, USER, []))
  }

  stop(workspace) {
    return workspace.withLock('none', () => stop(workspace))
  }

  remove(workspace, keep = 'files') {
    return workspace.withLock('none', () => removeWorkspace(this.registry, workspace, { force: true, keep }))
  }

  async undoRemoval(id) {
    return (await undoRemoval(this.registry, id, () => false)).workspace
  }

  gc(options) {
    return collect(this.registry, options)
  }

  close() {
    for (const project of this.registry.projects.all()) project.close()
    this.store.close()
  }

  private open() {
    this.store = new Store(this.home)
    this.registry = new Registry(
      this.store,
      () => ({}),
      (workspace, caller, start) => reviewSummaryOf(this.registry, workspace, { caller, start, previews: [] }),
      captureChanges,
      { native: this.engine },
      sqliteControlPlane(this.store.catalog),
    )
  }
}

export function changedPaths(before, after) {
  return Object.keys({ ...before, ...after }).filter((path) => before[path] !== after[path])
}

function readDirectory(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  const paths = files.map((entry) => relative(directory, join(entry.parentPath, entry.name))).filter(isOwn)
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(directory, path), 'utf8')]))
}
