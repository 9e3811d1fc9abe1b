import { readFileSync } from 'node:fs'
import type { Command } from 'commander'
import { Connection } from '../../client/connection.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { SSH_PROTOCOL } from '../../protocol/ssh.ts'
import { type Common, connection, openWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say, write } from '../output.ts'
import { blockFor, domainOf, labelsOf } from '../ssh/config.ts'
import { findEditor, openFolder } from '../ssh/editors.ts'
import { install } from '../ssh/install.ts'

export function sshConfig(program: Command): void {
  workspaceVerb(program, 'ssh-config', "print the OpenSSH settings for a workspace's SSH endpoint")
    .option('--install', 'make every workspace known to your ssh, with one line in ~/.ssh/config')
    .action(async (options: Common & { install?: boolean }) => {
      const { host } = await hostFor(options)
      const config = blockFor(connection(), host)
      if (options.install) installAndTell()
      if (options.json) printJson({ host, config })
      else if (options.install) say(`connect with \`ssh ${host}\``)
      else write(1, config)
    })
}

export function open(program: Command): void {
  workspaceVerb(program, 'open', 'open a workspace in VS Code, Cursor or Zed')
    .option('--editor <name>', 'code, cursor or zed (default: $VISUAL, $EDITOR, or the first that is installed)')
    .action(async (options: Common & { editor?: string }) => {
      const editor = findEditor(options.editor)
      const { host, directory } = await hostFor(options)
      installAndTell()
      await openFolder(editor, host, directory)
      if (options.json) printJson({ host, directory, editor: editor.name })
      else say(`opened ${host} in ${editor.name}; what you save there is pending, like any other change`)
    })
}

/** OpenSSH's `ProxyCommand`, which joins its standard streams to a workspace's SSH endpoint. */
export function sshProxy(program: Command): void {
  program
    .command('ssh-proxy <host>', { hidden: true })
    .description("connect stdin and stdout to a workspace's SSH endpoint")
    .option('--home <dir>', "the local daemon's PAWL_HOME")
    .option('--url <url>', 'the URL of a served daemon')
    .option('--token-file <file>', 'read the token from this file, and not from PAWL_TOKEN')
    .action(async (host: string, { home, url, tokenFile }: { home?: string; url?: string; tokenFile?: string }) => {
      const daemon = new Connection('cli', { home, url, token: tokenFile && readFileSync(tokenFile, 'utf8').trim() })
      // Windows's OpenSSH starts this without a shell, so the quotes around the name are still there.
      const labels = host.toLowerCase().replace(/^'|\.[^.]*$/g, '')
      const workspace = (await daemon.json('GET /overview')).find((each) => labelsOf(each) === labels)
      if (!workspace)
        throw new PawlError('not-found', `no workspace has the host name ${host}`, {
          hint: prose`it may have been removed; ${cli`ssh-config`} prints a workspace's name`,
        })
      const socket = await daemon.upgrade(`/workspaces/${workspace.id}/ssh`, SSH_PROTOCOL)
      // Whichever side breaks off, `ssh` reports it.
      await new Promise<unknown>((done) => {
        process.stdin.on('error', done).pipe(socket.setNoDelay()).pipe(process.stdout.on('error', done))
        socket.on('error', () => undefined).on('close', () => process.stdout.write('', done))
      })
    })
}

async function hostFor(options: Common): Promise<{ host: string; directory: string }> {
  if (connection().inside)
    throw new PawlError('forbidden', 'SSH leads into a workspace from outside', {
      hint: 'ask the user to run this, outside the workspace',
    })
  const workspace = await openWorkspace(options)
  return { host: `${labelsOf(workspace)}.${domainOf(connection())}`, directory: workspace.directory }
}

function installAndTell(): void {
  const changed = install(connection())
  if (changed) say(`added an Include line to ${changed}`)
}
