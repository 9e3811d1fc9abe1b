// Opens the review page in real Chromium.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { findChromium, launchChromium } from './browser.js'

/** It fails the test if the page asks a server for anything other than its own or those `elsewhere`, throws, or opens a box of its own. */
export async function visit(box, url, { elsewhere = [], ...options } = {}) {
  const browser = await launchChromium(box.env, chromiumIn(box))
  const page = await browser.newPage({ ignoreHTTPSErrors: true, ...options })
  const mishaps = []
  const own = url.startsWith('file:') ? url : new URL(url).origin
  page.on(
    'request',
    (request) =>
      [own, ...elsewhere].some((origin) =>
        request
          .url()
          .replace(/^blob:/, '')
          .startsWith(origin),
      ) || mishaps.push(request.url()),
  )
  page.on('pageerror', (error) => mishaps.push(error.stack)).on('dialog', (dialog) => mishaps.push(dialog.message()))
  page.on('console', (line) => /Content Security Policy/.test(line.text()) && mishaps.push(line.text()))
  onTestFinished(async () => {
    await browser.close()
    expect(mishaps).toEqual([])
  })
  await page.goto(url)
  return Object.assign(page, {
    shows: (text) => page.getByText(text).first().waitFor(),
    button: (name) => page.getByRole('button', { name, exact: true }),
    keys: async (...keys) => {
      for (const key of keys) await page.keyboard.press(key)
    },
  })
}

export async function startUi(box, ...flags) {
  const ui = box.start(box.bin, ['ui', '--listen', '127.0.0.1:0', ...flags])
  return { ...ui, url: String((await once(ui.child.stdout, 'data'))[0]).trim() }
}

/** A playground with an agent has a network of its own, and the browser has to start in there. */
function chromiumIn({ prefix, root }) {
  if (!prefix?.length) return findChromium()
  const script = join(root, 'chromium')
  writeFileSync(script, `#!/bin/sh\nexec ${prefix.join(' ')} '${findChromium()}' "$@"\n`, { mode: 0o755 })
  return script
}
