// Checks the shape of the source. Imports run downward through these floors, never sideways or up, and form no cycle.
// A folder that has an index.ts is imported only through it, and SQL stays in the folder that owns its table.
// A command in a hint is data, and not part of a string.
// docs/architecture.md says what each folder is for.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

const FLOORS = [
  ['model'],
  ['system'],
  ['tree', 'policy', 'protocol', 'linux'],
  ['store', 'state', 'cluster'],
  ['evidence', 'supervisor', 'control'],
  ['git', 'blob', 'engines', 'egress', 'graph'],
  ['sources', 'homes'],
  ['workspace'],
  ['access'],
  ['review'],
  ['runtime'],
  ['history'],
  ['exec'],
  ['maintenance'],
  ['transfer', 'reports'],
  ['sessions', 'templates'],
  ['api'],
  ['client', 'server', 'gateway'],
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
const STARTED_BY_PATH = ['server', 'supervisor', 'gateway']
/** Programs choose among their files, so that the CLI and the supervisor load only what they use. */
const WITHOUT_INDEX = ['model', 'tree', 'policy', 'protocol', 'linux', 'state', 'client', 'adapters']
const MOST_FILES = 30
/** It has one file for each verb. */
const CROWDED = join('cli', 'commands')
const IMPORT = /^(?:import|export)( type\b)?[^'=(]*'([^']+)'|\bimport\('([^']+)'/gm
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
  const index = join(source, to, 'index.ts')
  if (!WITHOUT_INDEX.includes(to) && join(dirname(file), specifier) !== index) return `import ${to}/index.ts instead`
  return PORTABLE[from]?.includes(to) === false ? `${from}/ must load on any system` : undefined
}

const files = readdirSync(source, { recursive: true }).filter(
  (name) => /\.tsx?$/.test(name) && !name.endsWith('.test.ts'),
)
const importsOf = (name) =>
  [...readFileSync(join(source, name), 'utf8').matchAll(IMPORT)].map(([, type, specifier, lazy]) => ({
    specifier: specifier ?? lazy,
    // Only these are evaluated before the file itself, and so can meet a value that does not exist yet.
    isLoaded: !type && !lazy,
  }))
const imports = new Map(files.map((name) => [name, importsOf(name)]))

function wrongImports(name) {
  const file = join(source, name)
  if (floorOf(folderOf(file)) < 0) return `${name}: its folder is on no floor`
  return imports.get(name).flatMap(({ specifier }) => {
    const problem = problemWith(folderOf(file), file, specifier)
    return problem ? `${name} imports ${specifier}: ${problem}` : []
  })
}

/** The programs whose start time matters. The MCP server is apart from the CLI, and its library needs zod anyway. */
const WITHOUT_ZOD = /^(client|web|cli|state|supervisor)\//

/** Follows the imports that `name` loads, and returns the first chain of files that ends in one of the `targets`. */
function chainTo(targets, name, seen) {
  if (seen.has(name) || !imports.has(name)) return undefined
  seen.add(name)
  for (const { specifier } of imports.get(name).filter(({ isLoaded }) => isLoaded)) {
    if (targets.test(specifier)) return [name, specifier]
    const chain = specifier.startsWith('.') && chainTo(targets, join(dirname(name), specifier), seen)
    if (chain) return [name, ...chain]
  }
  return undefined
}

function loadsOfZod() {
  const seen = new Set()
  const chains = files.filter((name) => WITHOUT_ZOD.test(name)).map((name) => chainTo(/^zod$/, name, seen))
  return chains.filter(Boolean).map((chain) => `zod slows the start, so import only types: ${chain.join(' -> ')}`)
}

function linuxInGateway() {
  const [seen, linux] = [new Set(), /^koffi$|^@photostructure\/sqlite$|\/linux\//]
  const chains = files.filter((name) => /^(gateway|api)\//.test(name)).map((name) => chainTo(linux, name, seen))
  return chains.filter(Boolean).map((chain) => `a gateway loads no Linux code: ${chain.join(' -> ')}`)
}

const visited = new Set()

/** `route` are the files whose imports lead to this one. */
function cyclesFrom(name, route = []) {
  if (route.includes(name)) return `an import cycle: ${[...route.slice(route.indexOf(name)), name].join(' -> ')}`
  if (visited.has(name) || !imports.has(name)) return []
  visited.add(name)
  const loaded = imports.get(name).filter(({ specifier, isLoaded }) => isLoaded && specifier.startsWith('.'))
  return loaded.flatMap(({ specifier }) => cyclesFrom(join(dirname(name), specifier), [...route, name]))
}

function crowding(folder) {
  const { length } = files.filter((name) => dirname(name) === folder)
  return length > MOST_FILES && folder !== CROWDED ? `${folder}/ has ${length} files: split it by job` : []
}

/** The tables that each folder owns. */
const TABLES = {
  store: ['objects', 'lists', 'loans', 'layers', 'facts'],
  control: ['tenants', 'usage', 'templates', 'tokens', 'secrets', 'claims', 'ledger', 'registrations', 'audit'],
  evidence: ['events', 'heads', 'sources', 'prompts'],
  graph: ['nodes', 'positions'],
  sources: ['projects', 'rulebooks', 'journals'],
  workspace: ['workspaces', 'removed', 'questions', 'previews', 'triggers', 'links'],
  review: ['provenance'],
  exec: ['setups'],
  maintenance: ['sizes'],
}
const MIGRATIONS = [join('store', 'schema.ts'), join('workspace', 'migration.ts')]
const TABLE_NAME = /\b(?:FROM|JOIN|INTO|TABLE|UPDATE(?: OR [A-Z]+)?)\s+(\w+)/g

function foreignSql(name) {
  if (MIGRATIONS.includes(name)) return []
  return [...readFileSync(join(source, name), 'utf8').matchAll(TABLE_NAME)].flatMap(([, table]) => {
    const owner = Object.keys(TABLES).find((folder) => TABLES[folder].includes(table))
    return owner && owner !== name.split(sep)[0] ? `${name} has SQL for the table ${table}, which ${owner}/ owns` : []
  })
}

/** These write for a terminal, for an agent, or into a file, and so may spell a command out. */
const SPELL_COMMANDS = [
  'cli/',
  'web/',
  'sessions/briefing/',
  'sessions/hooks/',
  'sources/writing/own-files.ts',
  'graph/virtual-base.ts',
  'evidence/report/html.ts',
]
/** A backtick that is escaped, or is inside a quoted string, and so does not open a template. */
const QUOTED_COMMAND = /\\`pawl [a-z]|^(?:[^'"`]|'[^']*'|"[^"]*"|`[^`]*`)*(?:'[^']*|"[^"]*)`pawl [a-z]/
/** A command that no backticks mark, in markup or at the start of a string. */
const UNQUOTED_COMMAND = /<code>pawl [a-z]|\b(?:hint|remedy): ['"`]pawl [a-z]/
/** These know who reads. Text that other code words for a terminal would reach the SDK's users too. */
const CHOOSE_AUDIENCE = [...SPELL_COMMANDS, 'model/wording.ts', 'api/hints.ts', 'adapters/mcp.ts']
const FOR_TERMINAL = /\binTerminal\(|\brender\(.*'terminal'/
const NO_HINT = /^\s*(\/\/|\/?\*|summary:)/

function commandsInStrings(name) {
  if (SPELL_COMMANDS.some((start) => name.startsWith(start))) return []
  return readFileSync(join(source, name), 'utf8')
    .split('\n')
    .flatMap((line, at) =>
      (QUOTED_COMMAND.test(line) || UNQUOTED_COMMAND.test(line)) && !NO_HINT.test(line)
        ? `${name}:${at + 1} has a command in a string: write it with the tags of model/hints.ts`
        : [],
    )
}

function wordingForTerminal(name) {
  if (CHOOSE_AUDIENCE.some((start) => name.startsWith(start))) return []
  return FOR_TERMINAL.test(readFileSync(join(source, name), 'utf8'))
    ? `${name} words a hint for a terminal: pass it on with \`worded\`, so that each client gets its own wording`
    : []
}

const problems = [
  ...files.flatMap(wordingForTerminal),
  ...files.flatMap(commandsInStrings),
  ...files.flatMap(foreignSql),
  ...files.flatMap(wrongImports),
  ...files.flatMap((name) => cyclesFrom(name)),
  ...loadsOfZod(),
  ...linuxInGateway(),
  ...[...new Set(files.map(dirname))].flatMap(crowding),
]
console.log(problems.join('\n') || `The imports of ${files.length} files follow the floors.`)
process.exitCode = problems.length > 0 ? 1 : 0
