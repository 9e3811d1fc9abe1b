import { spawn } from 'node:child_process'
import { once } from 'node:events'

/**
 * A network with a loopback and nothing else, for as long as `holder` lives. `prefix` starts a program in it.
 * The user stays who they are, so that an unprivileged run tests an unprivileged pawl.
 */
export async function loopbackOnly() {
  const isRoot = process.getuid() === 0
  const setUp = 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; echo up; exec cat'
  const holder = spawn('unshare', [...(isRoot ? ['-n'] : ['-cn', '--keep-caps']), 'sh', '-ec', setUp], {
    stdio: ['pipe', 'pipe', 2],
  })
  await once(holder.stdout, 'readable')
  if (!holder.stdout.read()) throw new Error('cannot make a network namespace')
  return {
    holder,
    prefix: ['nsenter', '-t', String(holder.pid), '-n', ...(isRoot ? [] : ['-U', '--preserve-credentials'])],
  }
}
