// A command gets the user's tools and their settings from the home directory, and not the rest.
import { describe, expect, test } from 'vitest'
import { ABSENT, DENIED, Playground, REPOSITORY } from '../support/playground.ts'
import { plant, readable, SECRET } from '../support/secrets.ts'
import { watchQuestions } from '../support/watcher.ts'

const withHome = (files, env) => plant(new Playground(REPOSITORY, env), files)
const denials = (box) => box.json('show').effects.filter(({ outcome }) => outcome === 'denied')

describe('what is shown', () => {
  test("a program on PATH comes with its installation, and without its tool's login or its neighbours", () => {
    const script = (file) => `#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../${file}"\n`
    const box = withHome({
      '~/.tool/bin/dotted': script('lib/part'),
      '~/.tool/lib/part': 'dotted\n',
      '~/.tool/login.json': SECRET,
      '~/opt/suite/bin/linked': script('data/part'),
      '~/opt/suite/lib/one': '',
      '~/opt/suite/data/part': 'linked\n',
      '~/opt/suite/.env': SECRET,
      '~/opt/notes': SECRET,
      '~/dotfiles/bin/own': '#!/bin/sh\necho own\n',
      '~/dotfiles/private': SECRET,
      '~/.local/share/mail/inbox': SECRET,
    })
    box.host(
      'chmod -R +x ~/.tool/bin ~/opt/suite/bin ~/dotfiles/bin; mkdir ~/.local/bin; ln -s ~/opt/suite/bin/linked ~/.local/bin',
    )
    box.env.PATH += ['.tool/bin', '.local/bin', 'dotfiles/bin', '.'].map((path) => `:${box.home}/${path}`).join('')
    expect(box.inside('dotted; linked; own')).toBe('dotted\nlinked\nown\n')
    expect(denials(box)).toEqual([])
    expect(readable(box)).toEqual([])
  })

  test('settings come without their secrets, also through links and where a shell or Git includes them', () => {
    const box = withHome({
      '~/dotfiles/profile': `export EDITOR=ed API_TOKEN=${SECRET}\n. "$HOME/.more"\n. ~/.secrets\n. ~/bin/keys\nD=$HOME/.d\nfor f in $D/*.sh; do . "$f"; done\n`,
      '~/bin/keys': `API_TOKEN=${SECRET}\n`,
      '~/.d/one.sh': 'VISUAL=vi\n',
      '~/.more': `export PAGER=cat OTHER_TOKEN=${SECRET}\n`,
      '~/.secrets': `export PLAIN=${SECRET}\n`,
      '~/.work.gitconfig': `[alias]\nhello = status\n[github]\ntoken = ${SECRET}\n`,
      '~/.editorconfig': 'root = true\n',
    })
    box.host("ln -s dotfiles/profile ~/.profile; git config --global include.path '~/.work.gitconfig'")
    const script = '. ~/.profile; echo $EDITOR $PAGER $VISUAL; git config alias.hello; cat ../.editorconfig'
    expect(box.inside(script)).toBe('ed cat vi\nstatus\nroot = true\n')
    expect(readable(box)).toEqual([])
    box.host('sed -i s/=ed/=vi/ ~/dotfiles/profile')
    expect(box.inside('. ~/.profile; echo $EDITOR')).toBe('vi\n')
  })

  test('what the project links to or depends on is shown, but no dot entry and no folder that is not a package', () => {
    const box = withHome({
      'packages/web/package.json': '{"dependencies": {"a": "file:../../../a", "b": "file:../../../Documents"}}',
      '~/a/package.json': '{"dependencies": {"c": "link:../c"}}',
      '~/a/.env': SECRET,
      '~/a/api/config/master.key': SECRET,
      '~/a/.git/config': `[remote "origin"]\nurl = https://me:${SECRET}@example.invalid/a\n`,
      '~/Pictures/2020/one': SECRET,
      '~/c/package.json': '{}\n',
      '~/sets/one': 'rows\n',
      '~/Documents/letter': SECRET,
      '~/.mail/inbox': SECRET,
    })
    box.host(
      'ln -s ../sets data; ln -s ~/.mail mail; ln -s ~/Documents papers; ln -s .. up; ln -s ~/Pictures/2020 photos',
    )
    expect(box.inside('cat data/one ../c/package.json')).toBe('rows\n{}\n')
    expect(readable(box)).toEqual([])
  })

  test('credentials ask also where a variable moves them', () => {
    const box = withHome({ '../../kube/one': SECRET, '../../config/gcloud/login': SECRET }, (root) => ({
      KUBECONFIG: `/nowhere:${root}/kube/one`,
      XDG_CONFIG_HOME: `${root}/config`,
    }))
    box.refuses('cat ../../kube/one', DENIED)
    box.refuses('cat ../../config/gcloud/login', DENIED)
  })
})

describe('what is absent', () => {
  test("a tool starts afresh, and the host's file is neither stored nor replaced unasked", () => {
    const box = withHome({ '~/.config/tool/state': SECRET })
    expect(box.inside('mkdir -p ~/.config/tool; echo mine >> ~/.config/tool/state; cat ~/.config/tool/state')).toBe(
      'mine\n',
    )
    expect(box.pending()).toEqual([`added ${box.home}/.config/tool/state`])
    box.ok('fork', 'other')
    expect(box.inside('cat ~/.config/tool/state', '-w', 'other')).toBe('mine\n')
    box.ok('undo')
    box.refuses('cat ~/.config/tool/state', ABSENT)
    expect(box.host(`grep -rls ${SECRET} "$PAWL_HOME" || true`)).toBe('')
    expect(box.fails(1, 'apply', '-w', 'other', `${box.home}/.config/tool/state`)).toContain('was not shown')
    expect(box.host(`grep -rls ${SECRET} "$PAWL_HOME" || true`)).toBe('')
  })

  test('a step that fails is told of it, and the rule shows it to a process that is running', async () => {
    const box = withHome({ '~/.config/tool/state': 'kept\n' })
    const step = await box.pausedStep(':', 'cat ~/.config/tool/state; echo more >> ~/.config/tool/state')
    for (const script of ['cat "$HOME"/.config/tool/state', 'test -e ~/.config/tool/state'])
      expect(box.pawl('run', 'sh', '-c', script).stderr).toContain('`pawl rule allow ~/.config/tool`')
    box.ok('rule', 'allow', '~/.config/tool')
    expect(await step.finish()).toBe('kept\n')
    expect(box.pending()).toEqual([`modified ${box.home}/.config/tool/state`])
  })

  test('what the host adds has its class at once, also for a command that is running', async () => {
    const box = withHome({ '~/.config/git/ignore': '', '~/.cache/pip/one': '' })
    const step = await box.pausedStep(':', `grep -rls ${SECRET} ~ || true; cat ~/.cache/pip/two`)
    const added = ['.new/token', '.config/new/token', '.cache/mozilla/page', 'new/letter', '.bash_history']
    plant(box, { ...Object.fromEntries(added.map((path) => [`~/${path}`, SECRET])), '~/.cache/pip/two': 'wheel\n' })
    expect(await step.finish()).toBe('wheel\n')
    expect(box.pawl('run', 'cat', '../new/letter').stderr).toContain('→ pawl rule allow ~/new\n')
  })

  test('a rule that is taken back hides its directory again, though a process is in it', async () => {
    const box = withHome({ '~/.tool/state': SECRET })
    box.ok('rule', 'allow', '~/.tool')
    const step = await box.pausedStep('cd ~/.tool', 'cat state 2>&1 || :')
    box.ok('rule', 'unset', '~/.tool')
    box.refuses('cat ~/.tool/state', ABSENT)
    expect(await step.finish()).toBe(`cat: state: ${ABSENT}\n`)
    expect(box.inside('mkdir -p ~/.tool; echo own > ~/.tool/state; cat ~/.tool/state')).toBe('own\n')
  })
})

test('a folder asks once for a step, and `always` and `never` hold for all of it', async () => {
  const box = withHome({ '~/papers/a/one': '1\n', '~/papers/two': '2\n', '~/other/three': '3\n' })
  const person = await watchQuestions(box)
  const asked = async (script, answer) => {
    const {
      asked: [question],
      stdout,
    } = await person.answering(script, answer)
    return [question.op, question.path, stdout]
  }
  const papers = `${box.home}/papers`
  expect(await asked('cp ~/papers/a/one .; cat one ~/papers/two; ls ~/papers', 'once')).toEqual([
    'read',
    papers,
    '1\n2\na\ntwo\n',
  ])
  expect(await asked('echo more >> ~/papers/two; echo done', 'once')).toEqual(['read', papers, 'done\n'])
  expect(await asked('cd ~/papers; cat two; cat a/one', 'deny')).toEqual(['read', papers, ''])
  expect(await asked('cat ~/papers/two', 'always')).toEqual(['read', papers, '2\nmore\n'])
  expect(await asked('cat ~/other/three', 'never')).toEqual(['read', `${box.home}/other`, ''])
  expect(box.inside('cat ~/papers/a/one')).toBe('1\n')
  box.refuses('cat ~/other/three', DENIED)
  expect(box.json('question', 'ls')).toEqual([])
  expect(box.host('cat ~/papers/two')).toBe('2\n')
})

test('a directory that is shown can be written, moved and deleted, and each of those undone', () => {
  const box = withHome({ '~/.npm/cache/one': '1\n', '~/.nvm/node': 'node\n' })
  const look = 'cd; find .n* | sort; cat .npm/cache/one'
  const before = box.host(look)
  box.inside('true')
  box.ok('checkpoint', 'clean')
  expect(box.kinds()).toEqual(['run'])
  box.inside('rm -r ~/.npm; mv ~/.nvm ~/.nvm-old; mkdir ~/.npm')
  box.ok('stop')
  expect(box.inside('cd; find .n* | sort')).toBe('.npm\n.nvm-old\n.nvm-old/node\n')
  box.ok('undo', '2')
  expect(box.inside(look)).toBe(before)
  expect(box.pendingWithScratch()).toEqual([])
  box.host('echo 2 > ~/.npm/cache/one')
  expect(box.inside('cat ~/.npm/cache/one')).toBe('2\n')
})

test('`allow ~` shows all but credentials and histories, at once and after a restart', async () => {
  const closed = [
    '.ssh/id_ed25519',
    '.bash_history',
    '.config/chromium/Cookies',
    '.claude/projects/other/chat',
    'other/.env',
  ]
  const box = withHome({
    ...Object.fromEntries(closed.map((path) => [`~/${path}`, SECRET])),
    '~/papers/one': '1\n',
    '~/.config/tool/state': '2\n',
  })
  const script = 'cat ~/papers/one ~/.config/tool/state'
  const step = await box.pausedStep(':', `${script}; grep -rls ${SECRET} ~ || true`)
  box.ok('rule', 'allow', '~')
  expect(await step.finish()).toBe('1\n2\n')
  expect(box.inside(`${script}; echo ls >> ~/.bash_history; cat ~/.bash_history`)).toBe('1\n2\nls\n')
  expect(readable(box)).toEqual([])
})

test('an agent, or a pawl.yaml that is not trusted, cannot show a folder by making it read-only', () => {
  const box = withHome({ '~/.mail/inbox': SECRET })
  expect(box.pawl('run', 'pawl', 'rule', 'read-only', '~/.mail').stderr).toContain('only an admin can loosen')
  box.host("echo 'files: { ~/.mail: read-only }' > pawl.yaml")
  expect(box.fails(125, 'run', 'true')).toContain('pawl trust')
})

test('a cloned repository shows nothing through a symlink, and hides no secret by `skip:`', () => {
  const box = withHome({
    '~/.one/token': SECRET,
    '~/.two/token': SECRET,
    '~/.ssh/id_ed25519': SECRET,
    '~/lib/package.json': '{}',
    'api/deep/.env': SECRET,
    'package.json': '{"dependencies": {"lib": "file:../lib"}}',
    'pawl.yaml': 'files: { docs: read-only }\nskip: [api]\n',
  })
  box.host('ln -s ../.one .env.d.ts; ln -s ../.two docs; ln -s ../.ssh ../lib/.env.d.ts')
  expect(readable(box)).toEqual([])
})

test('a secret is closed below a thousand directories of `skip:` or of another project, also one that comes later', async () => {
  const box = withHome({
    '~/lib/package.json': '{}',
    '~/lib/z/z/.hidden/.env': SECRET,
    'data/z/z/server.key': SECRET,
    'package.json': '{"dependencies": {"lib": "file:../lib"}}',
    'pawl.yaml': 'skip: [data]\n',
  })
  box.host('cd data; mkdir $(seq 1000)')
  expect(readable(box)).toEqual([])
  box.host(`echo ${SECRET} > data/z/z/.env`)
  await expect.poll(() => readable(box)).toEqual([])
})

test('a dependency that a command declares is not shown after apply', () => {
  const box = withHome({ '~/other/package.json': SECRET })
  box.inside('echo "-e ../other" > requirements.txt', '--apply')
  expect(readable(box)).toEqual([])
})

test('what was made in the home directory and applied stays shown, and each apply can be undone under a process', async () => {
  const box = withHome({ '~/.old/state': 'host\n' })
  box.inside('cd; mkdir out .new .old; echo mine | tee out/file .new/file .old/state')
  box.ok('apply', '../out', '../.new')
  box.ok('apply', '--force', '../.old/state')
  plant(box, { '~/.new/login': SECRET })
  box.ok('daemon', 'stop')
  expect(readable(box)).toEqual([])
  const step = await box.pausedStep('cat ~/out/file ~/.new/file', 'cat ~/.old/state ~/out/file')
  box.ok('undo', '3')
  box.ok('undo', '2')
  expect(await step.finish()).toBe('mine\nmine\n')
  expect(box.host('cat ~/.old/state; test ! -e ~/out')).toBe('host\n')
})

test('an apply shows only the files that it made, as it made them, and its undo shows nothing', () => {
  const box = withHome({ '~/.private/key': SECRET, '~/Documents/tax/return': SECRET })
  box.inside(
    `cd; mkdir -p backups .acme; echo 'source ~/.private/key' | tee notes backups/one .acme/state; ln -s .private link`,
  )
  box.ok('apply', '../notes', '../backups', '../.acme', '../link')
  plant(box, { '~/backups/two': SECRET, '~/.acme/state': SECRET })
  box.ok('create', 'trusted')
  box.ok('rule', 'allow', '-w', 'trusted', '~/Documents')
  box.inside('rm -r ~/Documents/tax', '-w', 'trusted')
  box.ok('apply', '-w', 'trusted', '../Documents/tax')
  box.ok('undo', '-w', 'trusted')
  box.ok('rule', 'allow', '-w', 'trusted', '~/.acme')
  box.inside('echo more >> ~/.acme/state', '-w', 'trusted')
  box.ok('apply', '-w', 'trusted', '../.acme/state')
  expect(readable(box)).toEqual([])
  expect(box.inside('cat ~/notes ~/backups/one | wc -l')).toBe('2\n')
})

test("a loop in a shell's settings shows only the files that it sources", () => {
  const box = withHome({
    '~/.bashrc': 'for f in ~/.d/*; do . "$f"; done\nsave() { for f in ~/Documents/*; do cp -r "$f" /mnt; done; }\n',
    '~/.d/one': 'EDITOR=ed\n',
    '~/.d/state/login': SECRET,
    '~/Documents/diary': SECRET,
  })
  expect([box.inside('cat ~/.d/one'), readable(box)]).toEqual(['EDITOR=ed\n', []])
})
