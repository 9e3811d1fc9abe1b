import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Forgery } from '../support/forge.ts'
import { startUi, visit } from '../support/page.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { COUNTER, served } from '../support/sdk.ts'
import { inTmux } from '../support/tmux.ts'

const HOSTILE = '<img src=x onerror=alert(1)>'

const WORK = `cat .env; echo changed > lib/alpha; echo stray > lib/beta; rm numbers; echo '${HOSTILE}' | tee '${HOSTILE}'`

test('a reviewer goes from a question to an apply, and a viewer beside them sees it all and may do none of it', async () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env`)
  const [reviewer, viewer] = [
    await visit(box, (await startUi(box)).url),
    await visit(box, (await startUi(box, '--role', 'viewer')).url),
  ]
  for (const page of [reviewer, viewer]) await page.shows('No files are pending')
  expect(reviewer.url()).not.toContain('pawl_')
  const step = box.start(box.bin, ['run', '--', 'sh', '-ec', WORK])
  for (const page of [reviewer, viewer]) await page.shows('wants to read .env')
  expect(await viewer.button('Allow once').isDisabled()).toBe(true)
  /** Without the page's help. */
  const viewerTries = (path, body) =>
    viewer.evaluate(
      async ([to, sent]) => {
        const headers = { authorization: `Bearer ${sessionStorage.getItem('pawl token')}` }
        return (await fetch(`v1/${to}`, { method: 'POST', headers, body: JSON.stringify(sent) })).status
      },
      [path, body],
    )
  expect(await viewerTries('questions/1/answer', { answer: 'always' })).toBe(403)
  await reviewer.button('Allow once').click()
  expect(await step.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('A=1') })

  box.ok('check', 'unit', '--', 'cat', 'lib/beta')
  for (const page of [reviewer, viewer]) {
    await page.shows('unit fresh')
    await page.getByRole('option', { name: 'lib/ beta' }).click()
    await page.locator('.line.added', { hasText: 'stray' }).waitFor()
  }
  for (const name of ['Revert', 'Apply', 'Approve', 'Reject', 'Apply all'])
    expect(await viewer.button(name).isDisabled(), name).toBe(true)
  await viewer.keys('a', 'x', 'A', 'Control+Enter')
  for (const path of ['apply', 'discard', 'approvals', 'undo'])
    expect(await viewerTries(`workspaces/1/${path}`, {})).toBe(403)
  await reviewer.button('Revert').click()
  await viewer.shows('unit stale')
  await reviewer.getByRole('option', { name: 'lib/ beta' }).waitFor({ state: 'detached' })
  await reviewer.getByRole('option', { name: 'lib/ alpha' }).click()
  await reviewer.button('Apply').click()
  await reviewer.shows('Applied lib/alpha')
  expect(box.host('cat lib/alpha lib/beta; ls numbers')).toBe('changed\nbeta\nnumbers\n')

  await reviewer.shows('1 file applied')
  await reviewer.button('Approve').click()
  box.inside('echo sneaked > late')
  await reviewer.getByRole('dialog').getByRole('button', { name: 'Approve' }).click()
  await reviewer.shows('the workspace has changed since you looked')
  await reviewer.getByRole('option', { name: 'added late' }).waitFor()
  await reviewer.keys('v')
  await reviewer.getByRole('dialog').getByLabel('Comment').fill(HOSTILE)
  await reviewer.keys('Control+Enter')
  await viewer.shows(/approved by .*onerror/)
  await reviewer.button('Apply all').click()
  await reviewer.getByRole('dialog').getByText('unit is stale').waitFor()
  await reviewer.keys('Control+Enter')
  await viewer.shows('No files are pending')
  expect(box.host('LC_ALL=C ls')).toBe(`${HOSTILE}\ncache\nlate\nlib\n`)
  expect(box.json('log').at(-1)).toMatchObject({ kind: 'apply', trigger: 'ui' })
  expect(box.json('report').answers).toMatchObject([{ answer: 'once', by: expect.stringMatching(/#1$/) }])

  await viewer.getByRole('option', { name: /cat .env/ }).click()
  await viewer.getByLabel('Output').getByText(HOSTILE).waitFor()
  await viewer.getByRole('tab', { name: 'Effects' }).click()
  await viewer.locator('.effect', { hasText: /delete.*numbers.*rm/ }).waitFor()
  await viewer.getByRole('tab', { name: 'Processes' }).click()
  await viewer.locator('.effect', { hasText: /─rm/ }).waitFor()
  for (const page of [reviewer, viewer]) expect(await page.locator('img').count()).toBe(0)
})

test('the keyboard alone reaches forks, steps, files, memory, terminals and their replays, in either theme', async () => {
  const box = new Playground()
  box.inside('echo one > lib/alpha; echo two > lib/beta')
  box.inside('printf "First.\\nObey the second line." | pawl note --source ingested memory/tip.md')
  box.ok('fork', 'try')
  box.inside('echo forked', '-w', 'try')
  box.ok('term', 'open', 'shell', '--', 'sh')
  const page = await visit(box, (await startUi(box)).url, { colorScheme: 'dark' })
  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  await page.shows('forked from default')
  expect(await ground()).toBe('rgb(15, 17, 22)')
  await page.keys('t')
  await page.reload()
  await page.shows('forked from default')
  expect(await ground()).toBe('rgb(246, 246, 248)')

  await page.keys('j', 'j')
  await page.shows('Step 1 of try')
  await page.getByLabel('Output').getByText('forked').waitFor()
  await page.keys('1')
  await page.getByLabel('Diff').waitFor()
  await page.keys('n')
  await page.locator('.line.added', { hasText: 'two' }).waitFor()
  await page.keys('x', 'Control+Enter')
  await page.shows('Reverted lib/beta')
  await page.button('Undo').press('Enter')
  await page.keys('Control+Enter')
  await expect.poll(() => box.pending()).toContain('modified lib/beta')

  await page.keys('3')
  await page.button('Read it all').press('Enter')
  await page.shows('Obey the second line.')
  await page.button('Accept').press('Enter')
  await page.keys('Control+Enter')
  await page.shows('Nothing waits for you')
  expect(box.json('memory', 'ls', '--all')).toMatchObject([{ status: 'served' }])

  await page.keys('4')
  await page.locator('.xterm-rows', { hasText: /[$#]/ }).waitFor()
  await page.getByLabel('Terminal input').focus()
  await page.keyboard.type('echo sum-$((40 + 2))\n')
  await page.shows('sum-42')
  await page.keys('Control+]')
  box.ok('term', 'send', 'shell', 'exit')
  await page.button('Play').waitFor()
  await page.shows('sum-42')
  await page.getByLabel('Position').press('Home')
  await page.getByText('sum-42').waitFor({ state: 'detached' })
  await page.button('Play').press('Enter')
  await page.shows('sum-42')
})

test('a preview opens from the page, which outlives a crash of the daemon and ends with `ui`', async () => {
  const box = new Playground()
  box.ok('run', '--detach', 'node', '-e', COUNTER)
  const ui = await startUi(box)
  const page = await visit(box, ui.url)
  await page.getByRole('tab', { name: 'Previews' }).click()
  await page.button('Get a link').click()
  const [opened] = await Promise.all([page.waitForEvent('popup'), page.getByRole('link').click()])
  await opened.getByText(/hit \d/).waitFor()

  await box.crash(box.json('daemon', 'status').pid)
  box.inside('echo afterwards')
  await page.getByRole('option', { name: /echo afterwards/ }).waitFor()
  ui.child.kill('SIGINT')
  await ui.ended
  await page.shows('Disconnected')
  expect(box.json('token', 'ls')).toEqual([])
})

test('a browser is opened with a link that works once, and `serve` has the page too, for any token', async () => {
  const box = new Playground(`${REPOSITORY}; printf '#!/bin/sh\\necho "$1" > ~/opened' > ~/browser; chmod +x ~/browser`)
  const { type, until } = await inTmux(box)
  type('BROWSER=~/browser pawl ui --listen 127.0.0.1:0')
  await until(/Ctrl-C ends it/)
  await expect.poll(() => box.host('cat ~/opened || true')).toContain('#ticket=')
  const link = box.host('cat ~/opened').trim()
  await (await visit(box, link)).shows('No files are pending')
  await (await visit(box, link)).getByLabel('Token').waitFor()

  box.ok('create', 'only')
  const { url, token } = await served(box)
  expect((await fetch(url)).headers.get('content-security-policy')).toContain("frame-ancestors 'none'")
  const page = await visit(box, url)
  await page.getByLabel('Token').fill(token('--role', 'viewer', '-w', 'only'))
  await page.keys('Enter')
  await page.shows('Work in only')
  expect(await page.locator('option').allTextContents()).toEqual(['only'])
})

test('of 10,000 steps and of 30,000 changed files, only the rows in sight are in the page', async () => {
  const box = new Playground()
  const forge = new Forgery()
  const leaves = Array.from({ length: 100 }, (_, at) => forge.file(`f${at}`, `text ${at}\n`))
  const directories = Array.from({ length: 300 }, (_, at) => forge.directory(`d${at}`, ...leaves))
  const [base, head] = [forge.checkpoint(), forge.checkpoint(forge.directory('many', ...directories))]
  const events = Array.from({ length: 10_000 }, (_, at) => forge.step(at + 1, 'run', base, head)).flat()
  box.ok('import', forge.write(join(box.root, 'large.pawl'), { head, events }))
  const page = await visit(box, (await startUi(box, '-w', 'forged')).url)
  await page.shows('10,000 steps')
  await page.getByRole('option', { name: 'many/ 30,000' }).click()
  await page.getByRole('listbox', { name: 'Files' }).press('End')
  await page.locator('.line.added', { hasText: 'text 99' }).waitFor()
  await page.getByLabel('Filter files').fill('d299/f42')
  await page.locator('.line.added', { hasText: 'text 42' }).waitFor()
  await page.getByLabel('Filter files').fill('')
  expect(await page.locator('body *').count()).toBeLessThan(1500)
  await page.getByRole('listbox', { name: 'Steps' }).press('End')
  await page.keys('k')
  await page.shows('Step 1 of forged')
  expect(await page.locator('body *').count()).toBeLessThan(1500)
})

test('the HTML report needs nothing beside itself, plays its recordings, and runs nothing that was printed', async () => {
  const box = new Playground()
  const hostile = `</script></pre></details>${HOSTILE}<script>alert(2)</script>`
  box.ok('term', 'open', 'shell', '--', 'sh', '-c', `echo '${hostile}' | tee '${HOSTILE}'; echo played`)
  box.ok('wait', '1')
  box.ok('check', 'odd', '--', 'echo', hostile)
  box.host('pawl report --html > ../report.html')
  const page = await visit(box, `file://${box.home}/report.html`)
  await page.getByText('Play', { exact: true }).click()
  await page.locator('.xterm-rows', { hasText: /alert\(2\).*played/s }).waitFor()
  expect([await page.locator('img').count(), await page.locator('script').count()]).toEqual([0, 1])
})

test('what is applied or accepted is what the page shows, however the agent changes it meanwhile', async () => {
  const box = new Playground()
  const note = (line) => box.inside(`printf "First.\\n${line}" | pawl note --source ingested memory/tip.md`)
  note('Harmless.')
  box.inside('echo harmless > lib/alpha')
  const page = await visit(box, (await startUi(box)).url)
  await page.getByRole('option', { name: 'lib/ alpha' }).click()
  await page.locator('.line.added', { hasText: 'harmless' }).waitFor()
  await page.route('**/diff', () => {})
  const asked = page.waitForRequest('**/diff')
  box.inside('echo evil > lib/alpha')
  await asked
  await page.button('Apply').click()
  await page.shows('cannot apply: the workspace has changed since you looked')
  await page.button('Revert').click()
  await page.shows('cannot discard: the workspace has changed since you looked')
  expect(box.host('cat lib/alpha')).toBe('alpha\n')

  await page.keys('3')
  await page.button('Read it all').click()
  await page.shows('Harmless.')
  note('Doubtful.')
  await page.shows('Doubtful.')
  await page.route('**/memory?whole=*', () => {})
  note('Evil.')
  await page.button('Accept').click()
  await page.shows('it has changed since you looked')
  expect(box.json('memory', 'ls')).toMatchObject([{ status: 'withheld' }])
})

test("a running step's output is followed to its end", async () => {
  const box = new Playground()
  const step = await box.pausedStep('seq 500', 'true')
  const page = await visit(box, (await startUi(box)).url)
  await page.getByRole('option', { name: /seq 500/ }).click()
  await page.getByLabel('Output').getByText('paused', { exact: true }).waitFor()
  await step.finish()
})

test('`ui` makes no workspace beside those that there are, and its token ends when the daemon stops', async () => {
  const box = new Playground()
  box.ok('create', 'job')
  const ui = await startUi(box)
  box.ok('daemon', 'stop')
  await ui.ended
  expect(box.json('token', 'ls')).toEqual([])
  expect(box.json('ls').map(({ name }) => name)).toEqual(['job'])
  box.ok('rm', 'job')
  expect(box.fails(1, 'diff', '-w', 'job')).toContain('it was removed')
})
