// The review page at a phone's width, its contrast, and what it does when links and connections end.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startUi, visit } from '../support/page.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { COUNTER } from '../support/sdk.ts'

const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true }
const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8')

/** The controls that stick out to the left or right of the screen. */
const cutOff = (page) =>
  page.evaluate(() =>
    [...document.querySelectorAll('button, a, input, select, .badge')]
      .filter((each) => each.getBoundingClientRect().left < 0 || each.getBoundingClientRect().right > 390.5)
      .map((each) => each.outerHTML),
  )

/** How many of the views' tabs are in each row. */
const tabsPerRow = (page) =>
  page
    .getByRole('tablist', { name: 'Views' })
    .evaluate(({ children }) => [...Map.groupBy(children, (tab) => tab.offsetTop).values()].map((row) => row.length))

/** How many pixels of an element's height are on the screen, after clipping by whatever scrolls around it. */
const heightInSight = (locator) =>
  locator.evaluate(
    (element) =>
      new Promise((resolve) =>
        new IntersectionObserver(([seen]) => resolve(seen.intersectionRect.height)).observe(element),
      ),
  )

/** The texts that axe-core finds to have a contrast below 4.5 to 1, in the light theme or the dark. */
async function faintTexts(page) {
  const faint = []
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme })
    const { violations, passes } = await page.evaluate(() => axe.run({ runOnly: ['color-contrast'] }))
    expect(passes[0].nodes.length).toBeGreaterThan(5)
    for (const { html, any } of violations.flatMap(({ nodes }) => nodes))
      faint.push(`${colorScheme} ${any[0].data.contrastRatio} ${html}`)
  }
  return faint
}

test('on a phone, every view fits and can be read, and a review goes from a question to an apply', async () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env`)
  box.inside(
    'seq 200 > lib/alpha; echo two > lib/beta; rm numbers; echo new > new; echo Tip. | pawl note --source ingested memory/tip.md',
  )
  box.ok('check', 'unit', '--', 'cat', 'lib/beta')
  box.pawl('check', 'lint', '--', 'false')
  box.ok('fork', 'other')
  box.inside('echo forked > new', '-w', 'other')
  box.ok('run', '--detach', 'node', '-e', COUNTER)
  box.ok('preview', '3000', '--public')
  const page = await visit(box, (await startUi(box)).url, PHONE)
  await page.evaluate(AXE)
  const tab = (name) => page.getByRole('tab', { name }).first()
  const diff = page.getByLabel('Diff', { exact: true })
  await diff.waitFor()
  const step = box.start(box.bin, ['run', '--', 'cat', '.env'])
  await page.shows('wants to read .env')

  expect(await page.getByRole('listbox', { name: 'Steps' }).isVisible()).toBe(false)
  expect(await heightInSight(diff)).toBeGreaterThan(200)
  expect(await tabsPerRow(page)).toEqual([4, 4])
  expect([...(await cutOff(page)), ...(await faintTexts(page))]).toEqual([])
  await page.getByRole('option', { name: /lib\/ ?alpha/ }).tap()
  await page.locator('.line.added').first().waitFor()
  expect(await heightInSight(diff)).toBeGreaterThan(844 / 2)
  expect(await heightInSight(page.button('Allow once'))).toBeGreaterThanOrEqual(32)
  await page.button('Next').tap()
  await page.locator('.line.added', { hasText: 'two' }).waitFor()
  await page.getByTitle('Back to the list').tap()
  expect(await heightInSight(page.getByRole('listbox', { name: 'Files' }))).toBeGreaterThan(90)
  await page.button('Allow once').tap()
  expect(await step.ended).toMatchObject({ status: 0, stdout: 'A=1\n' })

  await tab('Previews').tap()
  const command = await page.getByLabel('Port 3000').locator('code').boundingBox()
  expect(command.width).toBeGreaterThan(300)
  await page.getByText('Does your browser warn').tap()
  const views = {
    Previews: 'Firefox',
    Checks: 'It failed',
    Inbox: 'Tip.',
    Access: 'No host',
    Forks: 'forked',
    History: 'exit 1',
  }
  for (const [name, text] of Object.entries(views)) {
    await tab(name).tap()
    await page.getByRole('tabpanel').getByText(text).filter({ visible: true }).first().waitFor()
    expect([...(await cutOff(page)), ...(await faintTexts(page))], name).toEqual([])
  }
  await page.getByRole('option', { name: /exit 1/ }).tap()
  await page.getByRole('heading', { name: 'false' }).waitFor()
  expect((await page.getByRole('tablist', { name: 'Views' }).boundingBox()).height).toBeLessThan(80)
  expect(await tabsPerRow(page)).toEqual([5, 4])
  // A long project name gives way to the workspace's.
  const widthOfName = async () => (await page.getByLabel('Workspace', { exact: true }).boundingBox()).width
  const whole = await widthOfName()
  await page.locator('.bar .project').evaluate(({ firstChild }) => firstChild.appendData('-long'.repeat(10)))
  expect(await widthOfName()).toBe(whole)
  expect(await cutOff(page)).toEqual([])

  // In a wide window the history is beside the view, with a failed step's badges on the chosen row.
  await page.setViewportSize({ width: 1280, height: 800 })
  await tab('History').waitFor({ state: 'detached' })
  await page.getByRole('option', { name: /exit 1/, selected: true }).waitFor()
  expect(await faintTexts(page)).toEqual([])
  await page.setViewportSize(PHONE.viewport)

  await tab('History').waitFor()
  await page.keys('0', '/')
  await page.keyboard.type('seq 200')
  await page.keys('Enter', 'Home')
  await page.getByRole('heading', { name: /seq 200/ }).waitFor()
  await page.keys('1')

  // A finger has just been on the dialog's button. A later tap on the same spot must still confirm.
  await page.button('Apply all').tap()
  const confirm = page.getByRole('dialog').getByRole('button', { name: 'Apply all' })
  await confirm.evaluate((button) => {
    const { x, y, width, height } = button.getBoundingClientRect()
    const spot = { bubbles: true, pointerType: 'touch', clientX: x + width / 2, clientY: y + height / 2 }
    button.dispatchEvent(new PointerEvent('pointerdown', spot))
  })
  expect(await cutOff(page)).toEqual([])
  const tapAgain = async () => {
    if (await confirm.isVisible()) await confirm.tap()
    return box.host('cat lib/beta')
  }
  await expect.poll(tapAgain, { interval: 1200 }).toBe('two\n')
})

test('with the keyboard alone: signing in with the link, previews and their certificate, and the end of `ui`', async () => {
  const box = new Playground()
  box.ok('create', 'first')
  box.ok('create', 'shop')
  const server = box.json('run', '-w', 'shop', '--detach', 'node', '-e', COUNTER)
  const ui = await startUi(box, '-w', 'shop')
  const { origin, host } = new URL(ui.url)
  const page = await visit(box, origin)
  const paste = async (text) => {
    await page.getByLabel('Token').selectText()
    await page.keyboard.insertText(text)
    await page.keys('Enter')
  }
  const confirm = async (name) => {
    await page.button(name).press('Enter')
    await page.keys('Control+Enter')
  }
  await paste(`${origin}/#workspace=2`)
  await page.shows('that link holds no token')
  await paste(`${origin}/#token=pawl_wrong`)
  await page.shows('unknown, revoked or expired')
  await paste(` ${ui.url.slice(0, 50)}\n${ui.url.slice(50)}\nwhoever has this link is a reviewer`)
  await page.shows('Work in shop')
  expect(page.url()).not.toContain('pawl_')

  await page.keys('5')
  const link = page.getByLabel('Port 3000').getByRole('link')
  await confirm('Get a link')
  const url = await link.getAttribute('href')
  await page.getByText('Does your browser warn').press('Enter')
  const [saved] = await Promise.all([page.waitForEvent('download'), page.keys('Tab', 'Enter')])
  await saved.saveAs(join(box.project, saved.suggestedFilename()))
  const advice = await page.getByText('curl --cacert').textContent()
  expect(box.host(advice.replace('URL', `'${url}'`))).toBe('hit 1')
  const inHelp = /curl --cacert .*/.exec(box.ok('preview', '--help'))[0]
  expect(box.host(inHelp.replace('URL', `'${url}'`))).toBe('hit 2')

  box.ok('preview', '-w', 'shop', '3000', '--stop')
  await link.waitFor({ state: 'detached' })
  await confirm('Get a link')
  expect(await link.getAttribute('href')).not.toContain(new URL(url).host)
  await confirm('Stop')
  await link.waitFor({ state: 'detached' })
  expect(box.json('preview', '-w', 'shop')).toEqual([])
  await confirm('Get a link')
  await link.waitFor()
  box.ok('kill', '-w', 'shop', String(server.step))
  await page.shows('nothing listens now')
  expect(await link.count()).toBe(0)

  ui.child.kill('SIGINT')
  await page.shows('run it again and open its new link')
  expect(await page.getByText('reconnecting').count()).toBe(0)
  const again = await startUi(box, '-w', 'first', '--listen', host)
  await paste(again.url)
  await page.shows('Work in first')
  expect(await page.getByText('Disconnected').count()).toBe(0)
})
