// tsc declares a type that is inferred from a schema in terms of zod, and without the descriptions of its fields.
// This script rewrites those declarations as plain interfaces with doc comments, which an editor can show.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

const INFERRED = /^(\/\*\*(?:(?!\*\/)[\s\S])*\*\/\n)?export type (\w+) = z\.infer<typeof (\w+)>/gm

/** `build` is esbuild's, which may not be installed yet when this file loads. */
export async function spellOutWireTypes(root, build) {
  const outfile = join(root, 'dist/types/shapes.mjs')
  await build({
    entryPoints: [join(root, 'src/protocol/shapes.ts')],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
  })
  const schemas = await import(pathToFileURL(outfile)).finally(() => rmSync(outfile))

  const sources = join(root, 'src/protocol/schemas')
  const files = readdirSync(sources)
  const types = files.flatMap((file) =>
    Array.from(readFileSync(join(sources, file), 'utf8').matchAll(INFERRED), ([, comment = '', name, constant]) => ({
      file,
      comment,
      name,
      schema: schemas[constant],
    })),
  )
  for (const file of files) {
    const imports = new Set()
    // `describe` and `meta` return a copy of a schema, but the copy has the same `def`.
    const refer = (schema) => {
      const type = types.find((each) => each.schema.def === schema.def)
      if (type && type.file !== file) imports.add(`import type { ${type.name} } from './${type.file}'`)
      return type?.name ?? spellOut(schema, refer)
    }
    const declarations = types
      .filter((type) => type.file === file)
      .map(({ comment, name, schema }) => {
        const head = schema.def.type === 'object' ? `interface ${name}` : `type ${name} =`
        return `${comment || commentOn(schema)}export ${head} ${spellOut(schema, refer)}`
      })
    const path = join(root, 'dist/types/protocol/schemas', file.replace(/\.ts$/, '.d.ts'))
    writeFileSync(path, `${[...imports, ...declarations, 'export {}'].join('\n')}\n`)
  }
}

function commentOn({ description }) {
  return description ? `/** ${description} */\n` : ''
}

/** Returns a schema's TypeScript type. `refer` returns the type of one of its parts, by name if that has one. */
function spellOut(schema, refer) {
  const { def } = schema
  switch (def.type) {
    case 'string':
    case 'number':
    case 'boolean':
    case 'null':
    case 'unknown':
      return def.type
    case 'enum':
    case 'literal':
      return (schema.options ?? def.values).map((value) => JSON.stringify(value)).join(' | ')
    case 'optional':
      return `${refer(def.innerType)} | undefined`
    case 'nullable':
      return `${refer(def.innerType)} | null`
    case 'array':
      return `Array<${refer(def.element)}>`
    case 'record':
      return `Record<${refer(def.keyType)}, ${refer(def.valueType)}>`
    case 'union':
      return def.options.map((option) => commentOn(option) + refer(option)).join(' | ')
    case 'object': {
      const fields = Object.entries(def.shape).map(
        ([name, field]) => `${commentOn(field)}${name}${field.def.type === 'optional' ? '?' : ''}: ${refer(field)}`,
      )
      return `{\n${fields.join('\n').replace(/^/gm, '  ')}\n}`
    }
    default:
      if (def.type === 'custom' && schema.safeParse(Buffer.alloc(0)).success) return 'Buffer'
      throw new Error(`scripts/wire-types.js cannot declare a schema of the type ${def.type}`)
  }
}
