// Tries several fixes at once, each in a fork, and keeps the first that passes the tests.
// Run `node examples/best-of-n/run.js`. The project's own files do not change.
import { fileURLToPath } from 'node:url'
import { connect } from 'pawl'

const project = process.argv[2] ?? fileURLToPath(new URL('project', import.meta.url))
// These stand for what a model would write.
const ideas = ['numbers.sort((a, b) => a - b)', 'numbers.toSorted((a, b) => a - b)', 'numbers.toSorted()']

const pawl = await connect()
for (const { id } of await pawl.workspaces.list({ project, labels: { example: 'best-of-n' } }))
  await (await pawl.workspaces.get(id)).remove({ force: true })
const best = await pawl.workspaces.create({ project, name: 'best', labels: { example: 'best-of-n' } })
const forks = await best.fork({ name: 'attempt', count: ideas.length })

const passed = await Promise.all(
  forks.map(async (fork, at) => {
    const source = await fork.files.read('median.mjs')
    await fork.files.write('median.mjs', source.replace('numbers[', `${ideas[at]}[`))
    return (await fork.exec(['node', '--test'], { timeoutSeconds: 60 })).exitCode === 0
  }),
)
for (const [at, fork] of forks.entries()) console.log(`${fork.name}: ${passed[at] ? 'passed' : 'failed'}`)

const winner = forks[passed.indexOf(true)]
if (winner) await best.merge(winner)
for (const fork of forks) await fork.remove({ force: true })
console.log(String(await best.diff()))
console.log(`keep it with \`pawl apply -w best --project ${project}\``)
await pawl.close()
