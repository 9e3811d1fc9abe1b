// Common ways to arrange dotfiles and neighbouring projects. Opt-in, with `npm run test:tools`.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { routine } from '../support/routine.ts'
import { plant } from '../support/secrets.ts'
import { developer, LOGIN_SHELL } from './developer.ts'

/** Adds to a file of the shared home directory, for this test alone. */
function append(box, name, text) {
  const path = join(box.home, name)
  const before = readFileSync(path, 'utf8')
  onTestFinished(() => writeFileSync(path, before))
  writeFileSync(path, `${before}${text}\n`)
}

test.each([
  ['a loop', '.config/profile.d/editor.sh', 'for file in ~/.config/profile.d/*.sh; do . "$file"; done'],
  ['a variable', 'dotfiles/shell/editor.sh', 'export DOTFILES="$HOME/dotfiles"\n. "$DOTFILES/shell/editor.sh"'],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is shell syntax.
  ['a default value', '.config/shell/editor.sh', '. "${XDG_CONFIG_HOME:-$HOME/.config}/shell/editor.sh"'],
])('a login shell reads a file that its profile names through %s', (_, file, line) => {
  const box = plant(developer(), { [`~/${file}`]: 'greet() { echo hello; }\n' })
  append(box, '.profile', line)
  expect(routine(box, 'greet', LOGIN_SHELL)).toBe(box.host('bash -lc greet'))
})

test("Git runs the user's global hook, with the identity for this folder", () => {
  const box = plant(developer(), {
    '~/dotfiles/git/hooks/commit-msg': '#!/bin/sh\necho checked > "$1"\n',
    '~/dotfiles/git/work': '[user]\nname = Employee\n',
  })
  box.host('chmod +x ~/dotfiles/git/hooks/commit-msg')
  append(
    box,
    '.gitconfig',
    '[core]\nhooksPath = ~/dotfiles/git/hooks\n[includeIf "gitdir:~/code/"]\npath = ~/dotfiles/git/work',
  )
  expect(routine(box, 'git commit -q --allow-empty -m work; git last')).toBe('Employee: checked\n')
})

test('npm installs a global program, and npx fetches another', () => {
  const script = 'npm install --global semver@7.6.3 >&2; semver 1.2.3; npx --yes json5@2.2.3 --version'
  expect(routine(developer(), script)).toBe('1.2.3\n2.2.3\n')
})

test('Python imports a neighbour that `pip install -e` put into the venv on the host', () => {
  const box = developer(
    {
      '../shared/pyproject.toml': '[project]\nname = "shared"\nversion = "1.0"\n',
      '../shared/src/shared/__init__.py': 'NAME = "shared"\n',
    },
    'uv venv -q --system-site-packages; uv pip install -q --python .venv --no-index --no-build-isolation -e ../shared',
  )
  expect(routine(box, ".venv/bin/python -c 'import shared; print(shared.NAME)'")).toBe('shared\n')
})

test("Cargo builds with a crate that is a member of a neighbour's workspace", () => {
  const box = developer({
    'Cargo.toml': '[package]\nname = "app"\nedition = "2021"\n[dependencies]\none = { path = "../suite/crates/one" }\n',
    'src/main.rs': 'fn main() { println!("{}", one::ONE) }',
    '../suite/Cargo.toml': '[workspace]\nmembers = ["crates/*"]\n[workspace.package]\nedition = "2021"\n',
    '../suite/crates/one/Cargo.toml': '[package]\nname = "one"\nedition.workspace = true\n',
    '../suite/crates/one/src/lib.rs': 'pub const ONE: u8 = 1;',
  })
  box.host('cargo metadata -q --format-version 1')
  expect(routine(box, 'cargo run -q')).toBe('1\n')
})

test('CMake finds a neighbour whose path begins with a variable', () => {
  const box = developer({
    'CMakeLists.txt': `cmake_minimum_required(VERSION 3.20)
      project(app NONE)
      add_subdirectory(\${CMAKE_CURRENT_SOURCE_DIR}/../shared shared)`,
    '../shared/CMakeLists.txt': 'message(STATUS "found shared")',
  })
  box.host('cmake -B ../built')
  expect(routine(box, 'cmake -B build')).toContain('found shared')
})

test("micromamba reads the user's ~/.mambarc", () => {
  const box = plant(developer(), { '~/.mambarc': 'always_yes: true\n' })
  const script = 'micromamba config list always_yes'
  expect(routine(box, script)).toBe(box.host(script))
})

test('a script that fails to find a file in a folder that asks is told how to show it', () => {
  const box = developer({ 'package.json': '{}', '../suite/one/package.json': '{"name": "one", "version": "1.0.0"}' })
  const script = 'test -f ../suite/one/package.json && npm install ../suite/one'
  const [, folder] = /pawl rule allow (~\S+\/suite)`/.exec(box.fails(1, 'run', 'sh', '-c', script))
  box.ok('rule', 'allow', folder)
  routine(box, script)
})
