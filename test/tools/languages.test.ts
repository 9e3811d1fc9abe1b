// Opt-in, with `npm run test:tools`.
import { describe, expect, test } from 'vitest'
import { routine } from '../support/routine.ts'
import { developer, SHELLS } from './developer.ts'

const NODE_PROJECT = {
  'package.json': JSON.stringify({
    name: 'app',
    scripts: { test: 'node main.js' },
    dependencies: { shared: 'file:../shared', semver: '7.6.3' },
  }),
  'main.js': "console.log(require('shared'), require('ms')('1s'), require('semver').major('3.2.1'))\n",
  '../shared/package.json': '{"name": "shared", "version": "1.0.0"}',
  '../shared/index.js': "module.exports = 'shared'\n",
}

const pythonPackage = (name) => ({
  [`../${name}/pyproject.toml`]: `[project]\nname = "${name}"\nversion = "1.0"\n[tool.setuptools]\npy-modules = ["${name}"]\n`,
  [`../${name}/${name}.py`]: `NAME = "${name}"\n`,
})
const PYTHON_PROJECT = {
  ...pythonPackage('shared'),
  ...pythonPackage('added'),
  'requirements.txt': '-e ../shared\n',
  'test_app.py': `import unittest, added, shared
class Names(unittest.TestCase):
    def test_names(self): print(shared.NAME, added.NAME)
`,
}
const BUILD_WHEEL = 'pip wheel -q --no-index --no-build-isolation -w wheels ../added'

const crate = (name, more = '') => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n${more}`

describe.each(Object.entries(SHELLS))('in %s', (_, shell) => {
  test.each(['npm', 'pnpm'])('%s installs, adds a package and tests, and the host goes on from there', (manager) => {
    const box = developer(NODE_PROJECT, `${manager} install`)
    const script = `rm -r node_modules; ${manager} install >&2; ${manager} add ms@2.1.3 >&2; ${manager} --silent test
      node -p process.execPath; git commit -qam 'Add ms'`
    expect(routine(box, script, shell)).toBe(`shared 1000 3\n${box.host('node -p process.execPath')}`)
    box.ok('apply')
    expect(box.host(`${manager} add is-number@7.0.0 >&2; ${manager} --silent test; git last`)).toBe(
      'shared 1000 3\nDev: Add ms\n',
    )
  })

  test.each([
    ['pip', 'python -m venv', 'pip install'],
    ['uv', 'uv venv', 'uv pip install'],
  ])('%s fills a venv with a wheel and a neighbour, and the venv works on the host', (_name, create, install) => {
    const box = developer(PYTHON_PROJECT, BUILD_WHEEL)
    const script = `${create} --system-site-packages .venv; . .venv/bin/activate
      ${install} -q --no-index --no-build-isolation --find-links wheels -r requirements.txt added
      python -m unittest; python -c 'import sys; print(sys.base_prefix)'`
    expect(routine(box, script, shell)).toBe(`shared added\n${box.home}/micromamba/envs/dev\n`)
    box.ok('apply')
    expect(box.host('.venv/bin/python -m unittest')).toBe('shared added\n')
  })

  test('Cargo adds a crate, and builds and tests it with a neighbour', () => {
    const box = developer({
      'Cargo.toml': crate('app', '[dependencies]\nshared = { path = "../shared" }\n'),
      'src/main.rs': `fn main() { println!("{}", shared::ONE + added::TWO) }
        #[test] fn adds() { assert_eq!(shared::ONE + added::TWO, 3) }`,
      '../shared/Cargo.toml': crate('shared'),
      '../shared/src/lib.rs': 'pub const ONE: u8 = 1;',
    })
    box.host(`mkdir -p '${box.root}/added/src'; cd '${box.root}/added'; echo '${crate('added')}' > Cargo.toml
      echo 'pub const TWO: u8 = 2;' > src/lib.rs; git init -q; git add .; git commit -qm first`)
    const script = `cargo add -q --git 'file://${box.root}/added'; cargo test -q >&2; cargo run -q; command -v rustc`
    expect(routine(box, script, shell)).toBe(`3\n${box.home}/micromamba/envs/dev/bin/rustc\n`)
    box.ok('apply')
    expect(box.host('cargo run -q')).toBe('3\n')
  })

  test('CMake builds and tests with a neighbour', () => {
    const box = developer({
      'CMakeLists.txt': `cmake_minimum_required(VERSION 3.20)
        project(app C)
        add_subdirectory(../shared shared)
        add_executable(app main.c)
        target_link_libraries(app shared)
        enable_testing()
        add_test(NAME runs COMMAND app)`,
      'main.c': '#include <stdio.h>\nint two(void); int main(void) { printf("%d\\n", two()); }',
      '../shared/CMakeLists.txt': 'add_library(shared two.c)',
      '../shared/two.c': 'int two(void) { return 2; }',
    })
    const script = '(cmake -B build && cmake --build build && ctest --test-dir build) >&2; build/app; command -v cmake'
    expect(routine(box, script, shell)).toBe(`2\n${box.home}/micromamba/envs/dev/bin/cmake\n`)
  })

  test("Git commits and rebases with the user's name, aliases and ignore file", () => {
    const box = developer({ one: '1\n' })
    const script = `git switch -qc topic; mkdir build; touch build/out two; git add .; git commit -qm second
      git switch -q main; echo 2 > one; git commit -qam third; git rebase -q main topic; git last; git ls-files`
    expect(routine(box, script, shell)).toBe('Dev: second\none\ntwo\n')
    box.ok('apply')
    expect(box.host('git log --format=%s topic')).toBe('second\nthird\nfirst\n')
  })
})
