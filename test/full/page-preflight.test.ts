// The review page says what an apply would run into, resolves conflicts, and shows Git's changes and the goal.
import { expect, test } from 'vitest'
import { startUi, visit } from '../support/page.ts'
import { Playground } from '../support/playground.ts'

const GOAL = `# Goal

Make \\\`parse\\\` **fast**

## Acceptance criteria

- See [the spec](https://example.com/spec), not [this](javascript:alert(1)) or [that](/v1/tokens)
- ![a chart](https://example.com/chart.png) <img src=x onerror=alert(1)>
- Three
- The last criterion`

test('conflicts, held-back files and a rejection show before an apply, and the page gets past each', async () => {
  const box = new Playground()
  box.inside(`sed -i 's/^2$/agent/; s/^20$/agent too/' numbers; echo agent > lib/alpha
    printf '#!/bin/sh\\necho hooked\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
  box.host(`sed -i 's/^2$/user/; s/^20$/user \\xe9/' numbers; rm lib/alpha`)
  box.ok('approve', '--reject', '-m', 'too <b>bold</b>')
  const page = await visit(box, (await startUi(box)).url)
  const [panel, dialog] = [page.getByRole('region', { name: 'Before you apply' }), page.getByRole('dialog')]
  await panel.getByText('2 conflicts with your files').waitFor()
  expect(await panel.innerText()).toMatch(/rejected this work: “too <b>bold<\/b>”.*1 change held back.*pre-commit/s)
  expect(await panel.innerText()).not.toContain('pawl ')
  expect(await page.button('Apply anyway').isDisabled()).toBe(true)
  await page.keys('A')
  await dialog.getByText(/will be refused.*Approve it first/).waitFor()
  await page.keys('Escape', 'v', 'Control+Enter')
  await panel.getByText('rejected this work').waitFor({ state: 'detached' })
  await page.keys('A')
  await dialog.getByText('lib/alpha, numbers have conflicts').waitFor()
  await page.keys('Escape')

  // With the mouse.
  await panel.getByRole('listitem').filter({ hasText: 'lib/alpha' }).getByRole('button', { name: 'Resolve' }).click()
  await dialog.getByRole('radio', { name: 'Yours It was deleted' }).check()
  await dialog.getByRole('button', { name: 'Resolve' }).click()
  await panel.getByText('1 conflict with your files').waitFor()

  // With the keyboard. The dialog stays open while a clash has no choice.
  await page.keys('R')
  await dialog.getByText('agent too', { exact: true }).first().waitFor()
  await page.keys('ArrowDown', 'ArrowDown', 'Control+Enter')
  expect(await dialog.isVisible()).toBe(true)
  await page.keys('ArrowUp')
  await dialog.getByLabel('The text for line 20').waitFor()
  await dialog.getByText('user \\xe9', { exact: true }).waitFor()
  await page.keys('Tab', 'Control+End', 'Shift+ArrowUp')
  await page.keyboard.type('my own\nlines')
  await page.keys('Control+Enter')
  await panel.getByText('conflict').waitFor({ state: 'detached' })
  expect(box.host('grep -a [a-z] numbers | cat -v')).toBe('user\nuser M-i\n')

  await page.keys('A')
  await dialog.getByText('It holds back 1 change: .git/hooks/pre-commit').waitFor()
  await page.keys('Control+Enter')
  await page.shows('Applied numbers')
  expect(box.host('grep -a [a-z] numbers | cat -v; ls lib; ls .git/hooks | grep -v sample || true')).toBe(
    'user\nagent\nuser M-i\nmy own\nlines\nbeta\n',
  )

  // Naming a held-back file applies it, so even a deliberate click on its Apply asks first.
  await page.getByRole('option', { name: /^added .*pre-commit/ }).click()
  await page.getByLabel('Diff').getByText('hooked').waitFor()
  await page.button('Apply').click()
  await dialog.getByText(/holds back .git\/hooks\/pre-commit/).waitFor()
  await page.keys('Escape')
  // Nothing is applied before the dialog has shown it.
  await page.route('**/diff', (route) => route.abort())
  await page.button('Apply anyway').press('Enter')
  await dialog.waitFor()
  await page.keys('Control+Enter')
  await page.shows('the change was not shown yet')
  await page.unroute('**/diff')
  await page.button('Apply anyway').press('Enter')
  await dialog.getByText('hooked').waitFor()
  await page.keys('Control+Enter')
  await page.shows('No files are pending')
  expect(box.host('.git/hooks/pre-commit')).toBe('hooked\n')
})

test('the page renders the goal, lists the commits that an apply delivers, and offers a way past commits that conflict', async () => {
  const box = new Playground()
  box.host(`mkdir -p .agent/goals; echo "${GOAL}" > .agent/goals/goal.md; git add .; git commit -qm goal`)
  box.inside(`echo agent > lib/alpha; git commit -qam 'Speed up <i>alpha</i>' -m 'Because it was slow.'; git tag v1`)
  const page = await visit(box, (await startUi(box)).url, { viewport: { width: 390, height: 800 } })
  const [panel, goal] = ['Before you apply', 'Goal'].map((name) => page.getByRole('region', { name }))
  await page.locator('h1 strong', { hasText: 'fast' }).waitFor()
  expect(await page.locator('h1').innerText()).toBe('Make parse fast')
  await page.button('Show the whole goal').press('Enter')
  await page.button('Show less').waitFor()
  expect(await goal.getByRole('listitem').count()).toBe(4)
  expect(await goal.locator('a').evaluateAll((links) => links.map(({ href }) => href))).toEqual([
    'https://example.com/spec',
  ])
  expect(await goal.innerText()).toContain('[image: a chart] <img src=x onerror=alert(1)>')

  await panel.getByText('1 commit to main, tag v1 created').press('Enter')
  await panel.getByText('Tag v1 is created at').waitFor()
  await panel.getByText('Speed up <i>alpha</i>').press('Enter')
  await panel.getByText('Because it was slow.').waitFor()
  await panel.getByText('lib/alpha').waitFor()
  expect(await page.evaluate(() => document.querySelector('.panel').scrollWidth)).toBeLessThanOrEqual(390)

  box.host('echo user > lib/alpha; git commit -qam mine')
  await page.reload()
  await panel.getByText("The workspace's commits on main conflict with yours").waitFor()
  await page.button('Start the rebase').press('Enter')
  await page.keys('Control+Enter')
  await panel.getByText('the workspace is in the middle of a rebase').waitFor()
  expect(await page.locator('.review').innerText()).not.toContain('rebase-merge/')
  box.inside('git rebase --abort; rm numbers')
  await page.getByRole('option', { name: 'deleted numbers' }).waitFor()
  await page.button('Let the workspace win').press('Enter')
  await page.getByRole('list', { name: 'Files to delete' }).getByText('numbers').waitFor()
  await page.keys('Control+Enter')
  await page.shows('No files are pending')
  expect(box.host('cat lib/alpha; git log --format=%s -2')).toBe('agent\nSpeed up <i>alpha</i>\nmine\n')
  await expect.poll(() => page.button('Apply all').isDisabled()).toBe(true)

  await page.evaluate(() => (location.hash = 'tab=step&step=1:1'))
  await page.getByRole('tab', { name: 'Git' }).press('Enter')
  await page.getByRole('region', { name: 'Git' }).getByText('Speed up <i>alpha</i>').waitFor()
})
