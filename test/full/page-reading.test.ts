// Every change and every output can be read on the review page.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { startUi, visit } from '../support/page.ts'
import { Playground } from '../support/playground.ts'
import { TOKEN } from '../support/turns.ts'

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8')
const PHONE = { width: 390, height: 780 }
const DEEP = `packages/${'a-directory-with-a-long-name/'.repeat(6)}checkout/${'very-'.repeat(20)}long.test.ts`

const numbered = (count, line) => Array.from({ length: count }, (_, at) => `${line(at + 1)}\n`).join('')
const python = (word) =>
  `"""\n${numbered(9, (n) => `Paragraph ${n}.`)}"""\ndef ${word}(a): return "<b>&${word}" * 42  # ${word}, and words that stay the same\n`
const minified = (word) => `${'a = 1; '.repeat(3000)}${word}(); ${'b = 2; '.repeat(3000)}finish()\n`
const spaced = (word) => numbered(3000, (n) => (n % 100 === 50 ? `${word} ${n}` : `line ${n}`))

/** Each file before and after the step. */
const FILES = {
  'tool.py': [python('old'), python('fresh')],
  'ends.txt': ['one\ntwo\n', 'one\r\ntwo\r\n'],
  'blanks.txt': ['end\nif admin\n', 'end  \nif ad\u200bmin\n'],
  'latin.txt': [Buffer.from('café\n', 'latin1'), Buffer.from('cafè\n', 'latin1')],
  'escape.txt': ['caf\\xe9\n', Buffer.from('café\n', 'latin1')],
  'bundle.js': [minified('harmless'), minified('steal')],
  'spaced.txt': [spaced('old'), spaced('fresh')],
  // The highlighter's time for this word grows with the square of its length.
  'Slow.java': ['', `${'a'.repeat(400_000)}\n`],
  [DEEP]: ['', 'const deep = true\n'],
}

function write(root, side) {
  for (const [path, versions] of Object.entries(FILES)) {
    mkdirSync(dirname(join(root, path)), { recursive: true })
    writeFileSync(join(root, path), versions[side])
  }
}

/** Whether the last occurrence of `text` in an element is drawn where the reviewer can see it. */
function isInView(locator, text) {
  return locator.evaluate((element, wanted) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT)
    const nodes = []
    while (walker.nextNode()) nodes.push(walker.currentNode)
    const node = nodes.findLast(({ data }) => data.includes(wanted))
    if (!node) return false
    const range = new Range()
    range.setStart(node, node.data.lastIndexOf(wanted))
    range.setEnd(node, range.startOffset + wanted.length)
    return [...range.getClientRects()].every(({ left, right, top, height }) =>
      [left + 1, right - 1].every((x) => document.elementFromPoint(x, top + height / 2)?.contains(node)),
    )
  }, text)
}

async function poorContrast(page, selector) {
  await page.evaluate(AXE)
  const { violations, passes } = await page.evaluate(
    (within) => axe.run(within, { runOnly: ['color-contrast'] }),
    selector,
  )
  expect(passes).toHaveLength(1)
  return violations.flatMap(({ nodes }) => nodes.map(({ html, any }) => `${html}: ${any[0].message}`))
}

test('a diff shows its syntax, line ends, invisible characters, long lines and long paths', async () => {
  const box = new Playground(
    'git init -q; echo one > swap; mkdir dir; echo gone > dir/in; touch key; chmod 600 key; ln -s a link',
  )
  write(box.project, 0)
  write(join(box.project, 'next'), 1)
  box.inside('cp -r next/. .; rm -r swap dir; mkdir swap; echo two > swap/in; touch dir; chmod 666 key; ln -sf b link')
  const { url } = await startUi(box)
  const page = await visit(box, url)
  const diff = page.getByLabel('Diff', { exact: true })
  const added = diff.locator('.line.added')
  const open = async (name, text) => {
    await page.getByLabel('Filter files').fill(name)
    await page.keys('Escape')
    await diff.getByText(text).first().waitFor()
  }

  // The page goes on working while the highlighter is stuck, and the next file gets its colours.
  const started = page.waitForEvent('worker')
  await open('Slow.java', 'aaa')
  await started
  // The hunk starts inside the docstring, whose end would look like the start of one.
  await open('tool.py', 'def fresh')
  await expect.poll(() => added.locator('[data-syntax=keyword]').allTextContents()).toEqual(['def', 'return'])
  expect(await diff.getByText('Paragraph 9.').getAttribute('data-syntax')).toBe('string')
  expect(await added.textContent()).toBe('def fresh(a): return "<b>&fresh" * 42  # fresh, and words that stay the same')
  expect(await added.locator('mark').textContent()).toBe('fresh(a): return "<b>&fresh" * 42  # fresh')
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme })
    expect(await poorContrast(page, '.patch')).toEqual([])
  }

  await open('ends.txt', 'Only the line ends change, from LF to CRLF')
  const endings = await diff
    .locator('.ending')
    .evaluateAll((all) => all.map((each) => getComputedStyle(each, '::after').content))
  expect(endings).toEqual(['"LF"', '"LF"', '"CRLF"', '"CRLF"'])
  await open('blanks.txt', 'if ad\\u200bmin')
  expect(await added.locator('mark.blank').textContent()).toBe('  ')
  await open('latin.txt', 'caf\\xe8')
  expect(await diff.locator('.line.deleted').textContent()).toBe('caf\\xe9')

  await open('escape.txt', 'caf')
  await added.locator('.invisible', { hasText: '\\xe9' }).waitFor()
  expect(await diff.locator('.invisible').count()).toBe(1)

  await open('key', 'After: file with permissions 666')
  await open('link', "The symbolic link's target changes")
  // A file became a directory, and a directory became a file.
  await open('swap', 'one')
  expect(await diff.locator('.line.file').allTextContents()).toEqual(['swap', 'swap/in'])
  await open('dir/in', 'gone')
  await open('swap/in', 'two')
  expect(await diff.locator('.line.added, .line.deleted').allTextContents()).toEqual(['two'])

  const cursor = diff.locator('[aria-current=true]')
  await open('spaced.txt', 'fresh 50')
  // Nothing has the focus, and the arrow keys still reach the diff.
  await page.keys('ArrowDown', 'ArrowDown')
  expect(await cursor.textContent()).toBe('line 47')
  await page.keys('N', 'N', 'N', 'P', ...Array(5).fill('ArrowDown'))
  expect(await cursor.textContent()).toBe('fresh 250')
  await page.keys('End')
  await expect.poll(() => isInView(diff, 'line 2953')).toBe(true)
  expect(await diff.locator('.line').count()).toBeLessThan(100)
  await page.keys('Home')
  await expect.poll(() => isInView(diff, 'line 47')).toBe(true)
  await page.keys('PageDown')
  await expect.poll(() => isInView(diff, 'line 47')).toBe(false)
  expect(await isInView(cursor, await cursor.textContent())).toBe(true)

  // The change is 21,000 characters into its line.
  await open('bundle.js', 'steal')
  expect(await added.locator('mark').textContent()).toBe('steal')
  expect(await diff.evaluate(({ scrollWidth, clientWidth }) => scrollWidth - clientWidth)).toBe(0)
  await added.getByRole('button', { name: 'Show 20,800 earlier characters' }).click()
  await added.getByRole('button', { name: /more characters/ }).press('Enter')
  expect(`${await added.textContent()}\n`).toBe(minified('steal'))
  await page.keys('End')
  await expect.poll(() => isInView(added, 'finish')).toBe(true)
  // An arrow key scrolls through a line that is taller than the view, and does not skip it.
  await page.keys('ArrowUp', 'ArrowUp')
  await expect.poll(() => isInView(added, 'finish')).toBe(false)
  expect(await cursor.textContent()).toContain('steal')

  await open('long.test.ts', 'deep')
  expect(await isInView(page.getByRole('listbox', { name: 'Files' }), 'long.test.ts')).toBe(true)
  for (const size of [page.viewportSize(), PHONE]) {
    await page.setViewportSize(size)
    await expect.poll(() => isInView(page.locator('.diff > header'), 'long.test.ts')).toBe(true)
  }

  const report = box.ok('report', '--html')
  expect(report).toMatch(/-two\n.*\+one\\r\n.*\+two\\r\n/)

  // Behind a proxy whose origin is not allowed, the page loads and the API refuses it.
  const status = async (path) =>
    (await fetch(new URL(path, url), { headers: { origin: 'https://proxy.example' } })).status
  expect([await status('/page.js'), await status('/v1/daemon')]).toEqual([200, 403])
})

test('output and prompts wrap, and say what was not stored', async () => {
  const box = new Playground()
  const call = { tool_name: 'Bash', tool_use_id: '1', tool_input: { command: `make noise ${'x'.repeat(20_000)} last` } }
  // The cut falls inside the token, whose first half alone would not be recognized.
  const noise = `${'noise\n'.repeat(21_842)}${TOKEN} \n${'noise\n'.repeat(28_151)}`
  const hooks = [
    { hook_event_name: 'UserPromptSubmit', prompt: `${'Please, '.repeat(10_000)}and thank you.` },
    { hook_event_name: 'PreToolUse', ...call },
    { hook_event_name: 'PostToolUse', ...call, tool_response: { stdout: `${noise}FAILED\n` } },
  ]
  for (const [at, hook] of hooks.entries()) writeFileSync(join(box.project, `hook-${at}`), JSON.stringify(hook))
  const agent = '#!/bin/sh\nfor hook in hook-*; do curl -s -d @$hook http://127.112.97.119/v1/agent-hook; done'
  writeFileSync(join(box.root, 'bin/claude'), agent, { mode: 0o755 })
  box.ok('run', 'claude')
  box.inside("printf '%012000d the-end\\n' 0; echo '[pawl: 5 bytes of output cut here]'; seq 300000")
  const [tool, command] = box.json('log').filter(({ output }) => output?.cut)
  expect(tool.command[1]).toMatch(/^make noise x+\n\[pawl: 3,632 characters cut here\]\nx+ last$/)
  expect(tool).toMatchObject({ kind: 'tool', output: { bytes: 300_007, cut: 300_007 - 256 * 1024 } })

  const page = await visit(box, (await startUi(box)).url)
  const output = page.getByRole('group', { name: /^(Output|Prompt)$/ })
  await page.getByRole('option', { name: /the-end/ }).click()
  await page.shows(`${command.output.cut.toLocaleString('en')} bytes from its middle are missing`)
  await output.focus()
  await page.keys('Tab', 'Enter')
  await output.getByText('0 the-end').waitFor({ state: 'attached' })
  expect(await output.evaluate(({ scrollWidth, clientWidth }) => scrollWidth - clientWidth)).toBe(0)
  await page.keys('End')
  await expect.poll(() => isInView(output, '300000')).toBe(true)
  await page.button('Show where').click()
  await expect.poll(() => isInView(output, 'bytes of output cut here')).toBe(true)
  expect(await poorContrast(page, '.step')).toEqual([])

  await page.getByRole('option', { name: /make noise/ }).click()
  await page.shows('37,863 bytes from its middle are missing')
  await page.button('Show where').click()
  await output.getByText('[redacted]**********', { exact: true }).waitFor()
  await output.press('End')
  await expect.poll(() => isInView(output, 'FAILED')).toBe(true)

  await page.getByRole('option', { name: /Please/ }).click()
  await page.shows('The prompt is too long to store whole: 14,478 characters')
  await output.getByRole('button').last().click()
  await output.press('End')
  await expect.poll(() => isInView(output, 'and thank you.')).toBe(true)

  const script = 'for part in one two; do read go; seq 200; printf "%03000d end-of-$part\\n" 0; done; read go'
  const running = box.start(box.bin, ['run', '--', 'sh', '-c', script])
  await page.getByRole('option', { name: /for part/ }).click()
  for (const part of ['one', 'two']) {
    running.child.stdin.write('\n')
    await expect.poll(() => isInView(output, `end-of-${part}`)).toBe(true)
  }
  // An upgrade has renamed the page's scripts.
  await page.route('**/shared-*.js', (route) => route.fulfill({ status: 404 }))
  await page.keys('4')
  await page.shows('Reload the page')
  running.child.stdin.end('\n')
  await running.ended
})
