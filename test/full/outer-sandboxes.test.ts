// Where pawl cannot work, `run` and `doctor` name the cause. Each case is rebuilt in namespaces of the test's own.
import { expect, test } from 'vitest'
import { persistently } from '../../src/engines/native/confinement.ts'
import { compile } from '../support/compile.ts'
import { Playground } from '../support/playground.ts'

const limit = (kind, value) => `echo ${value} > /proc/sys/user/max_${kind}_namespaces`
/** A script that runs its arguments in as many nested namespaces as the kernel allows. */
const deepest = (flags) =>
  `if unshare ${flags} true 2> /dev/null; then exec unshare ${flags} sh "$0" "$@"; fi; exec "$@"`
const BOTH = 'pawl doctor; pawl run touch ran; echo "run $?"; pawl daemon stop'

function expectCause({ stdout, stderr }, cause) {
  for (const text of [stdout, stderr]) expect(text).toMatch(cause)
  expect(stdout).toContain('run 125\n')
}

test('each kind of namespace that is switched off or used up is named, and the remedy works', () => {
  const box = new Playground()
  const kinds = { net: 'network', mnt: 'mount', pid: 'pid', uts: 'UTS', ipc: 'IPC' }
  const tries = Object.keys(kinds).map((kind) => `${limit(kind, 0)}; pawl run true; ${limit(kind, 15000)}`)
  const { stdout, stderr } = box.exec('unshare', [
    '-Ur',
    'sh',
    '-c',
    `${tries.join('; ')}; ${limit('mnt', 1)}; pawl doctor; ${limit('mnt', 15000)}; pawl run echo works; pawl daemon stop`,
  ])
  for (const [kind, name] of Object.entries(kinds))
    expect(stderr).toMatch(
      new RegExp(`${name} namespaces are switched off\n.*sysctl user.max_${kind}_namespaces=15000`),
    )
  expect(stdout).toMatch(
    /mount namespaces that user.max_mnt_namespaces=1 allows are used up\n.*=15000.*\n[\s\S]*^works$/m,
  )
})

test('an outer sandbox that has used up its user namespaces, as `bwrap --disable-userns` does', () => {
  const result = new Playground().exec('unshare', [
    '-Ur',
    'sh',
    '-c',
    `${limit('user', 1)}; unshare -Ur sh -c '${BOTH}'`,
  ])
  expectCause(
    result,
    /an outer sandbox .* allows no more user namespaces.*\n.*`pawl daemon stop`, and run pawl outside/,
  )
})

test('namespaces that are nested as deep as they can be', () => {
  const box = new Playground()
  box.host(`cat > ../deepest <<'END'\n${deepest('-Ur')}\nEND`)
  expectCause(box.exec('sh', ['../deepest', 'sh', '-c', BOTH]), /user namespaces.*nested 32 deep/)
})

test('a masked /proc', () => {
  const script = `mount --bind /dev/null /proc/uptime; ${BOTH}`
  expectCause(
    new Playground().exec('unshare', ['-Urm', 'sh', '-c', script]),
    /masks parts of \/proc \(.*\/proc\/uptime/,
  )
})

test('an outer seccomp listener or filter, and pawl works once it is run outside', () => {
  const box = new Playground()
  const filter = compile(box, 'outer-filter')
  expectCause(box.exec(filter, ['listener', 'sh', '-c', BOTH]), /already traces this process with seccomp/)
  expectCause(box.exec(filter, ['container', 'sh', '-c', BOTH]), /the seccomp filter of .* forbids namespaces/)
  expect(box.inside('echo works')).toBe('works\n')
})

test("the remedy for a sysctl takes effect, and is read after a hardened machine's own settings", () => {
  const name = 'user.max_user_namespaces'
  // Only the one setting is applied, which belongs to the test's own user namespace.
  const script = `mount -t tmpfs none /etc/sysctl.d; echo ${name}=0 > /etc/sysctl.d/99-hardening.conf
    sysctl() { /usr/sbin/sysctl --pattern max_user_namespaces "$@"; }; sudo() { "$@"; }
    { ${persistently(name, 15000)}; } > /dev/null; sysctl -n ${name}; tail -qn 1 /etc/sysctl.d/* | tail -n 1`
  expect(new Playground().exec('unshare', ['-Urm', 'sh', '-ec', script]).stdout).toBe(`15000\n${name}=15000\n`)
})
