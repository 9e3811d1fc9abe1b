// The verbs that are cut off. Each prepares its work, and gives its arguments and what must hold afterwards.
import assert from 'node:assert/strict'
import { existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { PRINT, printOf } from './site.js'

/**
 * It writes, deletes, renames and adds a large file, each time differently. Its loop starts no process, because that is
 * slow in an emulated guest.
 */
function work(directory, random) {
  const n = random(1e6)
  return `cd ${directory}; rm -rf new* ${1 + random(60)}; mkdir new${n}; for i in $(seq ${1 + random(30)}); do echo ${n} $i > new${n}/$i; echo ${n} $i >> $i; done
    seq ${n} ${n + random(60_000)} > large; chmod ${random(2) ? 755 : 644} large; mv 1 moved; cd ..`
}

/** It happened in full or not at all, and once more it succeeds. `look` gives what it changes. */
async function allOrNothing(look, again) {
  const before = await look()
  return async ({ status }) => {
    const found = await look()
    if (status === 0) assert.notEqual(found, before, 'it was acknowledged, and nothing changed')
    if (found === before) await again()
    return found === before ? look() : found
  }
}

const unchanged = (site, print) => async () => assert.equal(await site.print(), print, "the workspace's files changed")

async function applying(site, random) {
  await site.main.sync()
  const before = site.host(PRINT)
  const { stdout } = await site.inside(
    site.main,
    `${work('main', random)}; ${random(2) ? 'git add -A; git commit -qm work;' : ''} ${PRINT}`,
  )
  return { before, after: stdout }
}

function movingHost(site, args, [from, to], again) {
  return {
    args,
    movesHost: true,
    async check({ status }) {
      const found = site.host(PRINT)
      assert.ok(
        found === to || (found === from && status !== 0),
        "the user's files are neither all-before nor all-after",
      )
      if (found === from) await again()
      assert.equal(site.host(PRINT), to)
      site.host('git fsck --no-dangling --no-progress')
    },
  }
}

/** For a verb that brings all of a directory in from elsewhere. */
async function takingIn(site, args, directory, expected, again) {
  const look = async () => (await site.inside(site.main, printOf(directory))).stdout
  const settle = await allOrNothing(look, again)
  return { args, check: async (result) => assert.equal(await settle(result), expected) }
}

export const VERBS = {
  async run(site, random) {
    const { step, stdout: before } = await site.inside(site.main, PRINT)
    return {
      args: ['run', '-w', 'main', '--', 'sh', '-ec', `${work('main', random)}; ${PRINT}`],
      acknowledged: ({ stdout, stderr }) => ({ at: /^step (\d+)/m.exec(stderr)[1], print: stdout }),
      async check({ status }) {
        if (status === 0) return
        await site.main.restore(step)
        assert.equal(await site.print(), before, 'a step that was cut off cannot be taken back')
      },
    }
  },
  async checkpoint(site, random) {
    const { stdout: print } = await site.inside(site.main, `${work('main', random)}; ${PRINT}`)
    const at = `name-${random(1e9)}`
    return {
      args: ['checkpoint', '-w', 'main', at],
      acknowledged: () => ({ at, print }),
      check: unchanged(site, print),
    }
  },
  async undo(site, random) {
    if (random(3) === 0) {
      const { before, after } = await applying(site, random)
      const { step } = (await site.main.apply()).step
      return movingHost(site, ['undo', '-w', 'main', String(step)], [after, before], () => site.main.undo(step))
    }
    const expected = await site.print()
    const { step } = await site.inside(site.main, work('main', random))
    const settle = await allOrNothing(
      () => site.print(),
      () => site.main.undo(step),
    )
    return {
      args: ['undo', '-w', 'main', String(step)],
      check: async (result) => assert.equal(await settle(result), expected),
    }
  },
  sync(site, random) {
    const expected = site.host(`${work('host', random)}; ${printOf('host')}`)
    return takingIn(site, ['sync', '-w', 'main'], 'host', expected, () => site.main.sync())
  },
  async merge(site, random) {
    const { stdout } = await site.inside(site.side, `${work('side', random)}; ${printOf('side')}`)
    return takingIn(site, ['merge', '-w', 'main', 'side'], 'side', stdout, () => site.main.merge(site.side))
  },
  async apply(site, random) {
    const { before, after } = await applying(site, random)
    return movingHost(site, ['apply', '-w', 'main'], [before, after], () => site.main.apply())
  },
  async gc(site, random) {
    // Something to give back, in the middle of a pack.
    const [fork] = await site.main.fork({ filesOnly: true })
    await site.inside(fork, 'head -c 2000000 /dev/urandom > garbage')
    const { stdout: print } = await site.inside(site.main, `${work('main', random)}; ${PRINT}`)
    await fork.remove({ force: true, forget: true, collect: false })
    return { args: ['gc'], check: unchanged(site, print) }
  },
  export(site) {
    const file = join(site.root, 'home/work.pawl')
    rmSync(file, { force: true })
    const check = async ({ status }) => {
      if (status !== 0 && !existsSync(file)) return
      const { id } = await site.pawl.workspaces.import(file, { project: site.project, name: 'imported' })
      const imported = await site.pawl.workspaces.get(id)
      assert.equal(await site.print(imported), await site.print())
      await imported.remove({ force: true, forget: true, collect: false })
    }
    return { args: ['export', '-w', 'main', '--files', file], check }
  },
}
