// Real tools give the same result inside as outside.
import { expect, test } from 'vitest'
import { FINGERPRINT, Playground, REPOSITORY } from '../support/playground.ts'
import { registrySettings } from '../support/registry.ts'

/** Runs a script inside, then in the same place on the host, and checks that `look` sees no difference. */
function expectSameResult(box, script, look = FINGERPRINT) {
  box.inside(script)
  const inside = box.inside(look)
  box.host(`cp -a . ../untouched; ${script}`)
  expect(inside).toBe(box.host(look))
  box.host('find . -mindepth 1 -delete; cp -a ../untouched/. .')
  box.ok('apply')
  expect(box.host(look)).toBe(inside)
}

test('npm ci', () => {
  const setup = `${REPOSITORY}; echo '{"name":"app"}' > package.json; npm install --package-lock-only express@4.21.2 semver@7.6.3`
  const box = new Playground(setup, registrySettings)
  expectSameResult(box, 'npm ci')
  expect(box.host(`node -p "typeof require('express')"; node_modules/.bin/semver 1.2.3`)).toBe('function\n1.2.3\n')
})

test('a Python venv', () => {
  const box = new Playground()
  // Compiled files hold the time of their source.
  expectSameResult(box, '/usr/bin/python3 -m venv .venv', `(${FINGERPRINT}) | grep -v '^[0-9]* [0-9]* .*pyc$'`)
  expect(box.host('.venv/bin/pip --version')).toContain(`${box.project}/.venv`)
})

test('a C build', () => {
  const box =
    new Playground(`echo 'int two(void); int main(void) { return two() - 2; }' > main.c; echo 'int two(void) { return 2; }' > two.c
    printf 'main: main.o two.o\\n' > Makefile`)
  expectSameResult(box, 'make -j2')
  box.host('./main; make -q')
})

test('git rebase', () => {
  const dated = () => ({ GIT_COMMITTER_DATE: '2020-01-01T00:00Z' })
  const box = new Playground(
    `${REPOSITORY}; git switch -qc topic; git mv lib core; git commit -qm move; echo t >> numbers; git commit -qam topic
    git switch -q main; echo m > lib/alpha; git commit -qam main; git switch -q topic; git gc -q`,
    dated,
  )
  expectSameResult(
    box,
    'git rebase -q main',
    `${FINGERPRINT}; git log --format='%H %s'; git status --porcelain; git fsck --no-dangling`,
  )
})

test('pnpm add, in a project that was installed on the host and still works there after apply', () => {
  const box = new Playground(
    `${REPOSITORY}; npm install --global --prefix ../.. pnpm@10.15.0; echo node_modules >> .gitignore; echo '{"name":"app"}' > package.json; pnpm add semver@7.6.3`,
    registrySettings,
  )
  const uses = (name) => `node -p "typeof require('${name}')"`
  expect(box.inside(`pnpm add ms@2.1.3 >&2; ${uses('ms')}; ${uses('semver')}`)).toBe('function\nobject\n')
  box.ok('apply')
  expect(box.host(`${uses('ms')}; pnpm add is-number@7.0.0 >&2; ${uses('is-number')}; ${uses('semver')}`)).toBe(
    'function\nfunction\nobject\n',
  )
})

test('a first pnpm install leaves only its own files pending, and the host goes on from there', () => {
  const box = new Playground(
    `${REPOSITORY}; npm install --global --prefix ../.. pnpm@10.15.0; echo '{"dependencies": {"ms": "2.1.3"}}' > package.json`,
    registrySettings,
  )
  box.inside('pnpm install')
  expect(box.pending().filter((change) => !change.startsWith('added node_modules/'))).toEqual(['added pnpm-lock.yaml'])
  box.ok('apply')
  expect(box.host(`pnpm add is-number@7.0.0 >&2; node -p "typeof require('ms')"`)).toBe('function\n')
})
