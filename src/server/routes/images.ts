import { z } from 'zod'
import { listImages, removeImage } from '../../engines/vm/images/catalog.ts'
import { buildImage, importImage } from '../../engines/vm/images/images.ts'
import { route } from '../route.ts'
import { absolute, text } from '../schemas/parse.ts'
import * as shapes from '../schemas/shapes.ts'

export const imageRoutes = [
  route({
    at: 'GET /images',
    summary: 'List the images for virtual machines',
    needs: 'viewer',
    output: z.array(shapes.image),
    handle: () => listImages(),
  }),
  route({
    at: 'POST /images',
    summary: "Build a Debian image, with further packages and those of a project's pawl.yaml",
    needs: 'host',
    input: z.strictObject({ name: text.optional(), packages: z.array(text).optional(), project: absolute.optional() }),
    status: 201,
    output: shapes.image,
    async handle({ registry, input: { name, packages = [], project } }) {
      const wanted = await registry.lock.shared(() => {
        const { rulebook } = project === undefined ? {} : registry.openProject(project)
        rulebook?.reload()
        rulebook?.checkTrusted()
        return rulebook?.policy.image.packages ?? []
      })
      return buildImage({ name, packages: [...new Set([...wanted, ...packages])] }, true)
    },
  }),
  route({
    at: 'PUT /images/:name',
    summary: 'Make an image from a tar of a root directory, plain or gzipped',
    needs: 'host',
    takesBytes: true,
    status: 201,
    output: shapes.image,
    handle: ({ param, request }) => importImage(param('name'), request.iterator({ destroyOnReturn: false })),
  }),
  route({
    at: 'DELETE /images/:name',
    summary: 'Delete an image, by its name or id. Memory checkpoints that need it then hold only files',
    needs: 'host',
    output: shapes.image,
    handle: ({ param }) => removeImage(param('name')),
  }),
]
