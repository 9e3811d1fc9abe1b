// Real OpenSSH against a playground's workspace.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'

/**
 * Makes the playground's ssh, scp and sftp read its own ~/.ssh/config, which OpenSSH would look for in the real home.
 * Returns the workspace's host name.
 */
export function installSsh(box, ...flags) {
  for (const name of ['ssh', 'scp', 'sftp'])
    writeFileSync(
      join(box.root, 'bin', name),
      `#!/bin/sh\nexec /usr/bin/${name} -F '${box.home}/.ssh/config' -o BatchMode=yes "$@"\n`,
      { mode: 0o755 },
    )
  // A client starts a new daemon by itself, which would hide the crash of the old one.
  const log = join(box.env.PAWL_HOME, 'run/daemon.log')
  onTestFinished(() => expect(existsSync(log) ? readFileSync(log, 'utf8') : '').not.toMatch(/crashed|not handled/))
  return box.json('ssh-config', '--install', ...flags).host
}

/** Runs SFTP commands, and stops at the first that fails. */
export function sftp(box, host, commands) {
  return box.exec('sftp', ['-b', '-', host], { input: commands })
}

/** A server that answers with what it was sent, in capitals, once the client has ended its side. */
export function shouting(...addresses) {
  return `let left = ${addresses.length}
    for (const address of ${JSON.stringify(addresses)}) require('net').createServer({ allowHalfOpen: true }, (socket) => {
      let text = ''
      socket.on('data', (data) => text += data).on('end', () => socket.end(text.toUpperCase())).on('error', () => {})
    }).listen(address, () => --left || console.log('listening'))`
}

/** Sends `input` to a Unix socket on the host, and returns the answer. */
export function ask(box, path, input) {
  const code = `const socket = require('net').connect(process.argv[1]).on('error', () => process.exit())
    process.stdin.pipe(socket).pipe(process.stdout)`
  return box.exec(process.execPath, ['-e', code, path], { input }).stdout
}
