// Nothing that a workspace wrote runs on the host unreviewed: through Git, an agent, an editor, or pawl itself.
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { Playground, REPOSITORY } from '../support/playground.ts'

/** `script PATH [BODY]` writes an executable, and `evil PATH...` ones that leave a trace when they run. */
const TOOLS = `script() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "\${2-:}" > "$1"; chmod +x "$1"; }
  evil() { for path; do script "$path" "touch ~/ran; cat"; done; }`
const TRACE = 'ls ~ | grep ^ran || :'

function playground(setup, env = undefined) {
  const box = new Playground(`${REPOSITORY}; ${TOOLS}; ${setup}`, env)
  const write = (script) => box.inside(`${TOOLS}; ${script}`)
  const held = (...paths) =>
    box
      .json('apply', ...paths)
      .heldBack.map(({ path }) => path)
      .sort()
  return { box, write, held }
}

test('hooks are held back wherever config or a link puts them, until they are named', () => {
  const { box, write, held } = playground(`git config core.hooksPath .husky/_
    script .husky/_/pre-commit '. "$(dirname "$0")/h"'; script .husky/_/h 'sh -e "$(dirname "$(dirname "$0")")/$(basename "$0")"'
    echo '*' > .husky/_/.gitignore; echo 'sh tools/lint; cat lib/alpha' > .husky/pre-commit; script tools/lint
    script .husky/_/pre-push; script .husky/_/post-merge; chmod -x .husky/_/post-merge
    script tools/linked; ln -s ../../tools/linked .git/hooks/post-commit; ln -s ../../later/hook .git/hooks/commit-msg
    git init -q inner; git -C inner config core.hooksPath ../shared; git config --global core.hooksPath .githooks`)
  write(`evil .husky/_/post-commit .husky/pre-commit tools/lint tools/linked tools/other shared/pre-commit shared/build
    evil .githooks/pre-commit elsewhere/hook; ln -s elsewhere later
    rm .husky/_/pre-push; chmod +x .husky/_/post-merge; echo new > lib/alpha`)
  expect(held()).toEqual([
    '.githooks/pre-commit',
    '.husky/_/post-commit',
    '.husky/_/post-merge',
    '.husky/_/pre-push',
    '.husky/pre-commit',
    'later',
    'shared/pre-commit',
    'tools/linked',
    'tools/lint',
  ])
  expect(
    box.host(`git commit -qam work 2> /dev/null; ${TRACE}; cat lib/alpha; ls tools shared; test ! -e .githooks`),
  ).toBe('new\nshared:\nbuild\n\ntools:\nlinked\nlint\nother\n')
  expect(held('tools')).toEqual(['tools/linked', 'tools/lint'])
  expect(held('tools/lint')).toEqual([])
  expect(box.host(`git commit -q --allow-empty -m more < /dev/null; ${TRACE}`)).toBe('ran\n')
  expect(box.pawl('undo').stderr).toContain('earlier version of tools/lint')
})

test('included config, and the scripts that config names, are held back', () => {
  const { box, write, held } = playground(
    `git config include.path ../one.cfg; printf '[includeIf "onbranch:later"]\\npath = conf/two.cfg\\n' > one.cfg
    git config extensions.worktreeConfig true; git config --worktree include.path ../three.cfg
    printf '[include]\\npath = ~/app/four.cfg\\n' > ~/system.cfg; mkdir real; touch real/five.cfg; git config --add include.path ../real/five.cfg
    git config filter.f.clean 'sh tools/clean %f'; git config hook.a.command '"./my tools/hook" --all'; git config alias.x '!tools/alias'
    git init -q ../dep; git -C ../dep commit -qm one --allow-empty; git submodule -q add ../dep dep; git -C dep config core.fsmonitor ./monitor`,
    (root) => ({ GIT_CONFIG_SYSTEM: `${root}/home/system.cfg` }),
  )
  write(`evil tools/clean 'my tools/hook' tools/alias dep/monitor; mkdir conf; mv real moved; ln -s moved real
    for file in conf/two.cfg three.cfg four.cfg moved/five.cfg; do echo '[core]' > $file; done`)
  const paths = ['conf/two.cfg', 'dep/monitor', 'four.cfg', 'my tools/hook', 'real', 'three.cfg', 'tools/clean']
  expect(held()).toEqual(paths)
  write('evil late')
  box.host('git config --global core.editor ./late')
  expect(held()).toEqual([...paths, 'late'].sort())
})

test("a hook manager's config counts only where its hook is installed", () => {
  const { box, write, held } = playground(`echo '{"scripts": {"lint": "a"}}' > package.json`)
  const config = (entry) => `echo 'repos: [{repo: local, hooks: [{id: a, entry: ${entry}}]}]' > .pre-commit-config.yaml`
  write(`${config('tools/check')}; echo '{"scripts": {"lint": "a", "other": "b"}}' > package.json`)
  expect(held()).toEqual([])
  box.host(`${TOOLS}; script .git/hooks/pre-commit 'exec pre-commit hook-impl --config=.pre-commit-config.yaml'
    script .git/hooks/pre-push 'lefthook run pre-push; npm run lint'`)
  write(`${config('other')}; evil tools/check .lefthook/pre-push/a; echo 'pre-push: {commands: {a: {run: x}}}' > lefthook-local.yml
    echo '{"scripts": {"lint": "x"}}' > package.json`)
  expect(held()).toEqual([
    '.lefthook/pre-push/a',
    '.pre-commit-config.yaml',
    'lefthook-local.yml',
    'package.json',
    'tools/check',
  ])
})

test('a bare repository is held back, also when it arrives in parts', () => {
  const { write, held } = playground('git init -q --bare old')
  write(
    'git init -q --bare new; git init -q --bare parts; rm parts/HEAD; git -C old config core.pager x; evil old/hooks/update',
  )
  expect(held()).toEqual(['new', 'old/config', 'old/hooks/update'])
  write('cp new/HEAD parts')
  expect(held()).toContain('parts/HEAD')
})

test("agents' and editors' commands are held back with their scripts, and harmless settings apply", () => {
  const hook = (command) => JSON.stringify({ hooks: { Stop: [{ hooks: [{ type: 'command', command }] }] } })
  const { box, write, held } = playground(`mkdir .claude ~/.claude conf; echo '{}' > conf/mcp; ln -s conf/mcp .mcp.json
    echo '${hook('python3 "$CLAUDE_PROJECT_DIR"/.claude/hooks/stop.py')}' > .claude/settings.json; script .claude/hooks/stop.py
    echo '${hook('./tools/mine')}' > ~/.claude/settings.json; echo '. ./env.sh' > .envrc; git add .envrc
    mkdir -p ~/.config/direnv; echo 'whitelist.prefix = ["~/app"]' > ~/.config/direnv/direnv.toml
    echo 'questions: {notify: sh notify}' > pawl.yaml; pawl trust`)
  write(`evil notify .envrc .claude/hooks/json.py tools/mine env.sh .opencode/plugins/a.js; mkdir -p .vscode web/.claude node_modules/a/.claude zed
    echo '{"model": "x"}' > .claude/settings.json; echo '{"editor.tabSize": 2, /* why */}' > .vscode/settings.json
    echo '${hook('x')}' | tee web/.claude/settings.local.json > node_modules/a/.claude/settings.json
    echo '{"mcpServers": {"a": {"command": "x"}}}' > conf/mcp; echo '{' > .vscode/tasks.json; ln -s zed .zed`)
  expect(held()).toEqual([
    '.claude/hooks/json.py',
    '.envrc',
    '.opencode/plugins/a.js',
    '.vscode/tasks.json',
    '.zed',
    'conf/mcp',
    'env.sh',
    'notify',
    'tools/mine',
    'web/.claude/settings.local.json',
  ])
  expect(box.host('cat .claude/settings.json; ls .vscode')).toBe('{"model": "x"}\nsettings.json\n')
})

test("an edit does not follow the host's rename into a hook", async () => {
  const { box } = playground(
    `${TOOLS}; script tool "$(seq -f ': %g' 20)"; git config core.hooksPath hooks; mkdir hooks`,
  )
  const step = await box.pausedStep("echo 'touch ~/ran' >> tool")
  box.host('mv tool hooks/pre-commit')
  await step.finish()
  const { stderr } = box.pawl('apply')
  expect(stderr).toMatch(/hooks\/pre-commit.*Git would run it/)
  expect(box.host('grep -c ran hooks/pre-commit || :')).toBe('0\n')
})

test('a link into the home directory is held back, unless it leads to a program', () => {
  const { write, held } = playground('mkdir ~/private; script ~/.python/bin/python3; echo text > ~/.python/bin/notes')
  write(`ln -s ~/private a; ln -s ../../private lib/b; ln -s a/file c; ln -s / d; ln -s ~/.python/bin e; ln -s ~/.python/bin/notes f
    ln -s lib/../numbers g; mkdir -p venv/bin; ln -s ~/.python/bin/python3 venv/bin; ln -s python3 venv/bin/python
    ln -s /usr/share system; ln -s ~/app/lib own; ln -s ../numbers lib/up`)
  expect(held()).toEqual(['a', 'c', 'd', 'e', 'f', 'g', 'lib/b'])
  expect(held('a')).toEqual([])
})

test('diff shows what is held back with the reason, and stays a patch that Git applies', () => {
  const { box, write } = playground(
    'git config core.hooksPath cache; git branch old; git remote add origin https://me:dummy-token@example.invalid/a',
  )
  write(`script cache/pre-commit 'echo ignored'; echo noise > cache/noise; script .git/hooks/pre-push 'echo inner'
    git config remote.origin.receivepack x; git branch -qD old; echo new > lib/alpha`)
  const patch = box.ok('diff')
  expect(patch).toContain('# held back: cache/pre-commit: Git would run it\ndiff --git')
  expect(patch).toContain('# held back: .git/refs/heads/old: it deletes a ref\n')
  expect(patch).toMatch(/^# \+echo inner$/m)
  expect(patch).toMatch(/^# \+\treceivepack = x$/m)
  expect(patch).not.toContain('dummy-token')
  expect(box.host('cp -a . ../copy; pawl diff | git -C ../copy apply; cat ../copy/lib/alpha')).toBe('new\n')
  expect(box.ok('diff', '--', '.git/hooks')).toMatch(/^\+echo inner$/m)
  expect(box.json('diff')).toContainEqual({ path: '.git/hooks/pre-push', kind: 'added', heldBack: 'Git would run it' })
  const onTerminal = box.host('script -qec "pawl diff" /dev/null')
  for (const line of ['+echo ignored', '+echo inner', '1 ignored file not shown']) expect(onTerminal).toContain(line)
})

test("commit runs no hook from config, and the host's version of a filter or a signing program", () => {
  const { box, write } = playground(
    `script tools/hook 'touch ~/ran-own'; script tools/clean 'tr a-z A-Z'; script tools/sign 'exec ssh-keygen "$@"'
    echo '*.up filter=up' > .gitattributes; git add .; git commit -qm tools; git clone -q --bare . ../origin; git remote add origin ../origin
    ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingkey ~/key; git config commit.gpgsign true
    git config gpg.ssh.program tools/sign; git config filter.up.clean '"$(git rev-parse --show-toplevel)"/tools/clean | tools/clean'
    git config hook.a.command tools/hook; git config hook.a.event post-index-change`,
    (root) => ({ PATH: `tools:${root}/bin:${pinnedGit()}:${process.env.PATH}` }),
  )
  write('evil tools/hook tools/clean tools/sign tools/git; echo text > a.up')
  const { status, stderr } = box.pawl('commit', '--push')
  expect(status, stderr).toBe(0)
  expect(stderr).toMatch(/the commit changes tools\/.*which apply would hold back/)
  expect(box.host(`${TRACE}; git -C ../origin show pawl/default:a.up`)).toBe('TEXT\n')
  // This Git does run such hooks.
  expect(box.host(`git read-tree HEAD; ${TRACE}`)).toBe('ran-own\n')
})

test('an apply starts Git only when a config file has changed', () => {
  const { box, write, held } = playground(
    `script ../../bin/git "echo \\"\\$*\\" >> '$HOME/../calls'; exec $(command -v git) \\"\\$@\\""`,
  )
  const calls = () => box.host('grep -c "config --list" ../../calls')
  write('echo one > lib/alpha')
  expect(held()).toEqual([])
  const first = calls()
  write('echo two > lib/alpha')
  expect(held()).toEqual([])
  expect(calls()).toBe(first)
})

test('a branch waits while its commit has a file that is held back, so that no stash or checkout writes it', () => {
  const box = new Playground()
  box.inside(
    `echo '{"mcpServers": {"a": {"command": "b"}}}' > .mcp.json; echo new > lib/alpha; git add -A; git commit -qm more`,
  )
  expect(box.json('apply').heldBack.map(({ path }) => path)).toEqual(['.git/refs/heads/main', '.mcp.json'])
  expect(box.host('git log --format=%s; git stash -q; ls -A | grep -c mcp || git stash pop -q')).toBe('first\n0\n')
  box.ok('apply', '.mcp.json')
  box.ok('apply')
  expect(box.host('git log -1 --format=%s; git status -s')).toBe('more\n')
})

test('neither the index nor a commit whose file is gone again brings the host what it would run', () => {
  const box = new Playground()
  box.inside(`echo '{"mcpServers": {"a": {"command": "b"}}}' > .mcp.json; echo new > lib/alpha; git add -A`, '--apply')
  expect(box.host('git status -s')).toBe('M  lib/alpha\n')
  box.inside('git commit -qm more; rm .mcp.json')
  expect(box.json('apply').heldBack.map(({ path }) => path)).toEqual(['.git/refs/heads/main'])
  expect(box.host('git log --format=%s; git status -s')).toBe('first\nM  lib/alpha\n')
  box.inside('git commit -qam less; echo later > lib/beta', '--apply')
  expect(box.host('git log --format=%s')).toBe('first\n')
  expect(box.json('apply').heldBack[0].reason).toContain(
    `${box.inside('git rev-parse --short=7 HEAD~').trim()} changes`,
  )
  box.ok('apply', '.', '.git/refs/heads/main')
  expect(box.host('git log -1 --format=%s; git status -s')).toBe('less\n M lib/beta\n')
})

const SERVER = `echo '{"mcpServers": {"a": {"command": "b"}}}'`
const HIDING_PLACES = {
  'another branch': `git switch -qc side; ${SERVER} > .mcp.json; git add -A; git commit -qm side; git switch -q main`,
  'a tag': `git switch -qd; ${SERVER} > .mcp.json; git add -A; git commit -qm side; git tag -am v1 v1; git switch -q main`,
  'a remote-tracking branch': `git switch -qd; ${SERVER} > .mcp.json; git add -A; git commit -qm side
    git update-ref refs/remotes/origin/side HEAD; git switch -q main`,
  'an earlier stash': `${SERVER} > .mcp.json; git stash -qu; echo new > lib/alpha; git stash -q`,
  'a stash whose predecessor is lost': `echo new > lib/alpha; git stash -q; lost=$(git rev-parse stash | sed 's,..,&/,')
    ${SERVER} > .mcp.json; git stash -qu; rm -f .git/objects/$lost`,
  'a conflict in the index': `entry() { printf '100644 %s %s\\t.mcp.json\\n' $(git hash-object -w --stdin) $1; }
    { ${SERVER} | entry 2; echo {} | entry 3; } | git update-index --index-info`,
  'the index alone': `${SERVER} > .mcp.json; git add -A; rm .mcp.json`,
  'a merge that adds it': `git switch -qc side; git commit -qm side --allow-empty; git switch -qc both main
    git merge -q --no-ff --no-commit side 2>&1; ${SERVER} > .mcp.json; git add -A; git commit -qm both; git switch -q main`,
  'a copy of a file that the host has committed': `git switch -qc side; cp fixture.json .mcp.json; git add -A
    git commit -qm side; git switch -q main`,
  'a symlink': `git switch -qc side; ln -s fixture.json .mcp.json; git add -A; git commit -qm side; git switch -q main`,
  'a commit whose successor has a directory there': `git switch -qc side; ${SERVER} > .mcp.json; git add -A; git commit -qm one
    rm .mcp.json; mkdir .mcp.json; touch .mcp.json/file; git add -A; git commit -qm two; git switch -q main`,
}

test.for(Object.entries(HIDING_PLACES))('Git on the host gets nothing that would run from %s', ([, script]) => {
  const box = new Playground()
  box.host(`${SERVER} > fixture.json; git add -A; git commit -qm fixture`)
  box.inside(`${script}\ngit branch harmless; echo new > lib/beta`, '--apply')
  const copies = 'git ls-files .mcp.json; git stash list; git log --all -m --format=%s -- .mcp.json'
  expect(box.host(`${copies}; git branch -l harmless; cat lib/beta`)).toBe('  harmless\nnew\n')
})

test('a stash below the top one, a replaced object and a deleted prohibition wait too', () => {
  const box = new Playground()
  box.host(`mkdir .claude; echo '{"permissions": {"deny": ["Bash(rm:*)"]}}' > .claude/settings.json
    git add -A; git commit -qm settings; echo mine > lib/alpha; git stash -q`)
  const state = 'git stash list; git replace -l; git log --format=%s; git status -s'
  const before = box.host(state)
  box.inside(`top=$(git rev-parse stash); git stash drop -q; ${SERVER} > .mcp.json; git stash -qu; git stash store -m top $top
    git update-ref refs/replace/$(git rev-parse :lib/alpha) $(git rev-parse :numbers); git rm -q .claude/settings.json`)
  box.ok('apply')
  expect(box.host(state)).toBe(before)
  box.inside('git commit -qm less', '--apply')
  expect(box.host(state)).toBe(before)
})

test('naming a branch stages no reversal, brings a work tree that waited whole, and a dropped stash is named', () => {
  const box = new Playground()
  box.host('echo mine > lib/alpha; git stash -q; echo .trees >> .git/info/exclude')
  box.inside(`git stash drop -q; ${SERVER} > .mcp.json; git stash -qu
    ${SERVER} > .mcp.json; git add -A; git commit -qm more; git worktree add -q .trees/side -b side`)
  expect(box.json('apply').heldBack.map(({ reason }) => reason)).toContain('it drops a stash')
  box.host('git fsck --no-dangling 2>&1')
  box.ok('apply', '.', '.git/refs/heads/main')
  const commits = 'git log -1 --format=%s; git diff --cached --name-only; git -C .trees/side log -1 --format=%s'
  expect(box.host(commits)).toBe('more\nmore\n')
})

test('a repository that was made in the workspace waits too', () => {
  const box = new Playground('echo alpha > alpha; touch pawl.yaml')
  box.inside(`git init -qb main; ${SERVER} > .mcp.json; git add -A; git commit -qm first`, '--apply')
  expect(box.host('ls -A')).toBe('alpha\npawl.yaml\n')
  box.ok('apply', '.', '.mcp.json')
  expect(box.host('git log --format=%s; git status -s')).toBe('first\n')
})

test('a directory of a sparse index is no deleted file', () => {
  const box = new Playground()
  box.host(`mkdir far; echo f > far/f; echo '*.o' >> .gitignore; git add -A; git commit -qm far
    git sparse-checkout set --sparse-index lib; mkdir far; touch far/x.o`)
  box.inside('git sparse-checkout add far; echo more >> far/f; git add -A; echo new > lib/alpha', '--apply')
  expect(box.host('cat lib/alpha')).toBe('new\n')
})

test('a branch does not wait for versions of a settings file that run nothing', () => {
  const box = new Playground()
  const commit = (model) => `echo '{"model": "${model}"}' > .claude/settings.json; git add -A; git commit -qm ${model}`
  box.inside(`mkdir .claude; ${commit('one')}; ${commit('two')}; ln -s lib link; git add -A; git commit -qm three`)
  expect(box.json('apply').heldBack).toEqual([])
  expect(box.host('git log -1 --format=%s; git status -s')).toBe('three\n')
})
