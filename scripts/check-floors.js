// Imports run downward through these floors, never sideways or up. docs/design.md says what each folder is for.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

const FLOORS = [
  ['model'],
  ['tree', 'policy', 'protocol', 'linux'],
  ['store', 'state'],
  ['evidence', 'supervisor'],
  ['git', 'blob', 'engines', 'egress', 'graph'],
  ['sources'],
  ['workspace'],
  ['access'],
  ['review'],
  ['runtime'],
  ['history'],
  ['exec'],
  ['maintenance'],
  ['transfer', 'reports'],
  ['sessions'],
  ['client', 'server'],
  ['adapters', 'web'],
  ['cli'],
]
/** What runs on any system may import only these. */
const PORTABLE = {
  state: ['model', 'protocol'],
  client: ['model', 'protocol'],
  adapters: ['model', 'protocol', 'state', 'client'],
  web: ['model', 'protocol'],
  cli: ['model', 'protocol', 'client', 'adapters'],
}
const STARTED_BY_PATH = ['server', 'supervisor']
const NO_IO = /^node:(fs|net|http|child_process)/
/** It takes only the arithmetic of addresses from `node:net`. */
const PURE_USE = join('policy', 'hosts.ts')

const source = resolve(process.argv[2] ?? fileURLToPath(new URL('../src', import.meta.url)))
const folderOf = (file) => relative(source, file).split(sep)[0]
const floorOf = (folder) => FLOORS.findIndex((floor) => floor.includes(folder))

function problemWith(from, file, specifier) {
  if (specifier === 'koffi' && from !== 'linux') return 'only linux/ may call C'
  if (NO_IO.test(specifier) && ['model', 'tree', 'policy'].includes(from) && !file.endsWith(PURE_USE))
    return `${from}/ does no I/O`
  const to = specifier.startsWith('.') && /\.tsx?$/.test(specifier) ? folderOf(join(dirname(file), specifier)) : from
  if (to === from) return undefined
  if (STARTED_BY_PATH.includes(to)) return `${to}/ is started by path, not imported`
  if (floorOf(to) < 0 || floorOf(to) >= floorOf(from)) return `${to}/ is not below ${from}/`
  return PORTABLE[from]?.includes(to) === false ? `${from}/ must load on any system` : undefined
}

const files = readdirSync(source, { recursive: true }).filter(
  (name) => /\.tsx?$/.test(name) && !name.endsWith('.test.ts'),
)
const problems = files.flatMap((name) => {
  const file = join(source, name)
  if (floorOf(folderOf(file)) < 0) return `${name}: its folder is on no floor`
  return [...readFileSync(file, 'utf8').matchAll(/(?:from|import)\s*\(?'([^']+)'/g)].flatMap(([, specifier]) => {
    const problem = problemWith(folderOf(file), file, specifier)
    return problem ? `${name} imports ${specifier}: ${problem}` : []
  })
})
console.log(problems.join('\n') || `The imports of ${files.length} files follow the floors.`)
process.exitCode = problems.length > 0 ? 1 : 0
