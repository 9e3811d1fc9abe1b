// Scratch is checkpointed and forked, but never pending.
import { expect, test } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { ABSENT, describe, isRoot, Playground, REPOSITORY } from '../support/playground.ts'

const litter = (box, text) => `mkdir -p ~/.cache/tool ~/.local/share/pnpm/store ~/.vscode-server/bin ~/.claude/todos
  echo ${text} | tee ~/.cache/tool/a ~/.local/share/pnpm/store/a ~/.vscode-server/bin/a ~/.claude/todos/a > ${box.root}/a
  git init -q ~/.cache/tool/${text}`

test('scratch is in no list or count of changes, and what lies beside it is', () => {
  const box = new Playground()
  const settings = `${box.home}/.claude/CLAUDE.md`
  const { stderr } = box.pawl('run', 'sh', '-ec', `${litter(box, 'one')}; echo x | tee ${settings} > lib/alpha`)
  const work = [`added ${settings}`, 'modified lib/alpha']
  expect([box.pending(), describe(box.json('show').changes), box.json('ls')[0].pending]).toEqual([work, work, 2])
  expect(describe(box.json('report').outside)).toEqual([`added ${settings}`])
  expect(box.ok('diff', '--', box.home)).toContain('CLAUDE.md')

  box.ok('fork', 'side')
  expect(box.inside('cat ~/.cache/tool/a', '-w', 'side')).toBe('one\n')
  box.inside(litter(box, 'two'))
  box.inside(litter(box, 'three'), '-w', 'side')
  const verbs = [['merge', 'side'], ['status'], ['log'], ['report'], ['brief'], ['diff', '--', box.home], ['apply']]
  const said = verbs
    .map((verb) => box.pawl(...verb))
    .map((result) => `${result.status} ${result.stdout}${result.stderr}`)
  const lists = [stderr, ...said].join('\n').replace(/^.*(mkdir -p|\| tee|git init).*$/gm, '')
  expect(said.map((text) => text[0])).toEqual(verbs.map(() => '0'))
  expect(lists).not.toMatch(/\.cache|\.local|vscode|todos/)
  expect(lists).toContain('1 change outside the snapshot left pending')
  box.ok('rm', 'side')
})

test('diff, apply and discard take a scratch path that is named, and apply no scratch below another path', () => {
  const box = new Playground().showing('~')
  const file = `${box.home}/.cache/tool/a`
  box.inside(`${litter(box, 'one')}; echo note > ~/note`)
  expect(describe(box.json('apply', box.home).changes)).toEqual([`added ${box.home}/note`])
  expect(box.host('ls -A ~')).toBe('.gitconfig\napp\nnote\n')

  expect(box.ok('diff', '--', file)).toContain('+one')
  expect(describe(box.json('apply', file).changes)).toEqual([`added ${file}`])
  expect(box.host(`cat ${file}`)).toBe('one\n')
  box.ok('undo')
  box.host(`test ! -e ${file}`)
  expect(describe(box.json('discard', file).step.changes)).toEqual([`deleted ${file}`])
  box.refuses(`cat ${file}`, ABSENT)
  box.ok('discard')
  box.refuses(`cat ${box.root}/a`, ABSENT)

  box.ok('restore', '0')
  expect([box.inside('cat ~/.vscode-server/bin/a'), box.pending()]).toEqual(['one\n', [`deleted ${box.home}/note`]])
  box.ok('discard', `${box.home}/.vscode-server`)
  box.refuses('cat ~/.vscode-server/bin/a', ABSENT)
  box.ok('fsck')
})

test('scratch neither draws a bare undo nor blocks it, and a write to it in the background is no step', async () => {
  const box = new Playground()
  box.inside(`${litter(box, 'one')}; echo x > lib/alpha`)
  const { state } = box.json('report')
  box.inside(litter(box, 'two'))
  box.inside(`mkfifo /dev/shm/go; (read go < /dev/shm/go; echo late > ~/.cache/late) > /dev/null 2>&1 &`)
  box.inside('echo > /dev/shm/go; until test -s ~/.cache/late; do sleep 0.05; done')
  expect([box.kinds(), box.json('report').state]).toEqual([['run', 'run', 'run', 'run'], state])
  expect(box.json('undo').step.target).toBe(1)
  expect(box.inside('cat lib/alpha ~/.cache/tool/a ~/.cache/late')).toBe('alpha\ntwo\nlate\n')
})

test('a symlink in place of a directory that holds scratch is pending', () => {
  const box = new Playground()
  box.inside('ln -s app ~/.local')
  expect(box.pending()).toEqual([`added ${box.home}/.local`])
})

test('`scratch:` holds only once it is trusted, and never in the project', () => {
  const box = new Playground(`${REPOSITORY}; echo 'skip: [cache]' > pawl.yaml`)
  box.inside('mkdir ~/.tool; echo x | tee ~/.tool/log cache/entry > lib/alpha')
  const inProject = [`modified cache/entry`, 'modified lib/alpha']
  box.host(`echo 'scratch: [~/.tool, ~/app/lib, ~/app/cache]' >> pawl.yaml`)
  expect(box.pending()).toEqual([`added ${box.home}/.tool/log`, ...inProject])
  expect(box.fails(125, 'run', 'true')).toContain('it treats ~/.tool as scratch')
  box.ok('trust')
  expect(box.pending()).toEqual(inProject)
  box.ok('daemon', 'stop')
  expect(box.json('ls')[0].pending).toBe(2)
  for (const path of ['lib', '"~"', '/']) {
    box.host(`echo 'scratch: [${path}]' > pawl.yaml`)
    expect(box.fails(125, 'run', 'true')).toMatch(/pawl.yaml:1: (`scratch` lists paths outside|the root)/)
  }
})

test('with no project, the caches in the home directory are scratch', () => {
  const box = new Playground()
  box.inside('mkdir -p ~/.npm/logs; touch ~/.npm/logs/a /tmp/a work', '--no-project')
  expect(box.pending('--no-project')).toEqual(['added work'])
  expect(box.ok('diff', '--no-project')).not.toContain('.npm')
})

test('gc names the workspaces of a project that is gone, and its hint removes them', () => {
  const box = new Playground()
  const atHome = { cwd: box.home }
  box.inside('true')
  box.ok('fork', 'side')
  expect(box.pawl('gc').stderr).not.toContain('gone')
  box.host('rm -rf app', atHome)
  const said = box.host('pawl gc 2>&1', atHome)
  expect(said).toContain(`the project ${box.project} is gone, and has left 2 workspaces: default, side`)
  box.host(/`(pawl rm .*?)`/.exec(said)[1], atHome)
  expect(box.host('pawl ls --all --json', atHome).trim()).toBe('[]')
  expect(box.host('pawl gc 2>&1', atHome)).not.toContain('gone')
})

test('an install is counted apart and folded, and hides neither the source beside it nor a deleted ignored file', () => {
  const box = new Playground(`${REPOSITORY}; printf 'node_modules\\n*.db\\n' >> .gitignore; echo rows > my.db`)
  const install = `for app in apps/a apps/b; do mkdir -p $app/node_modules; (cd $app/node_modules; touch $(seq 30)); done`
  const { stderr } = box.pawl('run', 'sh', '-ec', `${install}; echo x > apps/a/new.js; rm my.db`)
  const [status, refusal] = [box.ok('status'), box.fails(1, 'rm', 'default')]
  for (const text of [stderr, status, refusal])
    for (const label of ['**/node_modules/ (60 files)', 'apps/a/new.js', 'my.db'])
      expect(text.replace(/^step .*/, '')).toContain(label)
  expect(status).toContain('2 changes pending, and 60 new ignored files:')
  expect(box.ok('report')).toContain('2 files changed, and 60 ignored files added')
  expect(box.ok('ls')).toContain(' 2 (+60 ignored) ')
  expect(box.json('ls')[0]).toMatchObject({ pending: 62, ignored: 60 })
})

const UNUSUAL_STORE = `mkdir node_modules; echo 'storeDir: /srv/old/v10' > node_modules/.modules.yaml`

test('pnpm finds its usual store with no variable for npm to warn about, and keeps one that is in the project', () => {
  const box = new Playground(`${REPOSITORY}; cp -a '${pinnedTool('pnpm')}/../pnpm' cache; echo {} > package.json
    touch pnpm-lock.yaml`)
  const where = 'node cache/pnpm/bin/pnpm.cjs store path'
  expect(box.inside(`${where}; npm config get fund 2>&1`)).toBe(`${box.host(where)}true\n`)
  expect(box.pending()).toEqual([])
  // pnpm gives up its search for another store at a read-only directory, as `/` is for an unprivileged user.
  expect(box.inside(`mkdir .pnpm-store; ${where}`)).toBe(isRoot ? `${box.project}/.pnpm-store/v10\n` : box.host(where))
})

test("only a link like pnpm's trial, which pnpm 12 names more briefly, is said to be made when it is not", () => {
  const box = new Playground()
  const name = '_tmp_7_0171ee48'
  const link = (content, to) => `mkdir -p ${to}/${name}; printf '${content}' > ${name}
    ln ${name} ${to}/${name}/${name} 2> /dev/null && echo said $(ls ${to}/${name}) || echo failed`
  expect(box.inside([link('', '~'), link('data', '~'), link('', 'lib')].join('\n'))).toBe(
    `said\nfailed\nsaid ${name}\n`,
  )
  expect(box.inside(`mkdir .pnpm-store; ${link('', '~')}`)).toBe('failed\n')
})

test("pnpm is pointed at the host's unusual store only if the user chose none, on the host or inside", () => {
  const box = new Playground(`${REPOSITORY}; ${UNUSUAL_STORE}`)
  const given = (script = ':') => box.inside(`echo "$npm_config_store_dir"; ${script}`).trim()
  expect(given('echo store-dir=/srv/store > .npmrc')).toBe('/srv/old')
  expect(given('rm .npmrc; mkdir -p ~/.config/pnpm; echo store-dir=/srv/store > ~/.config/pnpm/rc')).toBe('')
  expect(given('rm ~/.config/pnpm/rc')).toBe('')
  expect(given()).toBe('/srv/old')
  box.host('echo store-dir=/srv/new > ~/.npmrc')
  expect(given()).toBe('')
})

test('the variable that npm warns about is kept from npm itself, and from a project of pnpm 11', () => {
  const box = new Playground(
    `${REPOSITORY}; ${UNUSUAL_STORE}; echo '{"packageManager": "pnpm@10.15.0"}' > package.json`,
  )
  expect(box.ok('run', '--', 'npm', 'config', 'get', 'store-dir').trim()).toBe('undefined')
  box.host(`echo '{"scripts": {"setup": "echo pnpm install $npm_config_store_dir"}}' > package.json`)
  expect(box.ok('run', '--', 'npm', 'run', '--silent', 'setup')).toContain('/srv/old')
  box.host(`echo '{"packageManager": "pnpm@11.0.0"}' > package.json`)
  expect(box.inside('env | grep store_dir')).toBe('pnpm_config_store_dir=/srv/old\n')
})

test('the goal that init writes is in no report or briefing until it is edited', () => {
  const box = new Playground(`${REPOSITORY}; pawl init`)
  box.inside('echo x > lib/alpha')
  expect(box.ok('report') + box.ok('brief')).not.toContain('What is to be done')
  box.host('echo Ship it >> .agent/goals/goal.md; pawl sync')
  expect(box.json('report').goal).toContain('Ship it')
})

test('progress is drawn on a terminal, and a pipe gets none of it', async () => {
  const box = new Playground(`${REPOSITORY}; printf 'version: 1\\nsetup: [sleep 600]\\n' > pawl.yaml; pawl trust`)
  const piped = box.start(box.bin, ['create', 'piped'])
  await expect.poll(() => box.pawl('ps', '-w', 'piped').stdout).toContain('sleep')
  const terminal = box.start('script', ['-qec', 'TERM=xterm pawl create shown', '/dev/null'])
  // The pipe's command began first, so it has had longer than these redraws took.
  await terminal.until('\r\x1b[Kwaiting for setup…'.repeat(15))
  piped.child.kill()
  const { stdout, stderr } = await piped.ended
  expect(stdout + stderr).not.toContain('…')
})

test('an apply that writes other changes says that a temporary directory of the user was not deleted', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ../../mine; echo mine > ../../mine/notes`)
  box.inside(`rm -r ${box.root}/mine; echo 2 > lib/alpha`)
  expect(box.pawl('apply').stderr).toContain(`left out the changes to ${box.root}/mine/notes, because`)
  expect(box.host('cat lib/alpha ../../mine/notes')).toBe('2\nmine\n')
})

test("an apply with nothing to write names the user's temporary files, once for each change", () => {
  const box = new Playground(`${REPOSITORY}; echo mine > ../../notes`)
  const notes = `${box.root}/notes`
  box.inside(`echo edited > ${notes}; echo new > ${box.root}/other`)
  const notice = `left out the changes to ${notes}, because`
  expect(box.pawl('apply', '--dry-run').stderr).toContain(notice)
  expect(box.pawl('apply').stderr).toContain(notice)
  box.ok('daemon', 'stop')
  expect(box.pawl('apply').stderr).toBe('nothing to apply\n')
  box.inside(`echo again >> ${notes}`)
  expect(box.pawl('apply').stderr).toContain(notice)
  box.ok('apply', notes)
  expect([box.host(`cat ${notes}`), box.pawl('apply').stderr]).toEqual(['edited\nagain\n', 'nothing to apply\n'])
})
