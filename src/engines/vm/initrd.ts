// Builds a guest's initrd: enough to mount the system image, plus the supervisor of the running pawl.
import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { PawlError } from '../../model/errors.ts'
import { parentOf } from '../../model/paths.ts'
import { programPath } from '../../model/programs.ts'
import { GUEST, GUEST_NAME, PORTS } from '../../protocol/guest.ts'
import { BOOT } from './images/debian.ts'

type Files = [path: string, content: Buffer][]

const INIT = `#!/busybox sh
set -e
/busybox --install -s /
export PATH=/
mkdir -p /dev /sys /system
mount -t devtmpfs dev /dev
mount -t sysfs sys /sys
for module in ${BOOT.modules.join(' ')}; do insmod /$module.ko; done
for disk in /sys/block/*; do
  [ "$(cat $disk/serial)" != system ] || mount -t erofs -o ro /dev/$(basename $disk) /system
done
mount -t tmpfs -o mode=755 run /system/run
cp -a /own /system${GUEST.runtime}
mount -t proc proc /system/proc
mount --move /dev /system/dev
mount --move /sys /system/sys
exec switch_root /system /bin/sh ${GUEST.runtime}/start
`

const START = `set -e
export PATH=/usr/sbin:/usr/bin
cd ${GUEST.runtime}
echo ${GUEST_NAME} > /proc/sys/kernel/hostname
ulimit -n 524288
for name in ${Object.values(PORTS).join(' ')}; do
  until port=$(grep -lx $name /sys/class/virtio-ports/*/name 2> /dev/null); do sleep 0.05; done
  ln -s /dev/$(basename $(dirname $port)) $name
done
(
  echo -1000 > /proc/self/oom_score_adj
  while :; do nice -n -20 cat <> ${PORTS.pulse} >&0 || :; sleep 1; done
) &
exec node $NODE_FLAGS dist/guest.cjs
`

let runtime: { files: Files; digest: string } | undefined

/** The supervisor's files for a guest. They are read once, so all of a daemon's guests run the same version. */
export function guestRuntime(): NonNullable<typeof runtime> {
  if (runtime) return runtime
  const own = programPath('guest')
  const koffi = packageDirectory('koffi', own)
  const files: Files = [
    ['start', Buffer.from(START)],
    ...(['guest', 'keeper', 'tracer'] as const).map((name): Files[number] => [
      `dist/${name}.cjs`,
      readFileSync(programPath(name)),
    ]),
    ...['koffi', '@xterm/headless', '@xterm/addon-serialize'].flatMap((name) => packageFiles(name, own)),
    ...packageFiles('@koromix/koffi-linux-x64', join(koffi, 'index.js')),
  ]
  const digest = createHash('sha256').update(INIT)
  for (const [path, content] of files) digest.update(path).update(content)
  runtime = { files, digest: digest.digest('hex') }
  return runtime
}

/** `read` gives a file of the system image. */
export function makeInitrd(read: (path: string) => Buffer): Buffer {
  return cpio([
    ['init', Buffer.from(INIT)],
    ['busybox', read('/usr/bin/busybox')],
    ...BOOT.modules.map((name): Files[number] => [`${name}.ko`, read(`${BOOT.directory}/${name}.ko`)]),
    ...guestRuntime().files.map(([path, content]): Files[number] => [`own/${path}`, content]),
  ])
}

function packageDirectory(name: string, from: string): string {
  const found = createRequire(from)
    .resolve.paths(name)
    ?.map((directory) => join(directory, name))
    .find(existsSync)
  if (found) return realpathSync(found)
  throw new PawlError('unsupported', `a guest needs the package ${name}, which is missing`, {
    hint: 'install pawl again',
  })
}

function packageFiles(name: string, from: string): Files {
  const directory = packageDirectory(name, from)
  return readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .filter((path) => /\.(c?js|json|node)$/.test(path) && !/^(doc|vendor|musl|node_modules)/.test(path))
    .sort()
    .map((path) => [`node_modules/${name}/${path}`, readFileSync(join(directory, path))])
}

/**
 * Makes a cpio archive in "newc" format. An entry has thirteen hex numbers, a name and content, padded to four bytes.
 */
function cpio(files: Files): Buffer {
  const [DIRECTORY, PROGRAM] = [0o40755, 0o100755]
  const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4)
  const entry = (name: string, mode: number, content: Buffer = Buffer.alloc(0)): Buffer[] => {
    const numbers = [0, mode, 0, 0, 1, 0, content.length, 0, 0, 0, 0, name.length + 1, 0]
    return [Buffer.from(`070701${numbers.map((n) => n.toString(16).padStart(8, '0')).join('')}${name}\0`), content].map(
      padded,
    )
  }
  const ancestors = (path: string): string[] => (parentOf(path) ? [...ancestors(parentOf(path)), parentOf(path)] : [])
  return Buffer.concat([
    ...[...new Set(files.flatMap(([path]) => ancestors(path)))].flatMap((path) => entry(path, DIRECTORY)),
    ...files.flatMap(([path, content]) => entry(path, PROGRAM, content)),
    ...entry('TRAILER!!!', 0),
  ])
}
