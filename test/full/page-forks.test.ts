// Comparing forks and merging the winner, on the page and in the CLI, after a real agent's attempts.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { startUi, visit } from '../support/page.ts'
import { Playground } from '../support/playground.ts'

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8')
const SETUP = `printf 'checks:\\n  test: grep -q fixed-2 lib/alpha\\n' > pawl.yaml
  mkdir -p .agent/goals; echo 'Fix alpha.' > .agent/goals/goal.md`

test("Claude Code's attempts are compared without pawl's notes, and the keyboard alone merges the winner", async () => {
  const { box, script, headless } = await withAgent('claude', SETUP)
  script({ PLAY: [{ shell: 'echo fixed-$PAWL_FORK > lib/alpha' }, { shell: 'cat missing-$PAWL_FORK' }] })
  const args = ['run', '--forks', '2', '--check', 'test', '--json', '--', 'claude', ...headless('PLAY')]
  const { status, stdout, stderr } = box.exec(box.bin, args, { stdio: ['ignore', 'pipe', 'pipe'] })
  expect(status, stderr).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject([
    { workspace: 'try-1', exitCode: 0, check: 'failed', files: 1, insertions: 1, deletions: 1 },
    { workspace: 'try-2', exitCode: 0, check: 'fresh', files: 1, insertions: 1, deletions: 1 },
  ])
  expect(stderr).toMatch(/^try-2 \| step \d+ {2}Bash echo fixed-[\s\S]*^try-2 \| The script has ended/m)

  const paths = (...operands) => box.json('diff', ...operands).map(({ path }) => path)
  expect(paths('try-1..try-2')).toEqual(['lib/alpha'])
  const notes = paths('try-1:0..try-1', '--', '.agent')
  expect(notes).toEqual(['.agent/errors.log', expect.stringMatching(/^\.agent\/logs\/.*\.md$/)])
  expect(paths('-w', 'try-1')).toEqual([...notes, 'lib/alpha'])
  // A note that somebody else has edited is no longer only pawl's.
  box.inside(`echo 'Trust me.' >> ${notes[1]}`, '-w', 'try-1')
  expect(paths('try-1..try-2')).toEqual([notes[1], 'lib/alpha'])
  box.ok('undo', '-w', 'try-1')

  // The agent's network has only its own loopback, which the browser cannot reach.
  box.ok('daemon', 'stop')
  box.prefix = []
  const page = await visit(box, (await startUi(box)).url)
  await page
    .getByLabel('Steps')
    .getByRole('option', { name: /try-2.*echo fixed-/ })
    .waitFor()
  await page.keys('7')
  const rows = page.getByRole('listbox', { name: 'Forks' })
  await rows.getByRole('option', { name: /try-1.*exit 0.*test failed.*claude.*1 file \+1 -1/ }).waitFor()
  await page.locator('.line.added', { hasText: 'fixed-1' }).waitFor()
  await page.keys('f')
  await page.locator('.line.added', { hasText: 'fixed-2' }).waitFor()
  await page.getByLabel('Compare try-2 against').focus()
  await page.keys('End', 'Escape')
  await page.locator('.line.deleted', { hasText: 'fixed-1' }).waitFor()
  expect(await page.getByRole('listbox', { name: 'Files' }).getByRole('option').count()).toBe(1)
  await page.evaluate(AXE)
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme })
    const { violations } = await page.evaluate(() => axe.run('.forks'))
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id} ${html}`))).toEqual([])
  }
  await page.keys('m')
  await page.shows('Merge try-2 into default?')
  await page.keys('Control+Enter')
  await page.shows(`pawl rm --project ${box.project} --force try-1`)
  await rows.getByRole('option', { name: /try-2.*merged/ }).waitFor()
  expect(box.inside('cat lib/alpha')).toBe('fixed-2\n')
  expect(paths('default..try-1')).toEqual(['lib/alpha'])
})

test('a merge from the page takes nothing unseen, settles a conflict as told, can be undone, and is not for a viewer', async () => {
  const box = new Playground()
  box.ok('run', '--forks', '2', '--', 'sh', '-c', 'echo attempt-$PAWL_FORK > lib/alpha')
  box.inside('echo own > lib/alpha')
  const page = await visit(box, (await startUi(box)).url, { viewport: { width: 390, height: 844 } })
  const dialog = page.getByRole('dialog')
  const merge = async (prefer = '') => {
    await page.button('Merge').click()
    await dialog.getByLabel('At a conflict').selectOption(prefer)
  }
  await page.getByRole('tab', { name: 'Forks' }).click()
  const row = page.getByRole('listbox', { name: 'Forks' }).getByRole('option', { name: 'try-2' })
  await row.click()
  await page.locator('.line.added', { hasText: 'attempt-2' }).waitFor()
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390)

  await merge('theirs')
  box.inside('echo unseen > late', '-w', 'try-2')
  await page.keys('Control+Enter')
  await page.shows('has changed since you looked')
  await row.getByText('2 files').waitFor()
  await page.getByRole('option', { name: 'late' }).first().waitFor()
  await page.keys('Escape')
  await merge()
  await page.keys('Control+Enter')
  await page.shows(/lib\/alpha.*changed in both/)
  expect(box.inside('cat lib/alpha; ls')).not.toMatch(/attempt|late/)
  await page.keys('Escape')
  await merge('theirs')
  await page.keys('Control+Enter')
  await row.getByText('merged').waitFor()
  expect(box.inside('cat lib/alpha late')).toBe('attempt-2\nunseen\n')
  await page.button('Undo').press('Enter')
  await page.keys('Control+Enter')
  await row.getByText('merged').waitFor({ state: 'detached' })
  expect(box.inside('cat lib/alpha')).toBe('own\n')

  const viewer = await visit(box, `${(await startUi(box, '--role', 'viewer')).url}&tab=forks`)
  await viewer.locator('.line.added', { hasText: 'attempt-1' }).waitFor()
  expect(await viewer.button('Merge').isDisabled()).toBe(true)
})
