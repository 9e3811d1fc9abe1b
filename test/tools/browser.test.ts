// Opt-in, with `npm run test:tools`.
import { describe, expect, test } from 'vitest'
import { OFFLINE } from '../support/browser.js'
import { CHECKOUT } from '../support/playground.ts'
import { routine } from '../support/routine.ts'
import { developer, SHELLS } from './developer.ts'

const PAGE = {
  'page.html': '<button onclick="this.textContent = 6 * 7"></button><script>document.write(2 + 3)</script>',
}

describe.each(Object.entries(SHELLS))('in %s', (_, shell) => {
  test('Playwright drives Chromium', () => {
    const box = developer({
      ...PAGE,
      'click.mjs': `import { chromium } from 'playwright-core'
        const browser = await chromium.launch({ executablePath: process.argv[2], args: ${JSON.stringify(OFFLINE)} })
        const page = await browser.newPage()
        await page.goto(new URL('page.html', import.meta.url).href)
        await page.click('button')
        console.log(await page.textContent('button'))
        await browser.close()`,
    })
    box.host(`mkdir node_modules; cp -r '${CHECKOUT}/node_modules/playwright-core' node_modules`)
    expect(routine(box, 'node click.mjs "$(command -v chromium)"', shell)).toBe('42\n')
  })

  test('Chromium starts afresh where the host has its profile', () => {
    const box = developer(PAGE)
    const profile = 'cd ~/.config/chromium; find . -type f -exec cksum {} + | sort'
    const before = box.host(profile)
    const flags = OFFLINE.map((flag) => `'${flag}'`).join(' ')
    expect(routine(box, `chromium --headless ${flags} --dump-dom "file://$PWD/page.html"`, shell)).toContain(
      '</script>5',
    )
    expect(box.host(profile)).toBe(before)
  })
})
