// Making images, and getting the one that a workspace asks for.
import { createHash } from 'node:crypto'
import { join } from 'node:path'
import { PawlError } from '../../../model/errors.ts'
import { cliOption, prose } from '../../../model/hints.ts'
import { checkName, checkPackage, DEFAULT_IMAGE } from '../../../model/names.ts'
import type { ImageInfo } from '../../../protocol/live.ts'
import { type Advance, withProgress } from '../../../store/index.ts'
import { addingTo } from '../cache.ts'
import { findImage, hasImage, type Image, keepImage, listImages, noSuchImage } from './catalog.ts'
import { debianRoot } from './debian.ts'
import { unpack } from './unpack.ts'

/** An image by its name, or Debian with further packages. */
export interface ImageRequest {
  name?: string | undefined
  packages?: string[] | undefined
}

export async function obtainImage({ name, packages }: ImageRequest): Promise<Image> {
  const wanted = name ?? nameFor(packages ?? [])
  const isBuilt = wanted === DEFAULT_IMAGE || name === undefined || packages !== undefined
  const found = findImage(wanted) ?? (isBuilt ? await buildImage({ name: wanted, packages }, false) : undefined)
  if (!found) throw noSuchImage(wanted)
  return { id: found.id, name: found.name, packages: found.packages }
}

/** Returns the same image, or if it has left the cache, the image that now has its name. */
export async function recoverImage(image: Image): Promise<Image> {
  return hasImage(image.id) ? image : obtainImage(image)
}

/** The image whose kernel and Node run the supervisor. An imported image may lack both, so it uses a built one. */
export async function systemFor(image: Image): Promise<Image> {
  if (image.packages) return image
  const { name, packages } = findImage(DEFAULT_IMAGE) ?? listImages().find((each) => each.packages) ?? {}
  return obtainImage({ name, packages })
}

/** Builds a Debian image. Unless `again` is set, it reuses one that another process has built meanwhile. */
export function buildImage({ name, packages = [] }: ImageRequest, again: boolean): Promise<ImageInfo> {
  const chosen = name ?? nameFor(packages)
  checkName('image', chosen)
  packages.forEach(checkPackage)
  const label = `building the image ${chosen}`
  return addingTo(
    'images',
    async (draft) =>
      (again ? undefined : findImage(chosen)) ??
      withProgress(label, undefined, (advance, activity) => {
        const tar = debianRoot(packages, (phase) => (activity.label = `${label}: ${phase}`))
        return make(draft, { name: chosen, packages }, tar, advance)
      }),
  )
}

export function importImage(name: string, tar: AsyncIterable<Buffer>): Promise<ImageInfo> {
  checkName('image', name)
  if (name === DEFAULT_IMAGE)
    throw new PawlError('invalid', `the name ${DEFAULT_IMAGE} is kept for the image that boots the others`, {
      hint: prose`choose another${cliOption(' with --as', ' name')}`,
    })
  return addingTo('images', (draft) =>
    withProgress(`importing the image ${name}`, undefined, (advance) => make(draft, { name }, tar, advance)),
  )
}

/** Makes an image from a tar. The same tar and name give the same id, so the image can resume the same checkpoints. */
async function make(
  draft: string,
  image: Omit<Image, 'id'>,
  tar: AsyncIterable<Buffer>,
  advance: Advance,
): Promise<ImageInfo> {
  const digest = await unpack(tar, join(draft, 'root'), advance)
  return keepImage(draft, { ...image, id: shortHash(`${image.name} ${digest}`, 16) })
}

function nameFor(packages: string[]): string {
  return packages.length > 0
    ? `${DEFAULT_IMAGE}-${shortHash([...new Set(packages)].sort().join(' '), 8)}`
    : DEFAULT_IMAGE
}

export function shortHash(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits)
}
