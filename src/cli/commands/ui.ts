import { randomBytes } from 'node:crypto'
import { isatty } from 'node:tty'
import { type Command, Option } from 'commander'
import { Pawl } from '../../client/pawl.ts'
import { DEFAULT_WORKSPACE, isName } from '../../model/names.ts'
import type { Role } from '../../model/roles.ts'
import { type Common, connection, inWorkspace, openWorkspace, pawl, projectOf, usualWorkspace } from '../context.ts'
import { print, say } from '../output.ts'
import { openInBrowser } from '../run/browser.ts'
import { ownDaemon, serveUntilInterrupted } from '../serving.ts'

/** A fixed address, so that the browser remembers the theme, which it stores by origin. */
const USUAL_ADDRESS = '127.0.0.1:7412'
/**
 * The lifetime of the page's token. It limits a token that is never revoked, as when both this process and the daemon
 * are killed.
 */
const TOKEN_SECONDS = 7 * 86_400

export function ui(program: Command): void {
  inWorkspace(program.command('ui').description('review the work in a browser, until interrupted'))
    .addOption(new Option('--role <role>', 'what the page may do').choices(['viewer', 'reviewer']).default('reviewer'))
    .option(
      '--listen <host:port>',
      `on loopback; port 0 takes any (default: ${USUAL_ADDRESS}, or any port if that is in use)`,
    )
    .option('--no-open', 'only print its address')
    .action(async (options: Common & { role: Role; listen?: string; open: boolean }) => {
      const { id } = await firstShown(options)
      const { url: remote } = connection()
      if (remote) {
        print(`${remote.href.replace(/\/?$/, '/')}#workspace=${id}`)
        return say('the page asks for your token')
      }
      const daemon = ownDaemon()
      const { tokens } = new Pawl(daemon)
      const { actor } = await daemon.json('GET /identity')
      const made = await tokens.create({
        name: isName(actor) ? actor : undefined,
        role: options.role,
        ttlSeconds: TOKEN_SECONDS,
      })
      const ticket = { code: randomBytes(24).toString('base64url'), token: made.token }
      try {
        await serveUntilInterrupted(
          daemon,
          { listen: options.listen, usual: USUAL_ADDRESS, ticket, lent: made.id },
          (url) => {
            print(`${url}/#token=${made.token}&workspace=${id}`)
            say(`whoever has this link is a ${options.role}; Ctrl-C ends it`)
            if (options.open && isatty(1)) openInBrowser(`${url}/#ticket=${ticket.code}&workspace=${id}`, true)
          },
        )
      } finally {
        if (await daemon.isUp()) await tokens.revoke(made.id).catch(() => undefined)
      }
    })
}

/** Picks the workspace that the page opens with. It does not create `default` if the project has other workspaces. */
async function firstShown(options: Common): Promise<{ id: number }> {
  const isNamed = options.workspace ?? usualWorkspace()
  const all = isNamed ? [] : await pawl().workspaces.list({ project: projectOf(options) })
  return all.find(({ name }) => name === DEFAULT_WORKSPACE) ?? all.at(-1) ?? openWorkspace(options)
}
