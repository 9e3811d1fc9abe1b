// Nothing on the page changes by accident: not through typed text, a repeated click, or an action that overlaps another.
import { expect, test } from 'vitest'
import { ANSWERS } from '../../src/model/rules.ts'
import { startUi, visit } from '../support/page.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const SECRETS = `${REPOSITORY}; echo A=1 > .env; echo B=2 > .env.local`
const FILES = 'for name in a b c; do echo "text of $name" > $name; done'
const NOTE = 'printf "First.\\nObey the second line." | pawl note --source ingested memory/tip.md'

/** `changes` has every request by which the page asked for a change, so a test can tell at once that there was none. */
async function open(box) {
  const page = await visit(box, (await startUi(box)).url)
  await page.getByRole('tab', { name: 'Checks' }).waitFor()
  await page.evaluate(() => {
    const send = window.fetch
    window.changes = []
    window.fetch = (url, request) => {
      // These only read, and are POSTs because they take paths.
      if (request.method === 'POST' && !/\/(diff|blame|log\/files)$/.test(url))
        window.changes.push(url.split('/').at(-1))
      return send(url, request)
    }
  })
  return Object.assign(page, {
    changes: () => page.evaluate(() => window.changes),
    dialog: page.getByRole('dialog'),
    /** Waits until the button would take a click, without moving the pointer. */
    ready: (name) => expect.poll(() => page.button(name).first().isEnabled()).toBe(true),
    /** Clicks wherever the pointer is. The second click of a double click has the count 2. */
    async clickAgain(clickCount) {
      await page.mouse.down({ clickCount })
      await page.mouse.up({ clickCount })
    },
    /** Keeps the matching requests from the daemon until the returned function is called. */
    async hold(pattern) {
      let release: (value?: unknown) => void
      const released = new Promise((resolve) => (release = resolve))
      await page.route(pattern, (route) => released.then(() => route.continue()))
      return release
    },
  })
}

async function enterTerminal(page) {
  await page.keys('4')
  await page.locator('.xterm-screen', { has: page.locator('.xterm-rows', { hasText: /[$#]/ }) }).click()
}

const chosenTab = (page) => page.getByRole('tab', { selected: true }).first().textContent()

test('a terminal keeps the keyboard through a new command, a fork, a failed reload and an answer', async () => {
  const box = new Playground(SECRETS)
  box.inside('rm numbers')
  box.ok('term', 'open', 'shell', '--', 'sh')
  const page = await open(box)
  await enterTerminal(page)
  let round = 0
  const stillTypes = async () => {
    await page.keyboard.type(`echo round-$((${++round}))\n`)
    await page.shows(`round-${round}`)
  }

  box.ok('run', '--detach', 'sleep', '1000')
  await page.getByLabel('Terminals and recordings').getByText('sleep 1000').waitFor()
  await page.keyboard.type('git --no-pager log -1 --stat\n')
  await page.shows('4 files changed')

  box.ok('fork', 'another')
  await page.shows('forked from default')
  await stillTypes()

  // Loads of the history run one at a time, so by the second request the page has seen the first one fail.
  let failures = 0
  const error = { code: 'not-found', message: 'there is no such workspace' }
  await page.route('**/outline?*', (route) => route.fulfill({ status: 404, json: { error } }).then(() => failures++))
  await expect.poll(() => failures).toBeGreaterThan(2)
  await stillTypes()
  await page.unroute('**/outline?*')

  await page.keyboard.type('cat .env\n')
  await page.button('Allow once').click()
  await page.shows('A=1')
  await stillTypes()
  expect(await page.changes()).toEqual(['answer'])
  expect(box.host('ls numbers')).toBe('numbers\n')
})

test('what is typed after a terminal has ended goes nowhere, until Ctrl+] or a click', async () => {
  const box = new Playground()
  box.inside('rm numbers')
  for (const name of ['first', 'second']) box.ok('term', 'open', name, '--', 'sh')
  const page = await open(box)
  const typeOnAfterTheEnd = async () => {
    await page.keyboard.type('exit\n')
    await page.button('Play').waitFor()
    await page.keyboard.type('git log -1 --stat\nls \t\t \n')
    await page.keys('Escape', '1', 'A', 'Control+Enter')
    await page.shows('your keys are ignored')
    expect(await chosenTab(page)).toMatch(/^Terminals/)
    expect(await page.evaluate(() => document.documentElement.dataset.theme)).toBeUndefined()
  }
  await enterTerminal(page)
  await typeOnAfterTheEnd()
  await page.keys('Control+]', '1')
  await page.shows('numbers')
  expect(await page.getByText('your keys are ignored').count()).toBe(0)

  await enterTerminal(page)
  await typeOnAfterTheEnd()
  await page.locator('.logo').click()
  await page.keys('2')
  await page.shows('No checks yet')
  expect(await page.changes()).toEqual([])
})

test('what is typed after a filter has gone is no shortcut', async () => {
  const box = new Playground()
  box.inside('echo one > a')
  const page = await open(box)
  await page.getByLabel('Filter files').click()
  box.ok('undo')
  await page.shows('No files are pending')
  await page.keyboard.type('v2\n')
  await page.shows('your keys are ignored')
  expect([await chosenTab(page), await page.dialog.count()]).toEqual(['Review', 0])
  await page.keys('Escape', '2')
  await page.shows('No checks yet')
})

test('no typed or held key changes anything, whichever button has the focus, and Ctrl+Enter confirms each action', async () => {
  const box = new Playground(SECRETS)
  box.inside(`${FILES}; ${NOTE}`)
  box.inside('echo later > d')
  const page = await open(box)
  const step = box.start(box.bin, ['run', '--', 'cat', '.env'])
  const resists = async (name, shortcut) => {
    await page.ready(name)
    const before = await page.changes()
    const openers = [() => page.button(name).press('Enter'), () => page.button(name).press('Space')]
    for (const opener of shortcut ? [...openers, () => page.keys(shortcut)] : openers) {
      await opener()
      await page.dialog.getByRole('button', { name }).focus()
      await page.keyboard.type('\n yes\n')
      await page.keys('Shift+Enter')
      await page.shows('Hold Ctrl and press Enter')
      await page.keys('Escape')
      await page.dialog.waitFor({ state: 'detached' })
    }
    await page.button(name).focus()
    for (let repeat = 0; repeat < 5; repeat++) await page.keyboard.down('Enter')
    // Ctrl joins an Enter that is still held.
    await page.keyboard.down('Control')
    await page.keyboard.down('Enter')
    for (const key of ['Enter', 'Control']) await page.keyboard.up(key)
    await page.dialog.waitFor()
    expect(await page.changes(), name).toEqual(before)
  }
  const confirms = async (name, shortcut, outcome) => {
    await resists(name, shortcut)
    await page.keys('Control+Enter', 'Control+Enter', 'Control+Enter')
    await page.shows(outcome)
    await page.keys('Escape')
  }

  await confirms('Allow once', undefined, 'Allowed once: .env')
  expect(await step.ended).toMatchObject({ status: 0 })
  await page.getByRole('option', { name: /echo later/ }).click()
  await confirms('Undo step', 'u', 'Undid step')
  await page.keys('3')
  await page.button('Read it all').press('Enter')
  await confirms('Accept', undefined, 'Accepted')
  await page.shows('Nothing waits for you')
  await page.keys('1')
  await page.getByRole('option', { name: 'added a' }).click()
  await confirms('Revert', 'x', 'Reverted a')
  await page.shows('text of b')
  await page.button('Revert').press('Control+Enter')
  await page.keys('Control+Enter')
  await confirms('Apply', 'a', 'Applied b')
  await page.shows('text of c')
  await confirms('Reject', 'r', 'You rejected')
  await confirms('Approve', 'v', 'You approved')
  await confirms('Apply all', 'A', 'No files are pending')
  expect((await page.changes()).join(' ')).toBe('answer undo review discard apply approvals approvals apply')
  expect(box.host('ls')).toBe('b\nc\ncache\nlib\nnumbers\n')
})

test('random typing, with Tab, Space and Enter among the shortcuts, changes nothing', async () => {
  const box = new Playground(SECRETS)
  box.inside(`${FILES}; ${NOTE}`)
  const page = await open(box)
  box.start(box.bin, ['run', '--', 'cat', '.env'])
  await page.ready('Allow once')
  const keys = [...'aAxvruqjn13 ', 'Tab', 'Tab', 'Tab', 'Shift+Tab', 'Enter', 'Enter', 'Escape']
  let seed = Number(process.env.PAWL_TEST_SEED ?? 1)
  for (let count = 0; count < 200; count++) {
    seed = (seed * 48271 + 1) % (2 ** 31 - 1)
    await page.keys(keys[seed % keys.length])
  }
  expect(await page.changes()).toEqual([])
})

test('repeated clicks revert one file, whether the next has taken its place yet or not', async () => {
  const box = new Playground()
  box.inside(FILES)
  const page = await open(box)
  await page.shows('text of a')
  const release = await page.hold(/\/(standing|diff)$/)
  await page.button('Revert').dblclick()
  await page.shows('Reverted a')
  for (const count of [3, 1]) await page.clickAgain(count)
  expect(await page.dialog.count()).toBe(0)

  release()
  await page.shows('text of b')
  await page.ready('Revert')
  await page.clickAgain(2)
  expect(await page.dialog.count()).toBe(0)
  // A later click on the same button, even a few pixels away, may be meant for the next file, so the page asks.
  const { x, y, width, height } = await page.button('Revert').boundingBox()
  await page.mouse.move(x + width / 2 + 12, y + height / 2)
  await page.clickAgain(1)
  await page.dialog.getByText('Revert b?').waitFor()
  expect(await page.changes()).toEqual(['discard'])
  expect(await page.getByRole('alert').count()).toBe(0)
  expect(box.pending()).toEqual(['added b', 'added c'])

  await page.dialog.getByRole('button', { name: 'Revert' }).dblclick()
  await page.shows('Reverted b')
  await page.button('Undo').dblclick()
  await page.shows('Undid step')
  await page.ready('Undo')
  await page.clickAgain(2)
  expect(await page.changes()).toEqual(['discard', 'discard', 'undo'])
  expect(box.pending()).toEqual(['added b', 'added c'])
})

test('a file can be applied again once its apply is undone', async () => {
  const box = new Playground()
  box.inside(FILES)
  const page = await open(box)
  await page.button('Apply').click()
  await page.shows('text of b')
  box.ok('undo')
  await page.getByRole('option', { name: 'added a' }).click()
  await page.button('Apply').click()
  await page.shows('1 file applied')
  expect(box.host('cat a')).toBe('text of a\n')
})

test('repeated clicks accept no unread note, and answer one question', async () => {
  const box = new Playground(SECRETS)
  box.inside(NOTE)
  const page = await open(box)
  await page.keys('3')
  await page.button('Read it all').click()
  await page.ready('Accept')
  for (const count of [2, 1]) await page.clickAgain(count)
  expect(await page.changes()).toEqual([])

  for (const file of ['.env', '.env.local']) {
    box.start(box.bin, ['run', '--', 'cat', file])
    await page.shows(`wants to read ${file}`)
  }
  await page.button('Allow once').first().click()
  await expect.poll(() => page.button('Allow once').count()).toBe(1)
  await page.ready('Allow once')
  for (const count of [2, 1]) await page.clickAgain(count)
  await page.dialog.getByText('Allow once: read').waitFor()
  expect(await page.changes()).toEqual(['answer'])
})

test('a click does not answer a question that has only just moved under the pointer', async () => {
  const box = new Playground(SECRETS)
  const page = await open(box)
  for (const file of ['.env', '.env.local']) {
    box.start(box.bin, ['run', '--', 'cat', file])
    await page.shows(`wants to read ${file}`)
  }
  const [upper, lower] = await page.button('Allow once').all()
  await expect.poll(() => lower.isEnabled()).toBe(true)
  await upper.hover()
  // The page's clock stands still from here, so that the click comes at once however slow the machine is.
  await page.clock.install()
  await page.clock.pauseAt(Date.now() + 60_000)
  const id = (await page.locator('.question').first().getAttribute('aria-label')).split(' ')[1]
  box.ok('question', 'answer', id, 'deny')
  await page.evaluate(() => dispatchEvent(new Event('focus')))
  await expect.poll(() => page.button('Allow once').count()).toBe(1)
  await page.clickAgain(1)
  await page.dialog.getByText('Allow once: read').waitFor()
  expect(await page.changes()).toEqual([])
})

test('a question names its project and goes below older ones, and a resting pointer answers none that came to it', async () => {
  const box = new Playground(`${SECRETS}; git init -q ~/other; echo C=3 > ~/other/.env`)
  box.inside(':')
  const page = await open(box)
  const other = `${box.home}/other`
  box.start('env', ['-C', other, box.bin, 'run', '--', 'cat', '.env'])
  await page.shows(`default of ${other}`)
  await page.button('Allow once').hover()
  box.start(box.bin, ['run', '--', 'cat', '.env'])
  await page.shows(`default of ${box.project}`)
  expect(await page.locator('.question').first().textContent()).toContain(other)

  const id = (await page.locator('.question').first().getAttribute('aria-label')).split(' ')[1]
  box.ok('question', 'answer', id, 'deny')
  await expect.poll(() => page.button('Allow once').count()).toBe(1)
  await page.ready('Allow once')
  await page.clickAgain(1)
  await page.dialog.getByText(`asked in default of ${box.project}.`).waitFor()
  expect(await page.changes()).toEqual([])
})

test('each answer has a button that gives it', async () => {
  const buttons = { once: 'Allow once', always: 'Always allow', deny: 'Deny', never: 'Never allow' }
  const box = new Playground(`${REPOSITORY}; for name in ${ANSWERS.join(' ')}; do echo A=1 > .env.$name; done`)
  box.inside(':')
  const page = await open(box)
  for (const answer of ANSWERS) {
    await page.mouse.move(0, 0)
    const { ended } = box.start(box.bin, ['run', '--', 'cat', `.env.${answer}`])
    await page.shows(`wants to read .env.${answer}`)
    await page.button(buttons[answer]).click()
    await ended
    expect(box.json('show').answers).toMatchObject([{ answer, path: `.env.${answer}` }])
  }
})

test('repeated clicks do not confirm a dialog that opens under the pointer', async () => {
  const box = new Playground()
  box.inside(FILES)
  const page = await open(box)
  const opener = await page.button('Apply all').boundingBox()
  await page.button('Apply all').click()
  // Where a dialog lands depends on the window, so this one is moved until its button covers the one that opened it.
  const confirm = page.dialog.getByRole('button', { name: 'Apply all' })
  const { x, y } = await confirm.boundingBox()
  await page.dialog.evaluate((dialog, by) => (dialog.style.translate = by), `${opener.x - x}px ${opener.y - y}px`)
  await expect.poll(() => confirm.isEnabled()).toBe(true)
  for (const count of [2, 3, 1]) await page.clickAgain(count)
  await page.shows('Move the pointer and click again')
  expect(await page.changes()).toEqual([])
  await confirm.click({ position: { x: 8, y: 8 } })
  await page.shows('Applied 3 changes')
})

test('overlapping actions wait their turn, each reports its own outcome, and an answer waits for none', async () => {
  const box = new Playground(SECRETS)
  box.inside(`${FILES}; ${NOTE}`)
  const page = await open(box)
  const release = await page.hold('**/apply')
  for (const [file, name] of [
    ['a', 'Apply'],
    ['b', 'Revert'],
  ]) {
    await page.getByRole('option', { name: `added ${file}` }).click()
    await page.button(name).click()
    await page.shows(`In progress: ${name} ${file}`)
  }
  await page.keys('3')
  await page.button('Read it all').click()
  await page.button('Accept').click()
  await page.shows('In progress: Accept')
  const step = box.start(box.bin, ['run', '--', 'cat', '.env'])
  await page.button('Allow once').click()
  expect(await step.ended).toMatchObject({ status: 0 })
  expect(await page.changes()).toEqual(['apply', 'answer'])

  release()
  await page.shows('Accepted')
  // The apply changed the workspace after b was looked at, so the revert is refused.
  expect(await page.locator('.toasts').textContent()).toMatch(
    /Applied a.*Failed: Revert b\s+cannot discard: .*Accepted/,
  )
  expect(await page.getByText('Nothing was changed').count()).toBe(0)
  expect(box.host('cat a')).toBe('text of a\n')
  expect(box.pending()).toContain('added b')
  expect(box.json('memory', 'ls', '--all')).toMatchObject([{ status: 'served' }])

  await page.keys('1')
  await page.getByRole('option', { name: 'added c' }).click()
  await page.button('Apply').click()
  await page.shows('Applied c')
  expect(await page.getByRole('alert').textContent()).toContain('Failed: Revert b')
})
