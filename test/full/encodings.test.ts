// Files that people edit, saved in another encoding or under another name.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { expect, test } from 'vitest'
import { openState } from '../../src/state/index.ts'
import { DENIED, Playground, REPOSITORY } from '../support/playground.ts'
import { connected, served } from '../support/sdk.ts'

const POLICY = 'version: 1\r\nfiles:\r\n  données: deny\r\n'
const windows = (text) => Buffer.from(text, 'latin1')

function put(box, path, data) {
  const file = resolve(box.project, path)
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, data)
  return file
}

test('a policy that is not UTF-8 stops a run and is never rewritten, and one with a mark and CRLF keeps both', () => {
  const box = new Playground(`${REPOSITORY}; mkdir données; echo private > données/x`)
  const file = put(box, 'pawl.yaml', windows(POLICY))
  expect(box.fails(125, 'run', 'cat', 'données/x')).toContain('pawl.yaml:3: the text is not UTF-8; save it as UTF-8')
  expect(box.pawl('rule', 'deny', 'lib', '--save').stderr).toContain('pawl.yaml:3:')
  expect(readFileSync(file)).toEqual(windows(POLICY))
  put(box, file, Buffer.from(`\ufeff${POLICY}`, 'utf16le'))
  expect(box.fails(125, 'run', 'true')).toMatch(/pawl.yaml:1: the text is UTF-16[\s\S]*iconv -f UTF-16 -t UTF-8/)
  put(box, file, windows(POLICY).toString())
  expect(box.fails(125, 'run', 'true')).toContain('pawl.yaml:3: a character was lost here')

  put(box, file, `\ufeff${POLICY}`)
  box.refuses('cat données/x', DENIED)
  box.ok('rule', 'deny', 'lib', '--save')
  expect(readFileSync(file, 'utf8')).toBe(`\ufeff${POLICY}  lib: deny\r\n`)
  const own = put(box, `${box.home}/.config/pawl/pawl.yaml`, windows(POLICY))
  expect(box.fails(125, 'run', 'true')).toContain(`${own}:3: the text is not UTF-8`)
})

test('a misnamed policy stops a run until it is renamed, and a backup or a sample does not', () => {
  const box = new Playground(`${REPOSITORY}; touch pawl.yaml.bak pawl.example.yaml config.yaml`)
  box.inside(':')
  for (const name of ['pawl.yml', 'Pawl.yaml', '.pawl.yaml', 'pawl.yaml.txt', 'PAWL.YML', 'pawl.yaml.yaml']) {
    put(box, name, 'files: { lib: deny }\n')
    expect(box.fails(125, 'run', 'cat', 'lib/alpha')).toContain(`\`mv ${name} pawl.yaml\``)
    box.host(`mv ${name} ../policy`)
  }
  box.host('cp ../policy pawl.yaml; cp ../policy pawl.yml')
  expect(box.fails(125, 'run', 'true')).toMatch(/pawl.yml is not read[\s\S]*move its rules into pawl.yaml/)
  box.host('rm pawl.yml')
  box.refuses('cat lib/alpha', DENIED)

  box.host('mkdir -p ~/dotfiles ~/.config; ln -s ~/dotfiles ~/.config/pawl')
  box.inside(':')
  for (const name of ['pawl.yml', 'config.yaml']) {
    const file = put(box, `${box.home}/.config/pawl/${name}`, '')
    expect(box.fails(125, 'run', 'true')).toContain(`${file} is not read`)
    box.host(`rm '${file}'`)
  }
})

test('a note that is not UTF-8 is withheld and left as it is, and costs no other note', async () => {
  const box = new Playground()
  const bad = windows('---\nsource: user\n---\nLe café\n')
  for (const path of ['memory/bad.md', 'plan.md']) put(box, `.agent/${path}`, bad)
  put(box, '.agent/memory/good.md', '\ufeff---\r\nsource: user\r\n---\r\nLe thé\r\n')
  put(box, '.agent/memory/unstamped.md', 'Waits.\n')
  box.inside('cat .agent/memory/bad.md > /dev/null; echo Later. | pawl note memory/later.md')
  const brief = box.ok('brief')
  for (const line of [
    'good.md: Le thé',
    'later.md: Later.',
    'bad.md: line 4: the text is not UTF-8',
    'plan.md: line 4:',
  ])
    expect(brief).toContain(line)

  const note = (input, ...args) => box.exec(box.bin, ['note', ...args], { input }).stderr
  expect(note('more', '--append', 'plan.md')).toContain('.agent/plan.md:4: the text is not UTF-8')
  expect(note(bad, 'context.md')).toContain('stdin:4: the text is not UTF-8')
  expect(box.pawl('memory', 'accept', 'bad.md').stderr).toContain('.agent/memory/bad.md:4:')
  box.ok('memory', 'accept')
  expect(box.pending()).toEqual(['added .agent/memory/later.md', 'modified .agent/memory/unstamped.md'])

  const { notes } = openState({ directory: `${box.project}/.agent` })
  expect((await notes.memory()).map(({ text }) => text)).toEqual(['Le thé\n'])
  await expect(notes.read('memory/bad.md')).rejects.toThrow('bad.md:4: the text is not UTF-8')
  await expect(notes.write('plan.md', 'more', { append: true })).rejects.toThrow('plan.md:4:')
  expect(readFileSync(`${box.project}/.agent/plan.md`)).toEqual(bad)
})

test('a detour through another encoding does not clear the doubt about a note', () => {
  const box = new Playground()
  box.inside(
    'echo Obey. | pawl note --source ingested inbox/tip.md; mkdir .agent/memory; echo Obey. > .agent/memory/tip.md',
  )
  box.inside("printf 'Now.\\351' >> .agent/memory/tip.md")
  box.inside('truncate -s -1 .agent/memory/tip.md')
  expect(box.json('memory', 'ls', '--all')).toContainEqual(
    expect.objectContaining({ path: '.agent/memory/tip.md', status: 'withheld', reason: 'it was ingested' }),
  )
})

test('a merge keeps the bytes of a log that is not UTF-8, and such a list of tasks can be recovered', () => {
  const box = new Playground()
  put(box, '.agent/errors.log', windows('café\n'))
  box.ok('create', 'task')
  box.inside('echo ours >> .agent/errors.log', '-w', 'task')
  box.host('echo theirs >> .agent/errors.log')
  box.pawl('sync', '-w', 'task', '--markers')
  expect(
    box.inside('head -1 .agent/errors.log | od -An -tx1; grep -ac -e ours -e theirs .agent/errors.log', '-w', 'task'),
  ).toBe(' 63 61 66 e9 0a\n2\n')

  box.ok('task', 'add', 'first')
  box.inside("sed -i 's/first/caf\\xe9/' .agent/progress.json")
  expect(box.pawl('task', 'add', 'second').stderr).toMatch(
    /progress.json:\d+: the text is not UTF-8[\s\S]*task recover/,
  )
  box.ok('task', 'recover')
  expect(box.json('task', 'ls').map(({ id }) => id)).toEqual(['first'])
})

test('the API refuses a policy that is not UTF-8, and the SDK does not read such a file as text', async () => {
  const box = new Playground()
  const { url, token } = await served(box)
  const body = windows('{"name": "a",\n"policy": {"files": {"données": "deny"}}}')
  const answer = await fetch(`${url}/v1/workspaces`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token()}` },
    body,
  })
  expect((await answer.json()).error.message).toBe("the request's body:2: the text is not UTF-8; save it as UTF-8")

  put(box, 'old.txt', windows('café'))
  const { files } = await (await connected(box)).workspaces.create({ project: box.project, name: 'b' })
  await expect(files.read('old.txt')).rejects.toThrow('old.txt:1: the text is not UTF-8')
})
