// Plays a random history of commits, branches and rebases on the host and in a workspace, and the same in two plain clones.
//
// The clones are kept in step as a careful person would: by fetching, rebasing onto what was fetched, and pushing.
import { spawnSync } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { InProcess } from '../in-process.ts'

const SETUP = `git init -qb main; seq 40 > a; seq 41 80 > b; echo > user-draft; echo > agent-draft; git add .; git commit -qm first`
/** Prints each branch's commits and their trees. Ids differ between the two worlds, since a rebase takes the present time. */
const BRANCHES = `for b in $(git for-each-ref --format='%(refname:short)' refs/heads); do echo "$b: $(git log --format='%s %T' $b --)"; done`

export class Clones {
  private readonly actions = []
  /** The last line that each side wrote to its own draft, which it never commits. */
  private readonly drafts = { user: '', agent: '' }

  constructor(root, random, tally) {
    Object.assign(this, { random, tally, user: join(root, 'user'), agent: join(root, 'agent') })
    for (const name of ['user', 'home']) mkdirSync(join(root, name), { recursive: true })
    const who = { NAME: 'Test', EMAIL: 'test@example.invalid' }
    const identity = ['AUTHOR', 'COMMITTER'].flatMap((role) =>
      Object.entries(who).map(([key, value]) => [`GIT_${role}_${key}`, value]),
    )
    this.env = { PATH: process.env.PATH, HOME: join(root, 'home'), ...Object.fromEntries(identity) }
    this.pawl = new InProcess(root, {})
    for (const directory of [this.pawl.project, this.user]) this.sh(directory, SETUP)
    this.sh(root, 'git clone -q -o user user agent')
  }

  async play(length) {
    this.follows = this.random(2) === 0
    this.workspace = await this.pawl.create(this.follows ? 'default' : 'aside')
    try {
      for (let at = 1; at <= length; at++) {
        await this.act(at)
        this.compare()
      }
    } catch (error) {
      error.message += `\n${this.follows ? 'following' : 'not following'}:\n${this.actions.join('\n')}`
      throw error
    } finally {
      await this.pawl.stop(this.workspace)
      this.pawl.close()
    }
  }

  private act(at) {
    const choice = this.random(10)
    if (choice < 4) return this.inWorkspace(this.script('agent', at))
    if (choice < 7) return this.onHost(this.script('user', at))
    return choice < 8 ? this.sync() : this.apply()
  }

  private script(who, at) {
    const branch = ['main', 'one', 'two'][this.random(3)]
    const [file, line] = [this.random(2) ? 'a' : 'b', 1 + 3 * this.random(13)]
    const edit = `sed -i '${line}s/.*/${who} ${at}/' ${file}; git add ${file}`
    const commit = `${edit}; git commit -qm '${who} ${at}'`
    const scripts = [
      commit,
      commit,
      commit,
      `echo ${at} > ${who}${at}; git add ${who}${at}; git commit -qm '${who} ${at}'`,
      `git switch -q --no-guess ${branch} || git switch -qc ${branch}`,
      `git switch -q --no-guess ${branch} || git switch -qc ${branch}; ${commit}`,
      `[ "$(git branch --show-current)" = main ] || git rebase -q --autostash main || git rebase --abort`,
      `[ "$(git log -1 --format=%s | cut -d' ' -f1)" != ${who} ] || { ${edit}; git commit -q --amend --no-edit; }`,
    ]
    const script = scripts[this.random(scripts.length + 1)]
    if (script) return script
    this.drafts[who] = String(at)
    return `: draft; echo ${at} > ${who}-draft`
  }

  private onHost(script) {
    this.actions.push(`host: ${script}`)
    this.sh(this.pawl.project, script)
    if (!script.startsWith(': draft')) this.sh(this.user, script)
  }

  private async inWorkspace(script) {
    this.actions.push(`agent: ${script}`)
    await this.pawl.run(this.workspace, (shell) =>
      shell.runIn((directory) => {
        if (this.follows && !this.needsRebase()) this.pull()
        this.checkOutAs(directory, this.agent)
        this.sh(directory, script)
      }),
    )
    if (!script.startsWith(': draft')) this.sh(this.agent, script)
  }

  private async sync() {
    this.actions.push('sync')
    const refusal = await this.pawl.sync(this.workspace).then(() => undefined, conflictOnly)
    this.count('sync', refusal)
    expect(this.pull(), refusal?.message).toBe(!refusal)
  }

  private async apply() {
    this.actions.push('apply')
    const [before, own] = [this.user, this.agent].map((clone) => this.branchIn(clone))
    const hasCommitted = this.moved('user').includes(before)
    const applied = await this.pawl.apply(this.workspace).catch((error) => error)
    // Uncommitted work alone is refused while the two are on different branches.
    if (applied.code === 'refused' && before !== own) return expect(this.moved('agent'), applied.message).toEqual([])
    const refusal = applied instanceof Error ? conflictOnly(applied) : undefined
    this.count('apply', refusal)
    const waiting = applied.heldBack?.map(({ path }) => path.replace('.git/refs/heads/', '')) ?? []
    const isApart = before !== own && this.branchIn(this.pawl.project) === before
    expect(this.push(isApart ? [before] : []), refusal?.message).toBe(!refusal)
    expect(waiting.filter((branch) => !isApart || branch !== before)).toEqual([])
    if (hasCommitted) expect(this.branchIn(this.pawl.project), 'the checkout of a user who has committed').toBe(before)
  }

  /** Brings the user's branches into the agent's clone. Returns false, and changes nothing, at a conflict. */
  private pull() {
    const tips = this.settle(this.moved('user'))
    for (const [branch, tip] of tips ?? []) {
      this.setBranch(this.agent, branch, tip)
      this.sh(this.agent, `git update-ref refs/remotes/user/${branch} refs/fetched/${branch}`)
    }
    return tips !== undefined
  }

  /** Brings the agent's branches into the user's clone. The agent's own are left for the next pull. */
  private push(except) {
    const tips = this.settle(this.moved('agent').filter((branch) => !except.includes(branch)))
    for (const [branch, tip] of tips ?? []) {
      this.sh(
        this.agent,
        `git push -qf user ${tip}:refs/pushed/last; git update-ref refs/remotes/user/${branch} refs/heads/${branch}`,
      )
      this.setBranch(this.user, branch, tip)
    }
    return tips !== undefined
  }

  /** The commit at which each branch ends once it has the work of both. Undefined if a rebase conflicts. */
  private settle(branches) {
    const tips = new Map()
    const own = this.branchIn(this.agent)
    for (const branch of branches) {
      const { known, user, agent } = this.tipsOf(branch)
      if (!user || !agent || agent === known || user === known) {
        tips.set(branch, !agent || agent === known ? user : agent)
        continue
      }
      const upstream = `$(git merge-base ${agent} ${user} ${known})`
      const rebase = `git rebase -q --onto ${user} ${upstream} ${agent} && git rev-parse HEAD || git rebase --abort`
      const tip = /^[0-9a-f]{40,64}$/m.exec(this.sh(this.agent, `${rebase}; git switch -q ${own}`))?.[0]
      if (!tip) return undefined
      tips.set(branch, tip)
    }
    return tips
  }

  private needsRebase() {
    return this.moved('user').some((branch) => {
      const { known, user, agent } = this.tipsOf(branch)
      return (
        agent &&
        agent !== known &&
        ![user, agent].includes(this.sh(this.agent, `git merge-base ${agent} ${user} ${known}`).trim())
      )
    })
  }

  /** The branches that one side has moved since the two last exchanged them. */
  private moved(side) {
    this.sh(this.agent, "git fetch -q --refmap= user '+refs/heads/*:refs/fetched/*'")
    return ['main', 'one', 'two'].filter((branch) => {
      const tips = this.tipsOf(branch)
      return tips[side] && tips[side] !== tips.known
    })
  }

  private tipsOf(branch) {
    const script = ['remotes/user', 'fetched', 'heads'].map(
      (kind) => `git rev-parse -q --verify refs/${kind}/${branch} || echo`,
    )
    const [known, user, agent] = this.sh(this.agent, script.join('; ')).split('\n')
    return { known, user, agent }
  }

  private setBranch(clone, branch, tip) {
    this.sh(clone, this.branchIn(clone) === branch ? `git reset -q --hard ${tip}` : `git branch -qf ${branch} ${tip}`)
  }

  private compare() {
    const inside = this.workspace.workingCopy && this.pawl.engine.filesOf(this.workspace)
    for (const [who, real, clone] of [
      ['user', this.pawl.project, this.user],
      ['agent', inside, this.agent],
    ]) {
      if (!real) continue
      expect(this.sh(real, BRANCHES), `the ${who}'s branches`).toBe(this.sh(clone, BRANCHES))
      this.checkOutAs(real, clone)
      const status = `git --no-optional-locks status -s -- . ':!*-draft'; git fsck --no-dangling 2>&1; cat ${who}-draft`
      expect(this.sh(real, status), `the ${who}'s files`).toBe(`${this.drafts[who]}\n`)
    }
  }

  /** A side that has not moved takes the other's branch, which Git has no rule for, so the clone is told. */
  private checkOutAs(real, clone) {
    this.sh(clone, `git switch -q --no-guess ${this.branchIn(real)}`)
  }

  private branchIn(directory) {
    return this.sh(directory, 'git branch --show-current').trim()
  }

  private count(verb, refusal) {
    const name = `${verb} ${refusal ? 'conflicts in both' : 'clean and equal'}`
    this.tally[name] = (this.tally[name] ?? 0) + 1
  }

  private sh(cwd, script) {
    const { status, stdout, stderr } = spawnSync('sh', ['-ec', script], { cwd, env: this.env, encoding: 'utf8' })
    expect(status, `${script}\n${stderr}`).toBe(0)
    return stdout
  }
}

function conflictOnly(error) {
  if (error.code !== 'conflict') throw error
  return error
}
