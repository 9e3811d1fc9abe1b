// Comments on lines, in real Chromium.
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { startUi, visit } from '../support/page.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const HOSTILE = '<img src=x onerror=alert(1)>'

const stored = (box) =>
  JSON.parse(box.ok('comment', 'ls', '--all', '--json')).map(
    ({ path, line, side, text, status }) => `${path}:${line} ${side} ${status}: ${text}`,
  )
const card = (page, id) => page.getByRole('article', { name: `Comment ${id}` })
const field = (page) => page.getByRole('textbox', { name: /^Your comment/ })
/** The text of the line that a comment is below. */
const lineAbove = (page, id) => page.locator('[data-index]', { has: card(page, id) }).locator('.line .text')

test('a reviewer comments by keyboard and by mouse while the file changes, loses no draft, and resolves', async () => {
  const box = new Playground(`${REPOSITORY}; seq -f 'row %g' 400 > rows`)
  box.inside("sed -i 's/^row 2$/second/; /^row 300$/d' rows; seq -f 'tail %g' 500 > tail")
  const page = await visit(box, (await startUi(box)).url)
  await page.locator('.line.added', { hasText: 'second' }).waitFor()

  await page.keys('P')
  for (const text of ['@@', 'row 1', 'row 2']) {
    await page.locator('.line[aria-current=true]', { hasText: text }).waitFor()
    await page.keys('ArrowDown')
  }
  await page.keys('c')
  await field(page).waitFor()
  await page.keyboard.type('Why a word? x A')
  // The agent moves the line while the reviewer types.
  const reloaded = page.waitForResponse(/\/comments/)
  box.inside("sed -i '1i top' rows")
  await reloaded
  await page.keys('Enter')
  await page.keyboard.type(HOSTILE)
  await page.keys('Control+Enter')
  await card(page, 1).getByText('waits for an agent').waitFor()
  await expect.poll(() => lineAbove(page, 1).allTextContents()).toEqual(['second'])
  expect(await card(page, 1).locator('p').textContent()).toBe(`Why a word? x A\n${HOSTILE}`)

  await page.button('Comment on deleted line 300').click()
  await field(page).fill('x'.repeat(4001))
  await page.shows('Too long by 1')
  expect(await page.button('Comment').isDisabled()).toBe(true)
  await field(page).fill('Keep this row.')
  await page.keys('Escape')
  await page.reload()
  await page.shows('1 open comment · 1 unsent draft')
  await page.button('Comment').click()
  await expect.poll(() => lineAbove(page, 2).allTextContents()).toEqual(['row 300'])
  expect(stored(box)).toEqual([`rows:3 new open: Why a word? x A\n${HOSTILE}`, 'rows:300 old open: Keep this row.'])
  await page.getByRole('option', { name: /rows 2 open comments/ }).waitFor()

  box.ok('comment', 'add', 'rows:100', 'Far from any change.')
  box.ok('comment', 'add', 'tail:450', 'Far down.')
  await card(page, 3).getByText('row 99').waitFor()
  await page.shows('4 open comments')
  await page.keys('C')
  await page.button('tail:450').press('Enter')
  await expect.poll(() => lineAbove(page, 4).allTextContents()).toEqual(['tail 450'])
  await page.keys('Tab', 'Enter')
  await page.getByRole('dialog', { name: 'Resolve comment 4?' }).waitFor()
  await page.keys('Control+Enter')
  await page.shows('3 open comments · 1 resolved')

  // Comments outlast the changes that they are about.
  box.ok('discard', 'rows', 'tail')
  await page.shows('No files are pending')
  await page.keys('C')
  await card(page, 1).getByText('line has changed').waitFor()
  await card(page, 4).getByRole('button', { name: 'Reopen' }).click()
  await page.shows('4 open comments')

  box.inside('echo again >> rows')
  const { token } = JSON.parse(box.ok('token', 'create', '--role', 'viewer', '--json'))
  await page.goto(`${new URL(page.url()).origin}/#token=${token}`)
  await page.shows(/· viewer/)
  await page.locator('.line.added', { hasText: 'again' }).waitFor()
  await page.keys('c')
  expect(await card(page, 3).getByRole('button', { name: 'Resolve' }).isDisabled()).toBe(true)
  expect([await field(page).count(), await page.getByRole('button', { name: /^Comment on/ }).count()]).toEqual([0, 0])
})

test('a comment from the page reaches Claude Code at work, and stays open after its fix', async () => {
  const { box, script, headless, write, requests } = await withAgent('claude')
  script({
    PLAY: [
      write('made.js', 'var x = 1\n'),
      { shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' },
      { repeat: 'sed -i s/var/const/ made.js' },
    ],
  })
  const running = box.start(box.bin, ['run', 'claude', ...headless('PLAY')])
  running.child.stdin.end()
  await expect.poll(() => requests().length).toBe(2)
  const page = await visit(box, (await startUi(box)).url, { viewport: { width: 390, height: 800 } })
  await page.button('Comment on line 1').click()
  await field(page).fill('Please run sed -i s/var/const/ made.js')
  await page.button('Comment').click()
  await page.shows('waits for an agent')
  box.inside('touch /dev/shm/go')
  expect((await running.ended).status).toBe(0)
  await page.shows('1 open comment')
  await page.keys('C')
  await page.shows(/sent to claude-/)
  await page.shows('line has changed')
  expect(box.inside('cat made.js')).toBe('const x = 1\n')
})
