// What the routes for the images of virtual machines take and give.
import { z } from 'zod'
import { absolute, flag, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const imageEndpoints = {
  'GET /images': { output: z.array(shapes.image) },
  'POST /images': {
    input: z.strictObject({ name: text.optional(), packages: z.array(text).optional(), project: absolute.optional() }),
    output: shapes.image,
  },
  'PUT /images/:name': { takesBytes: true, output: shapes.image },
  'DELETE /images/:name': { input: z.strictObject({ force: flag }), output: shapes.image },
} as const
