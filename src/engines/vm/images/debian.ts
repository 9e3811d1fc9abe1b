// Builds a Debian root as a tar with mmdebstrap, which needs no root. The tar also holds what boots a guest.
import { spawn, spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { createInterface } from 'node:readline'
import { PawlError, tolerate } from '../../../model/errors.ts'
import { shellWord } from '../../../model/units.ts'
import { needTool } from '../tools.ts'
import { debianArchive, SCRATCH, SUITE } from './debian-archive.ts'

const FOR_BOOTING = ['nodejs', 'busybox-static', 'e2fsprogs', 'mount']
const FOR_WORK =
  'npm python3 python3-pip python3-venv git build-essential ca-certificates curl openssh-client procps less passwd sudo netbase unzip'
const LINES_SHOWN = 8

/** In the image: the kernel, and its modules in the order in which they load. */
export const BOOT = {
  directory: '/usr/lib/pawl',
  modules: ['virtio_mmio', 'virtio_blk', 'libcrc32c', 'erofs', 'overlay'],
}

/**
 * The last step of a build. It only unpacks the kernel, to avoid building an initramfs, and keeps the package lists, so
 * that `apt-get install` works at once.
 */
const FINISH = `set -e
mkdir /tmp/kernel ${BOOT.directory}; cd /tmp/kernel
apt-get -qq -o APT::Sandbox::User=root download $(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2 }')
dpkg-deb -x *.deb .
cp boot/vmlinuz-* ${BOOT.directory}/kernel
for module in ${BOOT.modules.join(' ')}; do xz -dc $(find . -name $module.ko.xz) > ${BOOT.directory}/$module.ko; done
cd /; rm -rf /tmp/kernel /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
echo 'Dir::Cache::pkgcache "";' > /etc/apt/apt.conf.d/pawl
echo 'Acquire::Languages "none";' >> /etc/apt/apt.conf.d/pawl
apt-cache gencaches`

/** Yields the tar, and throws at its end if the build failed. `say` is called as each phase begins. */
export async function* debianRoot(packages: string[], say: (phase: string) => void): AsyncGenerator<Buffer> {
  const program = needTool('mmdebstrap')
  if (process.getuid?.() !== 0) checkSubordinateIds()
  const archive = debianArchive(process.env.PAWL_DEBIAN_MIRROR)
  const args = [
    ...['--verbose', '--mode=unshare', '--variant=apt', '--format=tar', '--skip=cleanup/apt'],
    ...['doc', 'man', 'info', 'locale'].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*/*`),
    '--dpkgopt=path-include=/usr/share/doc/*/copyright',
    `--include=${[...FOR_BOOTING, ...FOR_WORK.split(' '), ...packages].join(',')}`,
    '--customize-hook=chroot "$1" sh -c "$FINISH"',
    ...archive.args,
  ]
  const { PATH, http_proxy, https_proxy, no_proxy } = process.env
  const env = { PATH: `${PATH}:/usr/sbin:/sbin`, TMPDIR: SCRATCH, http_proxy, https_proxy, no_proxy, FINISH }
  const child = spawn(program, args, { cwd: '/', env, stdio: ['ignore', 'pipe', 'pipe'] })
  const status = new Promise((resolve) => child.once('close', resolve).once('error', resolve))
  const problems: string[] = []
  createInterface({ input: child.stderr }).on('line', (line) => {
    if (/^(E: |Err:|W: |dpkg: error|newuidmap|newgidmap)/.test(line)) problems.push(line.slice(0, 200))
    const phase = /^I: ([\w -]+)\.\.\.$/.exec(line)?.[1] ?? /^(Unpacking|Setting up) \S+/.exec(line)?.[0]
    if (phase) say(phase.toLowerCase())
  })
  try {
    yield* child.stdout
    if ((await status) === 0) return
  } finally {
    child.kill()
    archive.remove()
  }
  throw new PawlError(
    'refused',
    ['mmdebstrap could not build the image', ...problems.slice(0, LINES_SHOWN)].join('\n  '),
    {
      hint: `it needs Debian's servers, or a mirror in the daemon's PAWL_DEBIAN_MIRROR; packages go by their names in Debian ${SUITE}`,
    },
  )
}

/** Throws unless the user has subordinate ids, which are needed because files in the image belong to several users. */
function checkSubordinateIds(): void {
  needTool('newuidmap')
  const { username, uid } = userInfo()
  const ranges = tolerate(['ENOENT'], () => readFileSync('/etc/subuid', 'utf8')) ?? ''
  if (ranges.split('\n').some((line) => line.startsWith(`${username}:`) || line.startsWith(`${uid}:`))) return
  // mmdebstrap reads only the files, so a range that SSSD hands out must be copied there. `usermod` cannot write them
  // for a user who is not in /etc/passwd.
  const { stdout } = spawnSync('getsubids', [username], { encoding: 'utf8', timeout: 5000 })
  const [, first = '1000000', count = '65536'] = / (\d+) (\d+)$/m.exec(stdout ?? '') ?? []
  const line = shellWord(`${username}:${first}:${count}`)
  throw new PawlError('unsupported', `cannot build an image: /etc/subuid has no ids for ${username}`, {
    hint: `add some with \`echo ${line} | sudo tee -a /etc/subuid /etc/subgid\``,
  })
}
