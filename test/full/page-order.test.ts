// The CLI, the page and the HTML report show a large, mixed change in one order and with one folding.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startUi, visit } from '../support/page.ts'
import { Playground } from '../support/playground.ts'

const PROJECT = `git init -qb main; mkdir -p web/src; echo node_modules > .gitignore
  for name in a b c x y; do echo $name > web/src/$name.js; done; git add .; git commit -qm first`

const WORK = `cd web; rm src/x.js src/y.js; for name in a b c; do echo edited >> src/$name.js; done
  for package in 1 2 3 4 5; do mkdir -p node_modules/$package; (cd node_modules/$package; touch $(seq 100)); done`

const SOURCE = ['x', 'y', 'a', 'b', 'c'].map((name) => `web/src/${name}.js`)

const rowsOf = (page) => page.getByRole('listbox', { name: 'Files' }).getByRole('option')
const textsOf = async (items) => (await items.allTextContents()).map((text) => text.trim())
const itemsOf = (within, name) => textsOf(within.getByRole('list', { name }).getByRole('listitem'))

test('deletions come first and only node_modules is folded, in the CLI, the report and the page', async () => {
  const box = new Playground(PROJECT)
  const { stderr } = box.pawl('run', '--', 'sh', '-ec', WORK)
  expect(stderr.split('\n').slice(-5, -2)).toEqual([
    '  deleted   web/src/x.js, web/src/y.js',
    '  modified  web/src/a.js, web/src/b.js, web/src/c.js',
    '  added     web/node_modules/ (500 files)',
  ])
  const listed = [
    ...SOURCE.map((path, at) => `  ${at < 2 ? 'deleted ' : 'modified'}  ${path}`),
    '  added     web/node_modules/ (500 files)  ignored by Git',
  ]
  expect(box.ok('status').trimEnd().split('\n').slice(1)).toEqual([
    '5 changes pending, and 500 new ignored files: 2 deleted, 3 modified',
    ...listed,
  ])
  expect(box.ok('show')).toContain(listed.join('\n'))

  const file = join(box.root, 'report.html')
  writeFileSync(file, box.ok('report', '--html'))
  const report = await visit(box, `file://${file}`)
  expect([await report.title(), await report.locator('h1').textContent()]).toEqual(
    Array(2).fill('app · Work in default'),
  )
  const section = report.locator('section', { has: report.getByRole('heading', { name: 'Changes', exact: true }) })
  expect(await section.getByRole('listitem').allInnerTexts()).toEqual([
    '2 deleted, 3 modified, 500 ignored',
    ...SOURCE.map((path, at) => `${at < 2 ? 'deleted' : 'modified'} ${path}`),
    'added web/node_modules/ (500 files), ignored by Git',
  ])
  expect(await textsOf(section.locator('.file summary'))).toEqual(SOURCE)
  await section.locator('.folded summary').press('Enter')
  await report.shows('web/node_modules/5/100')

  const page = await visit(box, (await startUi(box)).url)
  const rows = [...SOURCE.map((path, at) => (at < 2 ? 'd' : 'm') + path), 'aweb/node_modules/500▸']
  await page.locator('.line.deleted', { hasText: 'x' }).waitFor()
  expect(await textsOf(rowsOf(page))).toEqual(rows)
  expect(await itemsOf(page, 'Changes by kind')).toEqual(['2 deleted', '3 modified', '500 ignored'])
  await page.getByRole('tab', { name: /^Review ?5$/ }).waitFor()
  await page.getByRole('listbox', { name: 'Files' }).press('End')
  await page.shows('Git ignores them')
  await page.keys('Enter', 'n')
  await page.getByRole('option', { name: /node_modules\/1\/ ?1$/, selected: true }).waitFor()
  await page.keys('p', 'Enter')
  await expect.poll(() => textsOf(rowsOf(page))).toEqual(rows)

  await page.keys('j')
  await page.getByRole('tab', { name: /^Changes/ }).click()
  await expect.poll(() => textsOf(rowsOf(page))).toEqual(rows)
  await page.keys('u')
  await page.getByRole('dialog').getByText('This deletes 500 files').waitFor()
  await page.keys('Escape', '1')

  await page.button('Apply all').and(page.locator(':enabled')).waitFor()
  await page.keys('A')
  const dialog = page.getByRole('dialog', { name: 'Apply 5 changes and 500 ignored files?' })
  await dialog.getByText('This deletes 2 files from your project').waitFor()
  expect(await itemsOf(dialog, 'Files to delete')).toEqual(SOURCE.slice(0, 2))
  await page.keys('Control+Enter')
  await page.shows('Applied 5 changes and 500 ignored files')
  expect(box.host('ls web/src; find web/node_modules -type f | wc -l')).toBe('a.js\nb.js\nc.js\n500\n')
})

test('an action on a folded directory first names the deletions in it that have other rows', async () => {
  const box = new Playground(PROJECT)
  box.inside(
    'rm web/src/x.js; (cd web/src; touch $(seq 60)); echo new > web/index.html; mkdir gen; cd gen; touch $(seq 50)',
  )
  const page = await visit(box, (await startUi(box)).url)
  await expect
    .poll(() => textsOf(rowsOf(page)))
    .toEqual(['dweb/src/x.js', 'aweb/index.html', 'agen/50▸', 'aweb/src/60▸'])
  await rowsOf(page).last().click()
  await page.shows('60 files added in here')
  await page.button('Apply').click()
  const dialog = page.getByRole('dialog', { name: 'Apply web/src/?' })
  await dialog.waitFor()
  expect(await itemsOf(dialog, 'Changes by kind')).toEqual(['1 deleted', '60 added'])
  expect(await itemsOf(dialog, 'Files to delete')).toEqual(['web/src/x.js'])
  await dialog.getByRole('button', { name: 'Apply' }).click()
  await page.shows('Applied 61 changes')

  await page.getByRole('option', { name: 'gen/ 50' }).click()
  await page.shows('50 files added in here')
  await page.keys('x')
  await page.getByRole('dialog').getByText('This deletes 50 files from the workspace').waitFor()
  expect(await itemsOf(page.getByRole('dialog'), 'Changes by kind')).toEqual(['50 added'])
  expect(await itemsOf(page, 'Files to delete')).toEqual(['gen/ (50 files)'])
  await page.keys('Control+Enter')
  await page.shows('Reverted gen/')
  expect(box.pending()).toEqual(['added web/index.html'])
})

test("the workspace's own ignore rules hide a whole new directory from a review, and no other change", () => {
  const box = new Playground(PROJECT)
  box.inside(`printf '*\\n' > web/src/.gitignore; rm web/src/x.js; echo edited >> web/src/a.js; echo new > web/src/new.js
    echo /excluded >> .git/info/exclude; echo 1 > excluded; echo /dist >> .gitignore
    mkdir -p dist node_modules .venv/lib; echo '*' > .venv/.gitignore; touch dist/a .venv/lib/a node_modules/a
    echo 2 > node_modules/tracked; git add -f node_modules/tracked; mv web/src/y.js node_modules/y.js`)
  const { changes } = box.json('status')
  expect(changes.flatMap(({ ignoredRoot }) => ignoredRoot ?? [])).toEqual(['.venv', '.venv', 'dist', 'node_modules'])
  expect(box.json('ls')[0].ignored).toBe(4)
  const onTerminal = box.host(`NO_COLOR=1 PAGER=cat script -qec 'pawl diff --name-only' /dev/null`)
  expect(onTerminal.split('\r\n').filter((line) => /^\S+$/.test(line))).toEqual([
    '.gitignore',
    'excluded',
    'node_modules/tracked',
    'node_modules/y.js',
    ...['.gitignore', 'a.js', 'new.js', 'x.js'].map((name) => `web/src/${name}`),
  ])
})

test('a file that a nested repository or a split index tracks is not ignored, and a fresh build is', () => {
  const box = new Playground(`${PROJECT}; echo /other >> .gitignore; git commit -qam other
    git init -q other; cd other; echo 1 > tracked; git add .; git commit -qm first`)
  box.inside(`echo 2 | tee other/tracked other/untracked; echo 'dist/*' >> .gitignore; mkdir -p dist/assets node_modules
    touch dist/a dist/assets/b node_modules/added; git add -f node_modules/added; git update-index --split-index
    git init -q node_modules/clone; cd node_modules/clone; touch file; git add file`)
  const onTerminal = box.host(`NO_COLOR=1 PAGER=cat script -qec 'pawl diff --name-only' /dev/null`)
  expect(onTerminal.split('\r\n').filter((line) => /^\S+$/.test(line))).toEqual([
    '.gitignore',
    'node_modules/added',
    'other/tracked',
  ])
  expect(box.ok('status')).toContain('dist/ (2 files)  ignored by Git')
})
