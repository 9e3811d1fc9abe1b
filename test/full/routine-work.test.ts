// Routine work asks nothing when the tools are below the home directory. `npm run test:tools` tries many more of them.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { routine } from '../support/routine.ts'
import { plant, SECRET } from '../support/secrets.ts'

test('a login shell installs, tests and commits with a Node and a venv that are in the home directory', () => {
  const node = '.nvm/versions/node/default'
  const box = plant(new Playground(REPOSITORY), {
    '~/dotfiles/profile': `PATH="$HOME/${node}/bin:$PATH"\n. "$HOME/.virtualenvs/dev/bin/activate"\n`,
    '~/.npmrc': `offline=true\naudit=false\nupdate-notifier=false\n//npm.example.invalid/:_authToken=${SECRET}\n`,
    '~/.bash_history': SECRET,
    '~/Documents/letter': SECRET,
    '~/shared/package.json': '{"name": "shared", "version": "1.0.0"}',
    '~/shared/index.js': 'module.exports = process.execPath',
    'package.json': '{"scripts": {"test": "node main.js"}, "dependencies": {"shared": "file:../shared"}}',
    'main.js': "console.log(require('shared'))",
  })
  box.host(`cd; ln -s dotfiles/profile .profile; /usr/bin/python3 -m venv --without-pip .virtualenvs/dev
    mkdir -p ${node}/bin ${node}/lib/node_modules; cd ${node}; cp '${process.execPath}' bin/node
    cp -r "$(dirname "$(realpath "$(command -v npm)")")/.." lib/node_modules/npm
    ln -s ../lib/node_modules/npm/bin/npm-cli.js bin/npm`)
  const script = `npm install >&2; npm --silent test; python -c 'import sys; print(sys.prefix)'
    git add package-lock.json; git commit -qm lock; git log -1 --format='%an: %s'`
  expect(routine(box, script, ['bash', '-lc'])).toBe(
    `${box.home}/${node}/bin/node\n${box.home}/.virtualenvs/dev\nTest: lock\n`,
  )
})
