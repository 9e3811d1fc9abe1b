// Random work on both sides agrees with a model made of plain directories. PAWL_TEST_SEED and PAWL_TEST_RUNS vary it.
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual as same } from 'node:util'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { connect } from '../dist/index.js'
import { afterScript, DUMP, FollowsRename, merge, parseDump, readFiles, withParents } from './support/model.ts'
import { Playground } from './support/playground.ts'

const directory = fc.constantFrom('d', 'e', 'd/e')
const file = fc.tuple(fc.constantFrom('', 'd/', 'e/', 'd/e/'), fc.constantFrom('a', 'b')).map((parts) => parts.join(''))
const plain = (path, script) => `[ -L ${path} ] || { ${script}; }`
// MARK becomes a word that occurs nowhere else, by which an edit can be followed.
const script = fc.oneof(
  file.map((path) => `mkdir -p $(dirname ${path}); rm -f ${path}; seq 9 | sed s/^/MARK-/ > ${path}`),
  {
    weight: 4,
    arbitrary: fc
      .tuple(file, fc.integer({ min: 1, max: 9 }))
      .map(([path, line]) => plain(path, `sed -i ${line}s/.*/MARK-/ ${path}`)),
  },
  file.map((path) => plain(path, `echo MARK- >> ${path}`)),
  file.map((path) => plain(path, `chmod 755 ${path}`)),
  file.map((path) => `rm ${path}`),
  file.map((path) => `ln -sfn MARK- ${path}`),
  fc.tuple(file, file).map(([from, to]) => `mv ${from} ${to}`),
  directory.map((path) => `mkdir -p ${path}`),
  directory.map((path) => `rm -r ${path}`),
  fc.tuple(directory, directory).map(([from, to]) => `perl -e 'rename "${from}", "${to}"'`),
)
const action = fc.oneof(
  { weight: 5, arbitrary: fc.tuple(fc.constant('run'), script) },
  { weight: 3, arbitrary: fc.tuple(fc.constant('edit'), script) },
  { weight: 3, arbitrary: fc.tuple(fc.constantFrom('undo', 'undo', 'restore'), fc.nat(5)) },
  { weight: 4, arbitrary: fc.tuple(fc.constantFrom('sync', 'sync', 'apply', 'apply', 'apply', 'discard')) },
  fc.tuple(fc.constantFrom('stop', 'gc', 'look', 'look')),
)

class Trial {
  steps = []
  suspended = false
  marks = 0

  constructor(box, pawl, workspace, project, follows, tally) {
    Object.assign(this, { box, pawl, workspace, project, follows, tally, scratch: join(box.root, 'model') })
    const files = readFiles(project)
    this.now = { base: files, head: files, host: files }
    this.steps.push({ number: 0, before: this.now, after: this.now })
  }

  merge(...sides) {
    return merge(this.scratch, ...sides)
  }

  /** Moves the model, and notes the step if pawl made one. */
  move(step, changes, details = {}) {
    const before = this.now
    this.now = { ...before, ...changes }
    if (step) this.steps.push({ number: step.step, kind: step.kind, before, after: this.now, ...details })
    if (step) this.tally.add(step.kind)
  }

  async attempt(request, conflicts) {
    if (conflicts.length === 0) return request
    const error = await request.then(
      () => expect.unreachable(`no conflict in ${conflicts}`),
      (failure) => failure,
    )
    expect(error.code, error.message).toBe('conflict')
    expect(error.paths.toSorted()).toEqual(conflicts)
    this.tally.add('conflict')
  }

  async exec(text) {
    const { base, head, host } = this.now
    const followed = this.follows && !this.suspended && this.merge(base, head, host)
    const result = await this.workspace.exec(['sh', '-c', text])
    if (followed) {
      const { files, conflicts } = followed
      const kept = Object.fromEntries(conflicts.map((path) => [path, base[path]]))
      this.move(same(files, head) ? undefined : { step: result.step - 1, kind: 'sync' }, {
        head: files,
        base: withParents({ ...host, ...kept }),
      })
    }
    return result
  }

  async run(template) {
    const text = template.replace('MARK', `agent${++this.marks}`)
    const step = await this.exec(text)
    this.move(step, { head: afterScript(this.scratch, this.now.head, text) })
  }

  async look() {
    const step = await this.exec(DUMP)
    this.move(step, {})
    expect(parseDump(step.stdout)).toEqual(this.now.head)
  }

  edit(template) {
    this.box.exec('sh', ['-c', template.replace('MARK', `user${++this.marks}`)], { cwd: this.project })
    this.move(undefined, { host: readFiles(this.project) })
  }

  async sync() {
    const { base, head, host } = this.now
    const { files, conflicts } = this.merge(base, head, host)
    const moved = await this.attempt(this.workspace.sync(), conflicts)
    if (moved) this.move(moved.step, { head: files, base: host })
    if (moved) this.suspended = false
  }

  async apply() {
    const { base, head, host } = this.now
    const { files, conflicts } = this.merge(base, host, head)
    const moved = await this.attempt(this.workspace.apply(), conflicts)
    if (moved) this.move(moved.step, { host: files, base: head }, { onHost: true })
  }

  async discard() {
    this.move((await this.workspace.discard()).step, { head: this.now.base })
  }

  async undo(back) {
    const undone = new Set()
    for (const step of this.steps.toReversed()) if (step.target && !undone.has(step)) undone.add(step.target)
    const candidates = this.steps.filter((step) => !undone.has(step) && !same(step.before, step.after))
    const target = candidates.at(-1 - (back % candidates.length))
    if (!target) return
    const reverted = (side, winner) => this.merge(target.after[side], this.now[side], target.before[side], winner)
    const [head, host, base] = [reverted('head'), reverted('host'), reverted('base', 'theirs')]
    const moved = await this.attempt(this.workspace.undo(target.number), [...head.conflicts, ...host.conflicts])
    if (!moved) return
    const suspends = target.kind === 'sync' || (target.suspends === undefined ? undefined : !target.suspends)
    this.suspended = suspends ?? this.suspended
    this.move(
      moved.step,
      { head: head.files, host: host.files, base: base.files },
      { target, suspends, onHost: target.onHost },
    )
  }

  async restore(back) {
    const at = Math.max(0, this.steps.length - 1 - 2 * back)
    let { base, head } = this.steps[at].after
    for (const { before, after } of [
      ...this.steps.slice(at + 1).filter((step) => step.onHost),
      { before: this.now, after: this.now },
    ]) {
      head = this.merge(base, head, before.base, 'theirs').files
      base = after.base
    }
    this.move((await this.workspace.restore(this.steps[at].number)).step, { head })
  }

  stop() {
    return this.workspace.stop()
  }

  gc() {
    return this.pawl.gc()
  }

  async perform([name, argument]) {
    const marksIn = (files) => new Set(JSON.stringify(files).match(/user\d+-/g))
    const seen = new Set(
      this.steps.flatMap(({ after }) => [...marksIn(after.base)]).concat([...marksIn(this.now.base)]),
    )
    const unseen = [...marksIn(this.now.host)].filter((mark) => !seen.has(mark))
    try {
      await this[name](argument)
    } catch (error) {
      // Each action merges in the model before it asks pawl, so this one has done nothing.
      if (!(error instanceof FollowsRename)) throw error
    }
    const host = readFiles(this.project)
    // Whatever the model says, an edit that the workspace never had is still on the host.
    if (name !== 'edit') expect([...marksIn(host)]).toEqual(expect.arrayContaining(unseen))
    expect(host).toEqual(this.now.host)
    const { base, head } = this.now
    const pending = (await this.workspace.status()).changes.flatMap(({ path, from }) => (from ? [path, from] : path))
    const differing = Object.keys({ ...base, ...head }).filter((path) => base[path] !== head[path])
    const files = (paths) => paths.filter((path) => /[ab]$/.test(path)).sort()
    expect(files(pending)).toEqual(files(differing))
  }
}

test('random operations agree with a plain-directory model, and no host edit is lost', {
  timeout: 3_600_000,
}, async () => {
  const box = new Playground(':')
  box.ok('daemon', 'start')
  const pawl = await connect({ home: box.env.PAWL_HOME })
  const tally = new Set()
  let trials = 0
  const property = fc.asyncProperty(
    fc.boolean(),
    fc.array(action, { minLength: 40, maxLength: 60 }),
    async (follow, actions) => {
      const project = join(box.home, `trial-${trials++}`)
      mkdirSync(project)
      box.host('mkdir -p d/e e; for f in a b d/a d/b e/a d/e/a; do seq 9 | sed "s,^,$f-," > $f; done', { cwd: project })
      const workspace = await pawl.workspaces.create({ project, follow })
      const trial = new Trial(box, pawl, workspace, project, follow, tally)
      for (const each of [...actions, ['look']]) await trial.perform(each)
      expect((await pawl.fsck()).problems).toEqual([])
      await workspace.remove({ force: true })
    },
  )
  await fc.assert(property, {
    seed: Number(process.env.PAWL_TEST_SEED ?? 1),
    numRuns: Number(process.env.PAWL_TEST_RUNS ?? 10),
    endOnFailure: true,
  })
  expect([...tally].sort()).toEqual(['apply', 'conflict', 'discard', 'restore', 'run', 'sync', 'undo'])
})
