// `ssh HOST true` on a new connection: to a workspace, and to an sshd on loopback that has throwaway keys.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await new Promise((closed) => server.close(closed))
  return port
}

/** Each side negotiates its default algorithms. sshd's key exchange is post-quantum, and slower than pawl's. */
export async function sshCommand({ pawl }, { root, env }) {
  const directory = mkdtempSync(join(root, 'ssh-'))
  const at = (name) => join(directory, name)
  for (const key of ['host', 'user']) execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(key)])
  const port = await freePort()
  writeFileSync(
    at('sshd_config'),
    `ListenAddress 127.0.0.1:${port}\nHostKey ${at('host')}\nAuthorizedKeysFile ${at('user.pub')}\nPidFile none
    StrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\nSetEnv HOME=${env.HOME}\n`,
  )
  // As root, sshd insists on this directory, which its service would make.
  if (process.getuid() === 0) mkdirSync('/run/sshd', { recursive: true })
  const sshd = spawn('/usr/sbin/sshd', ['-D', '-e', '-f', at('sshd_config')], { stdio: ['ignore', 'ignore', 'pipe'] })
  const [said] = await once(sshd.stderr, 'data')
  if (!String(said).includes('listening')) throw new Error(`sshd did not start: ${said}`)
  const { host, config } = JSON.parse(pawl('ssh-config', '--json'))
  writeFileSync(
    at('config'),
    `BatchMode yes\n${config}Host plain\nHostName 127.0.0.1\nPort ${port}
    IdentityFile ${at('user')}\nIdentitiesOnly yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n`,
  )
  const side = (name) => ({
    work: () => execFileSync('ssh', ['-F', at('config'), name, 'true'], { env, stdio: 'pipe' }),
  })
  return { pawl: side(host), other: side('plain'), done: () => sshd.kill() }
}
