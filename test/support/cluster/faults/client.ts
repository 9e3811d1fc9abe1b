// One client of a fault run. It works in one workspace, notes what was acknowledged, and checks that afterwards.
import { randomInt } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect } from 'vitest'
import { tolerate, VANISHED } from '../../../../src/model/errors.ts'

/** Adds a file that is named by its hash, and then a line for it to the journal, whose lines only ever grow. */
const WRITE = `head -c 900 /dev/urandom | base64 > /tmp/$1; sum=$(sha256sum < /tmp/$1 | cut -c -64)
  mkdir -p data; mv /tmp/$1 data/$sum; echo "$sum $1" >> journal`
/** Prints the journal, if each of its files is whole. */
const READ = `touch journal; [ ! -s journal ] || awk '{ print $1 "  data/" $1 }' journal | sha256sum -c --quiet; cat journal`
const ACTIONS = [
  'write',
  'write',
  'write',
  'write',
  'checkpoint',
  'checkpoint',
  'commit',
  'pause',
  'once',
  'once',
  'mark',
]
const AUTHOR = 'Ada <ada@example.invalid>'

const namesIn = (journal) => journal.match(/(?<= )\S+$/gm) ?? []
const commandLine = (pid) => tolerate([...VANISHED, 'EACCES'], () => readFileSync(`/proc/${pid}/cmdline`, 'utf8'))
const isRunning = (seconds) =>
  readdirSync('/proc').some((pid) => /^\d+$/.test(pid) && commandLine(pid) === `sleep\0${seconds}\0`)

export class Client {
  /** What was acknowledged, in order, each with its `kind`, its `name`, and when it was sent and answered. */
  done = []
  /** The keys of side effects that were tried. */
  keys = []
  /** A command that runs until its machine stops it, and the latest epoch in which it can have started. */
  marker = undefined
  lastAnswerAt = 0

  /** `handles` are the workspace as each gateway gives it. */
  constructor(run, handles, draw) {
    Object.assign(this, { run, handles, draw, id: handles[0].id })
  }

  async work() {
    for (let count = 0; !this.run.isOver; count++) {
      const [kind, name, sentAt] = [ACTIONS[this.draw(ACTIONS.length)], `n${this.id}-${count}`, Date.now()]
      try {
        const result = await this[kind](this.handles[this.draw(this.handles.length)], name)
        this.lastAnswerAt = Date.now()
        this.done.push({ kind, name, sentAt, answeredAt: this.lastAnswerAt, result })
      } catch (error) {
        this.run.noteError(kind, error)
      }
      await this.checkOneWriter()
      await sleep(this.draw(300))
    }
  }

  async write(workspace, name) {
    const { exitCode, cutOff, stderr } = await workspace.exec(['sh', '-ec', WRITE, 'sh', name])
    if (exitCode !== 0)
      throw Object.assign(new Error(stderr), { code: cutOff || exitCode > 128 ? 'cut off' : 'failed' })
  }

  checkpoint(workspace, name) {
    return workspace.checkpoint(name)
  }

  commit(workspace, branch) {
    return workspace.commit({ branch, author: AUTHOR, push: true })
  }

  pause(workspace) {
    return workspace.pause()
  }

  /** Half of the calls repeat one of the latest keys, whatever became of it. */
  async once(workspace, name) {
    const key = (this.draw(2) && this.keys.at(-1 - this.draw(3))) || name
    if (key === name) this.keys.push(key)
    const { exitCode } = await workspace.once(key, ['curl', '-sf', '-d', 'x', `${this.run.effectsUrl}/${key}`])
    return { key, exitCode }
  }

  async mark(workspace) {
    if (this.marker && isRunning(this.marker.seconds)) return
    const seconds = `3000.${randomInt(1e12)}`
    await workspace.exec(['sleep', seconds], { background: true })
    this.marker = { seconds, epoch: (await this.run.homeOf(this.id))?.epoch }
  }

  /** Once another worker has the home, no command of an earlier one may still run. */
  async checkOneWriter() {
    const epoch = this.marker?.epoch && (await this.run.homeOf(this.id))?.epoch
    if (!(epoch > this.marker?.epoch)) return
    this.run.count('handovers with a command running')
    if (isRunning(this.marker.seconds))
      this.run.problems.push(`a command of epoch ${this.marker.epoch} still ran in epoch ${epoch}`)
    this.marker = undefined
  }

  async journal() {
    const { exitCode, stdout, stderr } = await this.handles[0].exec(['sh', '-ec', READ])
    expect([exitCode, stderr]).toEqual([0, ''])
    return namesIn(stdout)
  }

  acknowledged(...kinds) {
    return this.done.filter(({ kind }) => kinds.includes(kind))
  }

  async verify() {
    const [workspace] = this.handles
    const final = await this.journal()
    expect(new Set(final).size).toBe(final.length)
    const report = await workspace.report()
    expect([report.altered, report.problems]).toEqual([undefined, []])
    this.verifyLosses(final, await workspace.log())

    /** What was kept at some moment is how the final journal begins, and has each of its writes until then. */
    const expectWhole = (journal, { name, sentAt }) => {
      expect(journal, name).toEqual(final.slice(0, journal.length))
      const later = new Set(final.slice(journal.length))
      const missing = this.acknowledged('write').filter((each) => each.answeredAt < sentAt && later.has(each.name))
      expect(missing, name).toEqual([])
    }
    for (const each of this.acknowledged('commit').filter(({ result }) => result.commit))
      expectWhole(namesIn(await this.run.journalAt(each.result.commit)), each)
    for (const each of this.acknowledged('checkpoint')) {
      await workspace.restore(each.name)
      expectWhole(await this.journal(), each)
    }
    for (const { result } of this.acknowledged('once'))
      if (result.exitCode === 0) expect(this.run.effects.get(result.key), result.key).toBe(1)
  }

  /** A write may be missing only if the log has a loss after it, and before the next verb that waited for a push. */
  verifyLosses(final, steps) {
    const losses = steps.filter(({ kind }) => kind === 'loss').map(({ startedAt }) => Date.parse(startedAt))
    const waited = this.acknowledged('checkpoint', 'commit', 'pause')
    const lost = this.acknowledged('write').filter(({ name }) => !final.includes(name))
    for (const { name, sentAt } of lost) {
      const safeAt = waited.find((each) => each.sentAt > sentAt)?.answeredAt ?? Number.POSITIVE_INFINITY
      const isExplained = losses.some((at) => at >= sentAt && at <= safeAt)
      expect(isExplained, `${name} is gone, and the log has no loss that explains it`).toBe(true)
    }
    this.run.count('losses in the logs', losses.length)
    this.run.count('writes lost', lost.length)
  }
}
