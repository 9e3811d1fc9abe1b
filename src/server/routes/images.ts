import { takingBody } from '../../api/index.ts'
import { buildImage, findImage, importImage, listImages, removeImage } from '../../engines/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliOption, prose } from '../../model/hints.ts'
import { abridge } from '../../model/units.ts'
import { route } from '../route.ts'
import { placeOf } from '../scope.ts'

export const imageRoutes = [
  route({
    at: 'GET /images',
    summary: 'List the images for virtual machines',
    needs: 'viewer',
    handle: () => listImages(),
  }),
  route({
    at: 'POST /images',
    summary: "Build a Debian image, with further packages and those of a project's pawl.yaml",
    needs: 'host',
    status: 201,
    async handle({ registry, identity, input: { name, packages = [], project } }) {
      const wanted = await registry.lock.shared(() => {
        const { rulebook } = project === undefined ? {} : registry.projects.open(placeOf(identity, project))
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
    status: 201,
    handle: ({ param, request }) => takingBody(request, (body) => importImage(param('name'), body)),
  }),
  route({
    at: 'DELETE /images/:name',
    summary: 'Delete an image, by its name or id. Memory checkpoints that need it then hold only files',
    needs: 'host',
    async handle({ registry, param, input }) {
      const id = findImage(param('name'))?.id
      const users = [
        ...registry.all().filter(({ image }) => id !== undefined && image?.id === id),
        ...(await registry.control.templates.list()).filter(({ image }) => id !== undefined && image === id),
      ]
      if (users.length === 0 || input.force) return removeImage(param('name'))
      throw new PawlError(
        'refused',
        `the image ${param('name')} is in use by ${abridge(users.map(({ name }) => name))}`,
        {
          hint: prose`remove those first; with ${cliOption('--force', '`force: true`')} they keep their changes, and lose the memory of their checkpoints`,
        },
      )
    },
  }),
]
