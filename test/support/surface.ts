// The names that pawl offers to programs, a line for each, and the rule for which of them are promised.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { VIEWS } from '../../src/evidence/sql/views.ts'
import { CONTROL_ROUTES } from '../../src/server/e2b/control.ts'
import { FILE_ROUTES } from '../../src/server/e2b/files.ts'
import { PROCESS_ROUTES } from '../../src/server/e2b/processes.ts'
import { CHECKOUT } from './playground.ts'
import { connected, served } from './sdk.ts'

const read = (path) => readFileSync(join(CHECKOUT, path), 'utf8')
/** These are marked `@internal`, and are in no published type. */
const INTERNAL = ['constructor', 'link', 'ownLedger']

/** These pages are for maintainers, and promise nothing. */
const FOR_MAINTAINERS = ['architecture.md', 'design.md']
/** `--help` shows every verb, the OpenAPI document shows every route and its JSON, and E2B defines its own routes. */
const SELF_DOCUMENTED = /^(verb|route|json|e2b) /

export function userDocs() {
  const pages = readdirSync(join(CHECKOUT, 'docs')).filter(
    (name) => name.endsWith('.md') && !FOR_MAINTAINERS.includes(name),
  )
  return [read('README.md'), ...pages.map((name) => read(`docs/${name}`))].join('\n')
}

/** Keeps the lines that the docs show. A page shows a name by having it as a word in a code block or a code span. */
export function shownIn(docs, lines) {
  const code = docs.match(/```[\s\S]*?```|`[^`]+`/g).join(' ')
  const words = new Set([...code.match(/\w+/g), ...code.match(/[\w-]+/g)])
  return lines.filter((line) => SELF_DOCUMENTED.test(line) || words.has(line.split(/[ .]/).at(-1)))
}

export async function surfaceOf(box) {
  const api = await (await fetch(`${(await served(box)).url}/v1/openapi.json`)).json()
  const lines = [
    ...(await exported()),
    ...(await members(box)),
    ...options(),
    ...[...read('src/model/errors.ts').matchAll(/^ {2}'?([\w-]+)'?: \d{3},$/gm)].map(([, code]) => `error ${code}`),
    ...verbs(box, []),
    ...routes(api),
    ...[...CONTROL_ROUTES.map(({ at }) => at), ...Object.keys({ ...FILE_ROUTES, ...PROCESS_ROUTES })].map(
      (at) => `e2b ${at}`,
    ),
    ...fields('pawl.yaml ', JSON.parse(read('schema/pawl.schema.json'))),
    ...Object.entries(VIEWS).flatMap(([view, columns]) =>
      columns.split(/,\s*/).map((column) => `sql ${view}.${column}`),
    ),
  ]
  return [...new Set(lines)].sort()
}

/** The values are asked of the build, and the types are read from each entry point's source. */
async function exported() {
  const lines = []
  for (const [path, { default: file, types }] of Object.entries(JSON.parse(read('package.json')).exports)) {
    const source = read(types.replace('dist/types', 'src').replace('.d.ts', '.ts'))
    const listed = [...source.matchAll(/^export (?:type )?\{([^}]*)\}|^export interface (\w+)/gm)].map(
      (match) => match[1] ?? match[2],
    )
    const names = [...Object.keys(await import(join(CHECKOUT, file))), ...(listed.join().match(/\b[A-Z]\w+/g) ?? [])]
    lines.push(...names.map((name) => `export pawl${path.slice(1)} ${name}`))
  }
  return lines
}

/** The methods and fields of what the exports hand out. */
async function members(box) {
  const [{ openState }, { PawlSaver }, { PawlSandbox }] = await Promise.all(
    ['state', 'langgraph', 'deepagents'].map((name) => import(join(CHECKOUT, `dist/${name}.js`))),
  )
  const pawl = await connected(box)
  const workspace = await pawl.workspaces.open({ project: box.project })
  const process = await workspace.exec(['sleep', '1000'], { background: true })
  const attachment = await process.attach()
  const state = openState({ directory: box.project })
  const objects = { pawl, workspace, process, attachment, state, terminal: workspace.terminals.get('any') }
  Object.assign(objects, { saver: new PawlSaver({ directory: box.project }), sandbox: new PawlSandbox({ workspace }) })
  const namesIn = (object) =>
    object === Object.prototype
      ? []
      : [...Object.getOwnPropertyNames(object), ...namesIn(Object.getPrototypeOf(object))]
  const below = (path, object) =>
    (/^(saver|sandbox)$/.test(path) ? Object.getOwnPropertyNames(Object.getPrototypeOf(object)) : namesIn(object))
      .filter((name) => !INTERNAL.includes(name))
      .flatMap((name) => {
        const isPart =
          !path.includes('.') &&
          typeof object[name] === 'object' &&
          ![undefined, Object, Array].includes(object[name]?.constructor)
        return [`member ${path}.${name}`, ...(isPart ? below(`${path}.${name}`, object[name]) : [])]
      })
  const lines = Object.entries(objects).flatMap(([path, object]) => below(path, object))
  attachment.close()
  return lines
}

/** The fields of the libraries' `…Options`, which no object shows. */
function options() {
  const files = readdirSync(join(CHECKOUT, 'src'), { recursive: true })
  const sources = files
    .filter((file) => /^(client|state|adapters)\/.*\.ts$/.test(file))
    .map((file) => read(`src/${file}`))
  return [...sources.join().matchAll(/^export interface (\w+Options)\b.*\{\n([\s\S]*?)^\}/gm)].flatMap(
    ([, name, body]) => [...body.matchAll(/^ {2}(\w+)\??[:(]/gm)].map(([, field]) => `option ${name}.${field}`),
  )
}

function verbs(box, path) {
  const help = box.ok(...path, '--help')
  const flags = [...help.matchAll(/^ {2}(?:(-\w), )?(--[\w-]+)/gm)].flatMap(([, ...both]) => both.filter(Boolean))
  const operands = help.split('\n')[0].match(/[<[](?!options|command\])[^\]>]+[\]>]/g) ?? []
  const listed = help.slice(help.search(/^(Commands|Daily work):$|(?![\s\S])/m))
  const below = [...listed.matchAll(/^ {2}([a-z][\w-]*)/gm)].map(([, name]) => name).filter((name) => name !== 'help')
  return [
    ...[
      '',
      ...operands.map((_, at) => `operand ${at + 1}`),
      ...flags.filter((flag) => !/^(-h|--help)$/.test(flag)),
    ].map((flag) => ['verb pawl', ...path, flag].join(' ').trim()),
    ...below.flatMap((name) => verbs(box, [...path, name])),
  ]
}

function routes({ paths, components }) {
  const bodies = (content = {}) => ({ anyOf: Object.values(content).map(({ schema }) => schema) })
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, { parameters, requestBody, responses }]) => {
      const route = `route ${method.toUpperCase()} ${path}`
      return [
        route,
        ...parameters.filter((each) => each.in === 'query').map(({ name }) => `${route} takes ${name}`),
        ...fields(`${route} takes `, bodies(requestBody?.content)),
        ...fields(`${route} gives `, bodies(Object.values(responses)[0].content)),
      ]
    }),
  )
  return [
    ...operations,
    ...Object.entries(components.schemas).flatMap(([name, schema]) => fields(`json ${name}.`, schema)),
  ]
}

/** A named shape has lines of its own. */
function fields(prefix, schema) {
  if (typeof schema !== 'object') return []
  const { properties = {}, items, additionalProperties, anyOf = [], oneOf = [], allOf = [] } = schema
  const values = schema.enum ?? ('const' in schema ? [schema.const] : [])
  return [
    ...values.map((value) => `${prefix.replace(/\.$/, '')} = ${value}`),
    ...Object.entries(properties).flatMap(([name, inner]) => [prefix + name, ...fields(`${prefix}${name}.`, inner)]),
    ...[items, additionalProperties, ...anyOf, ...oneOf, ...allOf].flatMap((inner) => fields(prefix, inner)),
  ]
}
