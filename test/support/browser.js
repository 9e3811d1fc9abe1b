import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'

/** It calls no host but the one that it is sent to. */
export const OFFLINE = [
  '--no-sandbox',
  '--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1',
]

export function findChromium() {
  return execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
}

export function launchChromium(env, executablePath = findChromium()) {
  return chromium.launch({ executablePath, args: OFFLINE, env })
}
