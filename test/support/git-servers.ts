// Real Git servers for the repositories in a playground's `srv`: git-http-backend behind a password, and OpenSSH.
import { writeFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { serve } from './servers.ts'

export const PASSWORD = 'dummy-git-password-0123'

/** Sets `$tree` to twelve small trees that describe a trillion directories. */
export const TREE_BOMB = `tree=$(git mktree < /dev/null); for level in $(seq 12); do
  tree=$(for name in $(seq 10); do printf '040000 tree %s\\t%s\\n' $tree $name; done | git mktree); done`

/** Makes `srv/app.git` from the project, which then stands for a person's clone. */
export const ORIGIN = 'git clone -q --bare . ../../srv/app.git; git remote add origin ../../srv/app.git'

/**
 * Serves over HTTP, or HTTPS with `isSecure`, and notes each request's host and login in `seen`. `/open/` needs no
 * password to read. `/to/URL/` redirects, `/echo/` repeats the login in a Git error, and `/stall/` never answers.
 */
export function gitOverHttp(box, { isSecure = false, ...where } = {}) {
  const handler = `(q, r) => {
    const login = Buffer.from((q.headers.authorization ?? '').slice(6), 'base64').toString()
    note(q.headers.host + ' ' + login)
    const [, to, rest] = /^\\/to\\/([^/]+)(.*)/.exec(q.url) ?? []
    if (to) return r.writeHead(302, { location: decodeURIComponent(to) + rest }).end()
    if (q.url.startsWith('/stall/')) return
    if (q.url.startsWith('/echo/')) {
      const line = (text) => (text.length + 4).toString(16).padStart(4, '0') + text
      r.setHeader('content-type', 'application/x-git-upload-pack-advertisement')
      return r.end(line('ERR bad login ' + login + ' ' + q.headers.authorization))
    }
    const isOpen = q.url.startsWith('/open/') && !q.url.includes('receive-pack')
    if (!isOpen && !login.endsWith(':${PASSWORD}')) return r.writeHead(401, { 'www-authenticate': 'Basic' }).end()
    const [path, query = ''] = q.url.replace(/^\\/open/, '').split('?')
    const env = { PATH: process.env.PATH, GIT_PROJECT_ROOT: '${box.root}/srv', GIT_HTTP_EXPORT_ALL: '1', REMOTE_USER: 'user',
      PATH_INFO: path, QUERY_STRING: query, REQUEST_METHOD: q.method, CONTENT_TYPE: q.headers['content-type'],
      HTTP_CONTENT_ENCODING: q.headers['content-encoding'], GIT_PROTOCOL: q.headers['git-protocol'] }
    const backend = require('child_process').execFile('git', ['http-backend'], { env, encoding: 'buffer', maxBuffer: 2 ** 28 }, (_, out) => {
      const end = out.indexOf('\\r\\n\\r\\n')
      const headers = Object.fromEntries(out.subarray(0, end).toString().split('\\r\\n').map((each) => each.split(': ')))
      r.writeHead(parseInt(headers.Status ?? 200), headers).end(out.subarray(end + 4))
    })
    q.pipe(backend.stdin.on('error', () => {}))
  }`
  return serve(
    box,
    `server = ${isSecure ? `https.createServer(tls(), ${handler})` : `http.createServer(${handler})`}`,
    where,
  )
}

/** Serves over SSH to the holder of the playground's `key`. Each connection uses the `host-key` as it then is. */
export async function gitOverSsh(box) {
  const { root } = box
  box.host(`cd '${root}'; for name in key other-key host-key; do ssh-keygen -qt ed25519 -N '' -f $name; done`)
  const settings = [`HostKey ${root}/host-key`, `AuthorizedKeysFile ${root}/key.pub`, 'StrictModes no', 'UsePAM no']
  writeFileSync(`${root}/sshd_config`, `${settings.join('\n')}\n`)
  // As root, sshd needs /run/sshd. It gets that in a mount namespace of its own.
  const sshd = `exec /usr/sbin/sshd -i -f '${root}/sshd_config' -E '${root}/sshd.log'`
  const command =
    process.getuid() === 0
      ? ['unshare', ['-m', 'sh', '-ec', `mount -n -t tmpfs -o mode=755 none /run; mkdir /run/sshd; ${sshd}`]]
      : ['sh', ['-c', sshd]]
  const port = await serve(
    box,
    `server = net.createServer({ pauseOnConnect: true }, (socket) => {
      require('child_process').spawn(...${JSON.stringify(command)}, { stdio: [socket, socket, 'ignore'] })
      socket.destroy()
    })`,
  )
  return {
    host: `localhost:${port}`,
    url: `ssh://${userInfo().username}@localhost:${port}${root}/srv/app.git`,
    fingerprint: () => box.host(`ssh-keygen -lf '${root}/host-key.pub'`).split(' ')[1],
  }
}
