// Single hunks on the page, and the way from a change to its step and its prompt, on a session of real Claude Code.
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { startUi, visit } from '../support/page.ts'
import { served } from '../support/sdk.ts'

const FIRST = 'FIRSTWISH spell out <b>two</b>'
const SECOND = 'SECONDWISH spell out the others, and drop beta'

const words = (text) => text.match(/[a-z-]+/g) ?? []

test('a reviewer follows hunks to their steps and prompts, and applies and reverts them, by mouse and by keys', async () => {
  const { box, script, headless } = await withAgent('claude')
  const file_path = join(box.project, 'numbers')
  const say = (prompt, turns) => {
    script({ [prompt.split(' ')[0]]: turns })
    const result = box.exec(box.bin, ['run', 'claude', ...headless(prompt)], { stdio: ['ignore', 'pipe', 'pipe'] })
    expect(result.status, result.stderr).toBe(0)
  }
  say(FIRST, [
    { tool: 'Read', input: { file_path } },
    { tool: 'Edit', input: { file_path, old_string: '1\n2\n3\n', new_string: '1\ntwo\n3\n' } },
  ])
  say(SECOND, [
    { shell: `rm lib/beta; sed -i 's/^11$/eleven/; s/^20$/twenty/' numb*` },
    { shell: `sed -i 's/^21$/twenty-one/; s/^30$/thirty/' numb*` },
  ])
  const log = box.json('log')
  const [edit, sed, last] = log
    .filter(({ kind, changes }) => kind === 'tool' && changes.length > 0)
    .map(({ step }) => step)
  // The browser cannot reach the network that the agent was shut into.
  box.ok('daemon', 'stop')
  box.prefix = []
  // The prompts stay closed to another agent.
  const agent = await (await (await served(box)).as('--role', 'agent')).workspaces.open({ project: box.project })
  const told = await agent.blame('numbers')
  expect(told.origins.map(({ step, prompt }) => [step.step, prompt.kind])).toEqual(
    [last, sed, edit].map((step) => [step, 'prompt']),
  )
  expect(JSON.stringify(told)).not.toContain('WISH')

  const page = await visit(box, (await startUi(box)).url)
  const hunks = page.locator('.line.hunk')
  const chosenFile = page.getByRole('listbox', { name: 'Files' }).getByRole('option', { selected: true })
  const origins = page.getByRole('navigation', { name: 'Where the change came from' })
  const hunkCount = (count) => expect.poll(() => hunks.count()).toBe(count)

  await origins.getByRole('button', { name: new RegExp(`^step ${sed} .*rm lib/beta`) }).waitFor()
  await page.keys('n')
  await hunks
    .first()
    .getByRole('button', { name: `prompt ${FIRST}` })
    .waitFor()
  expect(await page.locator('b', { hasText: 'two' }).count()).toBe(0)

  // With the keyboard alone.
  await page.keys('B')
  await page.getByRole('heading', { name: FIRST }).waitFor()
  await page.goBack()
  await hunks
    .nth(1)
    .getByRole('button', { name: new RegExp(`^step ${sed}$`) })
    .waitFor()
  await page.keys('N', 'b')
  await page.shows(`Step ${sed} of default`)
  await page.locator('.line.added', { hasText: 'eleven' }).waitFor()
  expect(await chosenFile.textContent()).toContain('numbers')
  await page.goBack()
  await hunkCount(4)
  await page.keys('N', 'h')
  await page.getByRole('dialog', { name: 'Apply the hunk at line 11 of numbers?' }).getByText('eleven').waitFor()
  await page.keys('Control+Enter')
  await hunkCount(3)
  expect(words(box.host('cat numbers lib/beta'))).toEqual(['eleven', 'beta'])
  await page.keys('P', 'H', 'Control+Enter')
  await page.shows('Reverted the hunk at line 2 of numbers')
  await hunkCount(2)
  expect(words(box.inside('cat numbers'))).toEqual(['eleven', 'twenty', 'twenty-one', 'thirty'])

  // With the mouse.
  await hunks.first().getByRole('button', { name: 'All 2 steps' }).click()
  const listed = page.getByRole('dialog', { name: 'The steps that made this hunk' })
  expect(await listed.getByRole('button', { name: /^step/ }).locator('b').allTextContents()).toEqual([
    `step ${last}`,
    `step ${sed}`,
  ])
  await listed
    .getByRole('button', { name: `prompt ${SECOND}` })
    .first()
    .click()
  await page.getByRole('heading', { name: SECOND }).waitFor()
  await page.goBack()
  await hunks.nth(1).getByRole('button', { name: 'Apply hunk' }).click()
  await page.shows('Applied the hunk at line 30 of numbers')
  expect(words(box.host('cat numbers'))).toEqual(['eleven', 'thirty'])
  await hunkCount(1)

  // A hunk that has changed while its dialog was open is refused.
  await page.keys('h')
  box.inside(`sed -i 's/^twenty$/unseen/' numb*`)
  await page.keys('Control+Enter')
  await page.shows('the workspace has changed since you looked')
  expect(words(box.host('cat numbers'))).toEqual(['eleven', 'thirty'])

  // The history, filtered by a name that no command has.
  const steps = page.getByRole('listbox', { name: 'Steps' }).getByRole('option')
  const numbers = () => steps.locator('.number').allTextContents()
  const [firstPrompt, secondPrompt] = log.filter(({ kind }) => kind === 'prompt').map(({ step }) => step)
  const changing = box.json('log').filter(({ changes }) => changes.some(({ path }) => path === 'numbers'))
  await page.getByLabel('Filter steps').fill('NUMBERS')
  await expect
    .poll(numbers)
    .toEqual(expect.arrayContaining([firstPrompt, secondPrompt, ...changing.map(({ step }) => step)].map(String)))
  await steps.filter({ hasText: 'rm lib/beta' }).click()
  await page.shows(`Step ${sed} of default`)
  await expect.poll(() => chosenFile.textContent()).toContain('numbers')
  await page.getByLabel('Filter steps').fill('lib/alpha')
  await page.shows('No step matches')

  const viewer = await page.context().browser().newPage()
  await viewer.goto((await startUi(box, '--role', 'viewer')).url)
  await viewer.getByRole('option', { name: 'modified numbers' }).click()
  for (const name of ['Apply hunk', 'Revert hunk'])
    expect(await viewer.getByRole('button', { name }).isDisabled()).toBe(true)

  // A link has lines in its patch, but goes only whole.
  box.inside('ln -sf beta lib/alpha')
  await viewer.getByRole('option', { name: /^modified lib.*alpha/ }).click()
  await viewer.getByRole('button', { name: /^step .*ln -sf/ }).waitFor()
  expect(await viewer.getByRole('button', { name: 'Apply hunk' }).count()).toBe(0)
})
