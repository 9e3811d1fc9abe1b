import { spawn } from 'node:child_process'
import { delimiter } from 'node:path'

/** Windows's own `start` is not used, because cmd.exe would take an `&` in the URL for the start of a command. */
const OPENERS: Partial<Record<NodeJS.Platform, [string, ...string[]]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
}

/** Limits the pages that an agent can open to enough for a few attempts at logging in. */
let pagesLeft = 5

/**
 * Opens a URL in the user's browser. It must be HTTPS, unless it is pawl's own (`isOwn`). Without a browser nothing
 * happens, and the user can copy the link from the agent's screen.
 */
export function openInBrowser(url: string, isOwn = false): void {
  if (!(isOwn || /^https:\/\/[!-~]+$/.test(url)) || pagesLeft-- <= 0) return
  const chosen = process.env.BROWSER?.split(delimiter)[0]
  const [opener, ...args] = chosen ? [chosen] : (OPENERS[process.platform] ?? ['xdg-open'])
  spawn(opener, [...args, url], { stdio: 'ignore', detached: true })
    .on('error', () => undefined)
    .unref()
}
