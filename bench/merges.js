// Crossed merges leave several merge bases, each with crossed merges behind it. A merge must not pay for all of those.
import { removeAll } from './crowd.js'

/** Two workspaces that have merged each other's work `rounds` times. `work` is one more round, of two merges. */
async function crossing(pawl, project, rounds) {
  const left = await pawl.workspaces.create({ project })
  const [right] = await left.fork()
  const made = [left, right]
  let round = 0
  const prepare = async () => {
    round++
    await left.files.write('left', `${round}\n`)
    await right.files.write('right', `${round}\n`)
    made.push(...(await left.fork()))
  }
  const work = async () => {
    await left.merge(right.name)
    await right.merge(made.at(-1).name)
  }
  while (round < rounds) await prepare().then(work)
  return { prepare, work, made }
}

export async function crossedMerges({ connect, data }, { project }) {
  const client = await connect({ home: data })
  const [pawl, other] = [await crossing(client, project, 50), await crossing(client, project, 5)]
  return { pawl, other, done: () => removeAll([...pawl.made, ...other.made]) }
}
