// Guest images made from Debian's packages. They hold nothing of pawl, so a change to its code rebuilds none.
import { execFileSync, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { userInfo } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const CACHE = fileURLToPath(new URL('../../../.cache/machines', import.meta.url))
const [BUILD, ...INSIDE] = ['build-image.sh', 'configure-unpacked.sh', 'set-up-image.sh'].map((name) =>
  fileURLToPath(new URL(name, import.meta.url)),
)
const PACKAGES =
  `systemd systemd-sysv udev dbus dbus-user-session libpam-systemd kmod busybox-static openssh-server apparmor
  e2fsprogs btrfs-progs xfsprogs attr procps git curl netbase libstdc++6 libatomic1`.split(/\s+/)

/** Gives the directory that has the image's `disk`, `kernel`, `initrd` and SSH `key`, and builds it if need be. */
export function image({ suite = 'trixie', arch = 'amd64', packages = [] }) {
  const hasNode = suite !== 'bookworm'
  const settings = {
    SUITE: suite,
    ARCH: arch,
    PACKAGES: [...PACKAGES, ...(hasNode ? ['nodejs'] : []), ...packages].join(','),
    MIRROR: process.env.PAWL_DEBIAN_MIRROR ?? '',
    NODE: hasNode ? '' : process.execPath,
    NPM: join(realpathSync(execFileSync('sh', ['-c', 'command -v npm'], { encoding: 'utf8' }).trim()), '../..'),
  }
  const inputs = [JSON.stringify(settings), ...[BUILD, ...INSIDE].map((script) => readFileSync(script))]
  return cached(`${suite}-${arch}`, inputs, (directory) => {
    console.log(`building the ${suite} ${arch} image, which takes some minutes`)
    return runAsRootOfNamespace(BUILD, directory, settings)
  })
}

/** Gives a directory in the cache, named by a hash of `inputs`. If it is missing, `build` fills a new one. */
export async function cached(name, inputs, build) {
  const hash = inputs.reduce((sum, input) => sum.update(input), createHash('sha256'))
  const place = join(CACHE, `${name}-${hash.digest('hex').slice(0, 12)}`)
  if (existsSync(place)) return place
  mkdirSync(CACHE, { recursive: true })
  const draft = mkdtempSync(`${place}.`)
  try {
    await build(draft)
    if (!existsSync(place)) renameSync(draft, place)
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
  return place
}

/** The files of an image belong to several users, so the namespace gets a whole range of ids. */
async function runAsRootOfNamespace(script, cwd, settings) {
  const { PATH, http_proxy, https_proxy, no_proxy } = process.env
  const env = { PATH: `${PATH}:/usr/sbin:/sbin`, http_proxy, https_proxy, no_proxy, ...settings }
  const isRoot = userInfo().uid === 0
  const flags = [
    '--user',
    '--pid',
    '--fork',
    '--kill-child',
    '--mount-proc',
    ...(isRoot ? [] : ['--map-auto', '--map-root-user']),
  ]
  const child = spawn('unshare', [...flags, 'sh', '-c', 'echo; read go; exec "$0"', script], { cwd, env })
  const closed = once(child, 'close')
  let log = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (data) => (log += data))
  child.stdout.once('data', () => {
    // Root seldom has subordinate ids, and needs none.
    if (isRoot) for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${child.pid}/${map}`, '0 0 65536')
    child.stdin.end('\n')
  })
  const [status] = await closed
  if (status !== 0) throw new Error(`could not build the image:\n${log.slice(-4000)}`)
}
