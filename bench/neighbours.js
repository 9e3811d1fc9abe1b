// How long one project's `status` waits while the daemon works on another, very large one.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { compare, median, tableRow } from './compare.js'

const LARGE = { files: 200_000, megabytes: 400 }
const MOST = 5
const ROUNDS = 3
/** The pause between two `status` calls, so that they do not take a whole core. A wait can seem this much shorter. */
const PAUSE_MS = 5

export async function measureNeighbours({ connect, data }, { home, project, sh, exec }) {
  const large = join(home, 'neighbour')
  for (let n = 0; n < LARGE.files; n++) {
    const directory = join(large, `area${n % 25}/part${Math.floor(n / 25) % 40}`)
    if (n < 1000) mkdirSync(directory, { recursive: true })
    writeFileSync(join(directory, `file${n}.txt`), `${n}\n`)
  }
  sh(large, `head -c ${LARGE.megabytes}M /dev/urandom > large.bin`)
  const pawl = await connect({ home: `${data}-neighbours` })
  const small = await pawl.workspaces.open({ project })
  await small.exec(['true'])

  let workspace
  /** Each round of `rm` needs a new snapshot, so the waits beside those are measured along the way. */
  const besideCreate = []
  /** Leaves a workspace that has rewritten the large file, with a step that no verb has measured yet. */
  const prepare = async () => {
    if (!workspace) {
      const created = pawl.workspaces.create({ project: large, name: 'large' })
      besideCreate.push(await longestWait(small, created))
      workspace = await created
      await workspace.exec(['sh', '-c', `head -c ${LARGE.megabytes}M /dev/urandom > large.bin`])
    }
    await workspace.exec(['sh', '-c', 'date +%N >> area0/part0/file0.txt'])
    sh(home, 'sync -f .')
  }
  const verbs = {
    '`ls`': () => pawl.workspaces.list({ project: large }),
    '`fsck`': () => pawl.fsck(),
    '`gc`': () => pawl.gc(),
    // It is the project's last workspace, so the snapshot is deleted too.
    '`rm --forget`': () => workspace.remove({ force: true, forget: true }).then(() => (workspace = undefined)),
  }
  const startNode = () => {
    const start = performance.now()
    exec(home, process.execPath, ['-e', '0'])
    return performance.now() - start
  }
  const node = { work: () => ({ ms: median(Array.from({ length: 11 }, startNode)) }) }
  const print = async (name, pawl) => {
    const result = await compare(ROUNDS, { pawl, other: node })
    console.log(tableRow(`the longest \`status\`, beside ${name} in a large project`, '`node -e 0`', MOST, result))
  }
  for (const [name, verb] of Object.entries(verbs))
    await print(name, { prepare, work: () => longestWait(small, verb()) })
  await print('the first snapshot', { work: () => besideCreate.shift() })
}

/** Asks for the workspace's status again and again until `work` has ended. */
async function longestWait(workspace, work) {
  let [ms, hasEnded] = [0, false]
  const ended = work.finally(() => (hasEnded = true))
  do {
    const start = performance.now()
    await workspace.status()
    ms = Math.max(ms, performance.now() - start)
    await setTimeout(PAUSE_MS)
  } while (!hasEnded)
  await ended
  return { ms }
}
