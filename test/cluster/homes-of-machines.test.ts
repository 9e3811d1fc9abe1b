// A real virtual machine moves between two daemons through its home. A directory stands in for the bucket.
import { join } from 'node:path'
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { DirectoryBlobStore } from '../../src/blob/index.ts'
import { fetchHome, HomePusher } from '../../src/homes/index.ts'
import { Store } from '../../src/store/index.ts'
import buildImage, { CACHE } from '../support/guest-image.js'
import { thinkingShell, typed, vmPlayground } from '../support/vm.ts'

beforeAll(buildImage, 600_000)

test('a virtual machine moves with its memory to a host that is alike, and with its files to another', async () => {
  const box = vmPlayground()
  const home = box.env.PAWL_HOME
  const blobs = new DirectoryBlobStore(join(box.root, 'bucket'))
  const published = { epoch: 0 }
  onTestFinished(() => void vi.unstubAllEnvs())
  const moveTo = async (cache) => {
    box.ok('daemon', 'stop')
    const store = new Store(home)
    const publish = async (head) => Boolean(Object.assign(published, { head }))
    const pusher = new HomePusher(store, { blobs, home: 'a', epoch: ++published.epoch, from: published.from, publish })
    await pusher.finish()
    pusher.stop()
    store.close()
    box.host('mv "$PAWL_HOME/signing.key" ~; chmod -R u+rwX "$PAWL_HOME"; rm -r "$PAWL_HOME"')
    vi.stubEnv('XDG_CACHE_HOME', cache)
    published.from = await fetchHome(blobs, published.head, home)
    box.host('mv ~/signing.key "$PAWL_HOME"')
  }

  await thinkingShell(box)
  box.inside('echo kept > file')
  await moveTo(CACHE)
  await typed(box, 'default', 'shell', 'echo got-$((x + 2)) $(cat file)', /got-42 kept/)

  await moveTo(join(box.root, 'cache-without-the-image'))
  const { stdout, stderr } = box.pawl('run', '--', 'cat', 'file')
  expect(stdout).toBe('kept\n')
  expect(stderr).toMatch(/moved to another host with its files, but without its processes: its memory needs the image/)
  box.ok('fsck')
})
