// Prints the TypeScript type of pawl.yaml from its JSON schema. After changing the schema, run
// `node scripts/policy-type.js > src/model/policy/settings.ts`. A test fails until you do.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('..', import.meta.url))
const schema = JSON.parse(readFileSync(`${root}schema/pawl.schema.json`, 'utf8'))
const declarations = []

function typeOf(node) {
  if (node.$ref) return node.$ref.replace(/^#\/properties\/(\w+)$/, "PolicySettings['$1']")
  if (node.enum || 'const' in node) return (node.enum ?? [node.const]).map((value) => JSON.stringify(value)).join(' | ')
  if (!node.type) return node.oneOf.map(typeOf).join(' | ')
  const each = (type) => {
    if (type === 'array') return `readonly (${typeOf(node.items)})[]`
    if (type !== 'object') return type === 'integer' ? 'number' : type
    return node.properties ? objectOf(node) : `Record<string, ${typeOf(node.additionalProperties)}>`
  }
  return [node.type].flat().map(each).join(' | ')
}

/** An object with a `title` becomes a type of that name. */
function objectOf({ title, properties, required = [] }) {
  const fields = Object.entries(properties).map(([name, node]) => {
    const comment = node.description ? `/** ${node.description} */\n` : ''
    return comment + (required.includes(name) ? `${name}: ${typeOf(node)}` : `${name}?: ${typeOf(node)} | undefined`)
  })
  const body = `{\n${fields.join('\n')}\n}`
  if (title) declarations.push(`export type ${title} = ${body}`)
  return title ?? body
}

objectOf({ ...schema, title: 'PolicySettings' })
const heading = `// The shape of pawl.yaml, which scripts/policy-type.js writes from schema/pawl.schema.json. Do not edit it.
// The SDK offers it as \`policy\`, and the compiler holds the parser in policy/ to its keys.`
const input = [heading, ...declarations.reverse()].join('\n\n')
process.stdout.write(
  execFileSync(`${root}node_modules/.bin/biome`, ['format', '--stdin-file-path=src/settings.ts'], { input, cwd: root }),
)
