// The guest images in the cache. Each is stored under its id, and a name refers to the latest image with that name.
import { existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { PawlError, tolerate } from '../../../model/errors.ts'
import { cli, prose } from '../../../model/hints.ts'
import { abridge } from '../../../model/units.ts'
import type { ImageInfo } from '../../../protocol/live.ts'
import { cachePath, flushAll, namesInCache } from '../cache.ts'

const IMAGE_FORMAT = 1
const ID = /^[0-9a-f]{16}$/

/** What a workspace remembers of its image. */
export type Image = Pick<ImageInfo, 'id' | 'name' | 'packages'>

export function rootOf(id: string): string {
  return cachePath('images', id, 'root')
}

export function hasImage(id: string): boolean {
  return existsSync(rootOf(id))
}

/** Lists the images, the latest first. */
export function listImages(): ImageInfo[] {
  const images = namesInCache('images').flatMap((id) => (ID.test(id) && read(id)) || [])
  return images
    .sort((a, b) => b.createdAt.localeCompare(a.createdAt))
    .map((image, at) => ({ ...image, replaced: images.findIndex(({ name }) => name === image.name) < at || undefined }))
}

export function findImage(nameOrId: string): ImageInfo | undefined {
  return listImages().find(({ id, name }) => id === nameOrId || name === nameOrId)
}

export function noSuchImage(name: string): PawlError {
  const names = [...new Set(listImages().map((image) => image.name))]
  return new PawlError('not-found', `there is no image named ${JSON.stringify(name)}`, {
    hint: prose`${names.length > 0 ? `there are ${abridge(names)}; ` : ''}make one with ${cli`image build`} or ${cli`image import`}`,
  })
}

/** Moves a finished image into the cache. `draft` is a directory with the image's `root` file. */
export async function keepImage(draft: string, image: Image): Promise<ImageInfo> {
  const [home, about] = [cachePath('images', image.id), join(draft, 'image.json')]
  writeFileSync(about, JSON.stringify({ version: IMAGE_FORMAT, ...image, createdAt: new Date().toISOString() }))
  await flushAll(join(draft, 'root'), about)
  rmSync(home, { recursive: true, force: true })
  renameSync(draft, home)
  await flushAll(home, dirname(home))
  const kept = findImage(image.id)
  if (!kept) throw noSuchImage(image.name)
  return kept
}

export function removeImage(nameOrId: string): ImageInfo {
  const image = findImage(nameOrId)
  if (!image) throw noSuchImage(nameOrId)
  rmSync(cachePath('images', image.id), { recursive: true })
  return image
}

/** Reads an image's description. An image that is damaged, or of another format, counts as absent. */
function read(id: string): ImageInfo | undefined {
  try {
    const { version, name, packages, createdAt } = JSON.parse(
      readFileSync(cachePath('images', id, 'image.json'), 'utf8'),
    )
    const size = tolerate(['ENOENT'], () => statSync(rootOf(id)).size)
    return version === IMAGE_FORMAT && size ? { id, name, packages, createdAt, size } : undefined
  } catch {
    return undefined
  }
}
