// A project's secret files are closed with no rule, and a rule never silently closes nothing.
import { expect, test } from 'vitest'
import { DENIED, Playground } from '../support/playground.ts'
import { PRIVATE_KEY, plant, readable, SECRET } from '../support/secrets.ts'

const stored = (box) => box.host(`grep -rls ${SECRET} "$PAWL_HOME" || true`)

test('untracked secrets are closed by name or by content, and fixtures and dependencies are not', () => {
  const named = [
    'apps/web/.env.local',
    'infra/terraform.tfstate.backup',
    '.envrc',
    'api/.dev.vars',
    'config/master.key~',
  ]
  const box = plant(new Playground(), { 'test/key.pem': PRIVATE_KEY, 'test/.env': SECRET, 'apps/api/.env': SECRET })
  box.host('git add .; git commit -qm tracked')
  plant(box, {
    ...Object.fromEntries(named.map((path) => [path, SECRET])),
    'deploy/unnamed': PRIVATE_KEY,
    'cloud.json': JSON.stringify({ private_key: PRIVATE_KEY }),
    '.yarnrc.yml': `npmAuthToken: ${SECRET}\n`,
    'node_modules/tls/key.pem': PRIVATE_KEY,
    'apps/web/.env.example': SECRET,
    'elsewhere/values': SECRET,
  })
  box.host('ln -s ../elsewhere/values lib/.env')
  expect(readable(box)).toEqual(['apps/web/.env.example', 'node_modules/tls/key.pem', 'test/.env', 'test/key.pem'])
  expect(box.inside('git status --short apps/api')).toBe('')
})

test('a secret that the host adds later never enters the store, and opens once Git tracks it', () => {
  const box = new Playground()
  box.inside('true')
  plant(box, { 'certs/server.pem': PRIVATE_KEY, 'lib/.env': SECRET })
  expect(readable(box)).toEqual([])
  box.ok('daemon', 'stop')
  expect(readable(box)).toEqual([])
  expect(stored(box)).toBe('')
  box.host('git add certs')
  expect(readable(box)).toEqual(['certs/server.pem'])
})

test('a key that the workspace made stays open after apply, until the user changes it', () => {
  const box = new Playground()
  box.inside('echo made > dev.key', '--apply')
  box.ok('daemon', 'stop')
  expect(box.inside('cat dev.key')).toBe('made\n')
  plant(box, { 'dev.key': SECRET })
  expect(readable(box)).toEqual([])
  box.ok('rule', 'allow', 'dev.key')
  box.inside('echo other > other', '--apply')
  box.ok('rule', 'unset', 'dev.key')
  expect(readable(box)).toEqual([])
})

test('hard links to a closed file are closed and opened with it', () => {
  const box = plant(new Playground(), { '.env': SECRET, '~/.aws/credentials': SECRET })
  box.host('ln .env a-copy; ln ~/.aws/credentials lib/cloud')
  expect(readable(box)).toEqual([])
  expect(stored(box)).toBe('')
  box.ok('rule', 'allow', '.env')
  expect(readable(box)).toEqual(['.env', 'a-copy'])
})

test('`git add -A` works beside closed files that are not ignored, also in a nested repository', () => {
  const box = plant(new Playground(), { '.env': SECRET, 'odd [1]/id_rsa': SECRET, 'inner/.env': SECRET })
  box.host('git init -q inner; git -C inner commit -q --allow-empty -m first')
  const exclude = box.host('cat .git/info/exclude')
  box.inside('echo new > new; git add -A 2> /dev/null; git commit -qm all; git -C inner add -A', '--apply')
  expect(box.host('git show --name-only --format=')).toBe('inner\nnew\n')
  expect(box.host('cat .git/info/exclude')).toBe(exclude)
})

test('thousands of keys are closed by their directory', () => {
  const box = new Playground()
  plant(box, Object.fromEntries(Array.from({ length: 5100 }, (_, at) => [`keys/${at}.key`, SECRET])))
  plant(box, { 'lib/one.key': SECRET })
  box.refuses('cat keys/7.key', DENIED)
  expect(box.inside('cat lib/alpha')).toBe('alpha\n')
})

test.for([
  ['donne\u0301es', 'données/list'],
  ['Private/Notes', 'private/notes'],
  ['**/*.CSV', 'lib/rows.csv'],
  ['~/.Cache/PIP', '~/.cache/pip/wheel'],
])('a rule for %s closes %s', ([subject, path]) => {
  const box = plant(new Playground(), { [path]: SECRET, 'pawl.yaml': `files: { "${subject}": deny }\n` })
  expect(readable(box)).toEqual([])
})

test('a key at a path of more than 4096 bytes is closed, and the file beside it is not', () => {
  const deep = (action) => `perl -e 'for (1..25) { mkdir "n" x 200; chdir "n" x 200 or die } ${action}'`
  const box = new Playground()
  box.host(deep('for ("plain", ".env") { open F, ">$_"; print F "TEXT=$_\\n" }'))
  expect(box.inside(deep('for ("plain", ".env") { open F, "<$_"; print <F> }'))).toBe('TEXT=plain\n')
})

test("an applied edit of the user's secret file leaves it closed to other workspaces", () => {
  const box = new Playground()
  plant(box, { 'api/.env': `KEY=${SECRET}\n` })
  box.ok('create', 'trusted')
  box.ok('rule', 'allow', '-w', 'trusted', 'api/.env')
  box.inside('echo PORT=1 >> api/.env', '-w', 'trusted', '--apply')
  expect(box.host('tail -1 api/.env')).toBe('PORT=1\n')
  expect(readable(box)).toEqual([])
})
