// A project and a PAWL_HOME, and what must hold there whatever was killed.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'

export const PATIENCE_MS = 120_000

/** Every name, mode and content below a directory, as one line. */
export const printOf = (directory) =>
  `find ${directory} -name .git -prune -o -printf '%m %y %p %l\\n' -type f -exec cksum {} + | LC_ALL=C sort | cksum`
export const PRINT = `${printOf('.')}; cat .git/refs/heads/main`

export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await setTimeout(20)) {
    try {
      return await check()
    } catch (error) {
      if (Date.now() > deadline) throw error
    }
  }
}

/** Gives a function that draws numbers below a bound. They depend only on `seed` and on how many were drawn. */
export function seeded(seed) {
  let draws = 0
  return (below) => createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() % below
}

/** A subclass gives `project`, the client `pawl`, and `host`, which runs a script in the project as its user. */
export class Site {
  /** The checkpoints that verbs have acknowledged, each with the files that it must have. */
  acknowledged = []

  writeProject(policy = '') {
    this.host(`git config --global user.name Test; git config --global user.email test@example.invalid; git config --global gc.auto 0
      printf '${policy}' > pawl.yaml; mkdir main side host
      for n in $(seq 60); do seq $n 400 | tee main/$n side/$n > host/$n; done; git init -qb main; git add -A; git commit -qm first`)
  }

  async createWorkspaces() {
    this.main = await this.pawl.workspaces.create({ project: this.project, name: 'main' })
    ;[this.side] = await this.main.fork({ name: 'side', filesOnly: true })
  }

  async inside(workspace, script) {
    const step = await workspace.exec(['sh', '-ec', script], { env: this.commandVariables })
    assert.equal(step.exitCode, 0, step.stderr)
    return step
  }

  async print(workspace = this.main) {
    return (await this.inside(workspace, PRINT)).stdout
  }

  /** Waits until the daemon is back and no step is open. */
  async recover() {
    await eventually(async () => {
      for (const workspace of [this.main, this.side]) {
        await workspace.status()
        assert.deepEqual(
          (await workspace.log()).filter(({ endedAt }) => !endedAt),
          [],
        )
      }
    })
  }

  async checkWhole() {
    assert.deepEqual((await this.pawl.fsck()).problems, [])
    const temporary = `find .. -name '.pawl*' -o -name '*.part' -o -name '*.lock'; ls -A "$PAWL_HOME/tmp"`
    await eventually(() => assert.equal(this.host(temporary), ''))
  }

  /** Checks the site after the verb of `plan` has ended or was cut off. `users` is the user's files before it. */
  async checkAfter(plan, users, result) {
    await this.recover()
    await this.checkWhole()
    if (!plan.movesHost) assert.equal(this.host(PRINT), users, "the user's files changed")
    await plan.check?.(result)
    if (result.status !== 0 || !plan.acknowledged) return
    const checkpoint = plan.acknowledged(result)
    this.acknowledged.push(checkpoint)
    await this.inside(this.main, 'rm -r main')
    await this.main.restore(checkpoint.at)
    assert.equal(await this.print(), checkpoint.print, 'an acknowledged checkpoint does not restore')
  }

  /** In a fork, which is exact also where the host has changed since. */
  async checkCheckpoint({ at, print }) {
    const [fork] = await this.main.fork({ at })
    assert.equal(await this.print(fork), print, `checkpoint ${at} is not as it was acknowledged`)
    await fork.remove({ force: true, forget: true, collect: false })
  }
}
