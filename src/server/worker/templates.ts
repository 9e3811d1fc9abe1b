// Templates in a cluster. Saving one uploads a store that has only its files, as a home of its own. A workspace's home
// starts as a copy of that, and so uploads only what it adds.
import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import type { BlobStore } from '../../blob/index.ts'
import type { TemplateHomeStore, TemplateRow } from '../../control/index.ts'
import { BlobCache, fetchHome, HomePusher, removeHome, TEMPLATE_PREFIX } from '../../homes/index.ts'
import { removeTree } from '../../linux/directories.ts'
import { PawlError } from '../../model/errors.ts'
import { toText } from '../../model/paths.ts'
import { logError, logged, Store } from '../../store/index.ts'
import { copyTemplate, type TemplateBuilds } from '../../templates/index.ts'
import type { TemplateHomes, TemplateRoots } from '../../workspace/index.ts'
import type { Entrance } from './entrance.ts'
import { untilDone } from './retry.ts'

/** A template's store says which template it holds, and so does every home that starts from it. */
const FACT = 'template'
const COLLECT_MS = 10_000
/** How long one worker has to delete a template's blobs, before another tries. */
const DELETING_MS = 60_000

type Held = TemplateRoots & { home: string }

export interface TemplateStorage {
  templates: TemplateHomeStore
  blobs: BlobStore
  /** The id of this worker. */
  worker: string
  /** The machine's directory for templates' blobs. */
  cache: string
}

export class TemplatesInS3 implements TemplateHomes {
  private readonly storage: TemplateStorage
  private readonly store: Store
  private readonly home: string

  constructor(storage: TemplateStorage, store: Store, home: string) {
    this.storage = storage
    this.store = store
    this.home = home
  }

  get base(): Held | undefined {
    return this.store.catalog.fact<Held>(FACT)
  }

  async upload<T>({ trees, settings }: TemplateRoots, publish: (home: string) => Promise<T>): Promise<T> {
    const { templates, worker } = this.storage
    const held = { trees, settings, home: TEMPLATE_PREFIX + randomUUID() }
    await templates.add(held.home, worker)
    try {
      await this.inTemporary((directory) => withStore(directory, (copy) => this.push(copy, held)))
      return await publish(held.home)
    } finally {
      await templates.letGo(held.home).catch(logged("could not let go of a template's files"))
    }
  }

  /** A gateway starts a new home from the template, so this copies only if the home started from something else. */
  async load(template: TemplateRow): Promise<boolean> {
    const { templates, blobs, cache } = this.storage
    if (template.home === undefined) throw new PawlError('damaged', `the template ${template.name} has no files in S3`)
    if (template.home === this.base?.home) return true
    const head = await templates.share(template.home, this.home)
    if (head === undefined) return false
    await this.inTemporary(async (directory) => {
      await fetchHome(blobs, head, directory, { cache })
      await withStore(directory, (fetched) => copyTemplate(fetched, this.store, template))
    })
    return true
  }

  private async push(copy: Store, held: Held): Promise<void> {
    const { templates, blobs } = this.storage
    await copyTemplate(this.store, copy, held)
    copy.catalog.keepFact(FACT, held)
    const { home } = held
    const pusher = new HomePusher(copy, { blobs, home, epoch: 1, publish: (head) => templates.publish(home, head) })
    await pusher.finish().finally(() => pusher.stop())
  }

  private async inTemporary(work: (directory: string) => Promise<void>): Promise<void> {
    const directory = this.store.path('tmp', randomUUID())
    mkdirSync(toText(directory), { mode: 0o700 })
    await work(toText(directory)).finally(() => removeTree(directory))
  }
}

async function withStore(directory: string, work: (store: Store) => Promise<void>): Promise<void> {
  const store = new Store(directory)
  await work(store).finally(() => store.close())
}

/** Rebuilds the template that a gateway made this home for, if any. If the worker leaves first, its successor does. */
export async function rebuildIn(
  home: string,
  { templates }: TemplateStorage,
  builds: TemplateBuilds,
  entrance: Entrance,
): Promise<void> {
  const template = await untilDone(() => templates.buildIn(home))
  if (template === undefined) return
  await entrance.asRequest(async () => {
    if (await untilDone(() => builds.finish(template))) await untilDone(() => templates.endBuild(home))
  })
}

/** Deletes the templates' files that nothing needs, in S3 and in the cache. A spare does this until it is `assigned`. */
export async function collectTemplates(
  { templates, blobs, cache }: TemplateStorage,
  assigned: Promise<unknown>,
): Promise<void> {
  const collect = async (): Promise<void> => {
    await new BlobCache(cache).trim()
    for (const home of await templates.takeGarbage(DELETING_MS)) {
      await removeHome(blobs, home)
      await templates.forget(home)
    }
  }
  let isSpare = true
  let isFailing = false
  void assigned.then(() => (isSpare = false))
  for (; isSpare; await sleep(COLLECT_MS)) {
    try {
      await collect()
      isFailing = false
    } catch (error) {
      if (!isFailing) logError('could not delete the files of old templates', error)
      isFailing = true
    }
  }
}
