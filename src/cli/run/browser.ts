import { spawn } from 'node:child_process'

/** Limits the pages that an agent can open to enough for a few attempts at logging in. */
let pagesLeft = 5

/**
 * Opens a URL in the user's browser. It must be HTTPS, unless it is pawl's own (`isOwn`). Without a browser nothing
 * happens, and the user can copy the link from the agent's screen.
 */
export function openInBrowser(url: string, isOwn = false): void {
  if (!(isOwn || /^https:\/\/[!-~]+$/.test(url)) || pagesLeft-- <= 0) return
  const opener = process.env.BROWSER?.split(':')[0] || (process.platform === 'darwin' ? 'open' : 'xdg-open')
  spawn(opener, [url], { stdio: 'ignore', detached: true })
    .on('error', () => undefined)
    .unref()
}
