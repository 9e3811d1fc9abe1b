import { z } from 'zod'
import { VERSION } from '../model/version.ts'
import { failure } from '../protocol/shapes.ts'
import { type ApiRoute, RAW_ANSWERS, takesQuery } from './route.ts'

type Schema = z.core.JSONSchema.JSONSchema

const BYTES = { type: 'string', contentMediaType: RAW_ANSWERS.bytes }

/** OpenAPI 3.1, made from the routes themselves. */
export function openApiDocument(routes: ApiRoute[]): object {
  const schemas: Record<string, unknown> = {}
  const convert = (type: z.ZodType): Schema => {
    // Wrap the type in an object, so that a named schema becomes a reference even at the top level.
    const text = JSON.stringify(z.toJSONSchema(z.object({ it: type }), { io: 'input' }))
    const { $defs, properties } = JSON.parse(text.replaceAll('"#/$defs/', '"#/components/schemas/')) as Schema
    Object.assign(schemas, $defs)
    return properties?.it as Schema
  }
  const json = (type: z.ZodType): object => ({ 'application/json': { schema: convert(type) } })
  const paths: Record<string, Record<string, object>> = {}
  for (const route of routes) {
    const { at, summary, needs, input, output, raw, takesBytes, status = raw === 'upgrade' ? 101 : 200 } = route
    const [method = '', path = ''] = at.split(' ')
    const query = input && takesQuery(route) ? convert(input) : {}
    const parameters = [
      ...Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({
        name,
        in: 'path',
        required: true,
        schema: { type: 'string' },
      })),
      ...Object.entries(query.properties ?? {}).map(([name, schema]) => ({
        name,
        in: 'query',
        required: query.required?.includes(name) ?? false,
        schema,
      })),
    ]
    const body = takesBytes ? { [RAW_ANSWERS.bytes]: { schema: BYTES } } : input && !takesQuery(route) && json(input)
    const type = raw ? RAW_ANSWERS[raw] : 'application/json'
    const content =
      raw === 'bytes'
        ? { [RAW_ANSWERS.bytes]: { schema: BYTES }, ...(output && json(output)) }
        : type && { [type]: { schema: convert(output ?? z.object({})) } }
    const template = path.replace(/:(\w+)/g, '{$1}')
    paths[template] = {
      ...paths[template],
      [method.toLowerCase()]: {
        operationId: at.toLowerCase().replace(/\W+(\w)/g, (_, letter: string) => letter.toUpperCase()),
        summary,
        'x-needs': needs,
        security: needs === 'nothing' ? [] : undefined,
        parameters,
        requestBody: body ? { content: body } : undefined,
        responses: {
          [status]: { description: 'Done.', content },
          default: { description: 'Refused or failed.', content: json(failure) },
        },
      },
    }
  }
  return {
    openapi: '3.1.0',
    info: { title: 'pawl', version: VERSION },
    servers: [{ url: '/v1' }],
    security: [{ token: [] }],
    paths,
    components: { schemas, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  }
}
