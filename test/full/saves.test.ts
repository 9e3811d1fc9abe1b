// The host's saves, as they reach a workspace in which commands run.
import { closeSync, mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { launchChromium } from '../support/browser.js'
import { describe, Playground, REPOSITORY } from '../support/playground.ts'
import { startVite, VITE_PROJECT } from '../support/vite.ts'

/** Prints `lib/alpha` whenever inotify reports a change in its directory. It ends when its input does. */
const WATCH = `const show = () => process.stdout.write(fs.readFileSync('lib/alpha'))
  fs.watch('lib', show); show(); process.stdin.on('end', process.exit).resume()`

const syncs = (box) => box.json('log').filter(({ kind }) => kind === 'sync')

async function watching(box, before = ':') {
  const step = box.start(box.bin, ['run', '--', 'sh', '-ec', `${before}; exec node -e "$0"`, WATCH])
  let stderr = ''
  step.child.stderr.on('data', (data) => (stderr += data))
  await step.until('alpha\n')
  return {
    ...step,
    warns: (text) => expect.poll(() => stderr).toContain(text),
    save: (text) => box.host(`echo ${text} > lib/alpha`) || step.until(`${text}\n`),
    finish: () => step.child.stdin.end() && step.ended,
  }
}

test('Vite reloads its page after a save on the host', async () => {
  const box = new Playground(`${REPOSITORY}\n${VITE_PROJECT}`)
  const [{ url }, browser] = await Promise.all([startVite(box), launchChromium()])
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const connected = page.waitForEvent('console', (message) => message.text().includes('connected.'))
  await page.goto(url)
  await connected
  await page.getByText('first').waitFor()
  box.host(`echo "export default 'second'" > src/message.js`)
  await page.getByText('second').waitFor()
})

test("saves are steps of their own, a burst is not a step for each file, and undo takes back only the command's work", async () => {
  const box = new Playground()
  const watcher = await watching(box, 'echo made > made; sed -i 1d numbers')
  await watcher.save('one')
  expect(syncs(box).map(({ changes }) => describe(changes))).toEqual([['modified lib/alpha']])
  mkdirSync(join(box.project, 'built'))
  for (let n = 0; n < 1000; n++) writeFileSync(join(box.project, `built/${n}`), `${n}`)
  box.host('echo 31 >> numbers')
  await watcher.save('two')
  await watcher.finish()
  expect(syncs(box).length).toBeLessThan(10)
  expect(describe(box.json('show', '1').changes)).toEqual(['added made', 'modified numbers'])
  box.ok('undo')
  expect(box.pending()).toEqual([])
  expect(box.json('status').behind).toEqual([])
})

test('a conflict is left alone and shown once, while other saves arrive', async () => {
  const box = new Playground()
  const watcher = await watching(box, 'echo ours > lib/beta')
  box.host('echo theirs > lib/beta')
  await watcher.warns('the host also changed lib/beta')
  await watcher.save('one')
  await watcher.save('two')
  const { stderr } = await watcher.finish()
  expect(stderr.match(/also changed/g)).toHaveLength(1)
  expect(box.json('status').drift).toEqual(['lib/beta'])
  expect(box.inside('cat lib/beta')).toBe('ours\n')
})

const inBackground = async (box, ...args) => {
  const step = box.start(box.bin, args)
  await step.until('paused\n')
  return () => step.child.stdin.end('\n')
}
const OBSTACLES = {
  'the check slow': async (box) => {
    await inBackground(box, 'check', 'slow', '--', 'sh', '-c', 'echo paused; exec sleep 600')
    return () => box.ok('kill', '2')
  },
  'Git in step': (box) =>
    inBackground(
      box,
      'run',
      '--',
      'git',
      '-c',
      'core.editor=echo paused; read go; echo text >',
      'commit',
      '--allow-empty',
    ),
  'the merge in the workspace': (box) => {
    box.inside('git merge -q --no-ff --no-commit side')
    return () => box.inside('git merge --abort')
  },
  'the merge on the host': (box) => {
    box.host('git merge -q --no-ff --no-commit side')
    return () => box.host('git merge --abort')
  },
  'Git on the host': async (box) => {
    const commit = box.start('git', [
      '-c',
      'core.editor=echo paused; read go; echo text >',
      'commit',
      '-a',
      '--allow-empty',
    ])
    await commit.until('paused\n')
    return () => commit.child.stdin.end('\n')
  },
  '`git commit` on the host': async (box) => {
    box.host(`mkdir ~/hooks; mkfifo ~/go; install /dev/null ~/hooks/pre-commit`)
    const script = `printf '#!/bin/sh\\necho paused; read go < ~/go' > ~/hooks/pre-commit
      exec git -c core.hooksPath=$HOME/hooks commit --allow-empty -m text 2>&1`
    await box.start('sh', ['-c', script]).until('paused\n')
    return () => box.host('echo > ~/go')
  },
}

test('a save waits for a check, and for Git on either side, and arrives when that ends', async () => {
  const cases = []
  for (const [name, begin] of Object.entries(OBSTACLES)) {
    const box = new Playground(`${REPOSITORY}; git branch side $(git commit-tree -p HEAD -m side HEAD^{tree})`)
    const watcher = await watching(box)
    const end = await begin(box)
    box.host('echo saved > lib/alpha')
    cases.push({ name, box, watcher, end })
  }
  for (const { name, box, watcher, end } of cases) {
    await watcher.warns(`your saves wait for ${name}`)
    if (!name.includes('host')) {
      const { stdout, stderr } = box.pawl('run', 'cat', 'lib/alpha')
      expect([stdout, stderr]).toEqual(['alpha\n', expect.stringContaining(`your saves wait for ${name}`)])
    }
    expect(syncs(box), name).toEqual([])
    end()
    await watcher.until('saved\n')
  }
})

test('a save does not wait for an alias or a list of stashes that is open in a pager', async () => {
  const box = new Playground(`${REPOSITORY}; echo more >> numbers; git stash -q; git config alias.lg 'log --oneline'`)
  box.env.GIT_PAGER = 'echo paused; read go < /dev/tty #'
  const watcher = await watching(box)
  const inTerminal = ['/usr/bin/python3', '-c', 'import pty, sys; pty.spawn(sys.argv[1:])']
  const pagers = [
    box.start(box.bin, ['run', '--', ...inTerminal, 'git', 'lg']),
    box.start(box.bin, ['run', '--', ...inTerminal, 'git', 'stash', 'show', '-p']),
    box.start(inTerminal[0], [...inTerminal.slice(1), 'git', 'stash', 'list']),
  ]
  for (const pager of pagers) await pager.until('paused')
  await watcher.save('saved')
  for (const pager of pagers) pager.child.stdin.write('\n')
})

test("a command that a hook on the host starts sees the host's files", () => {
  const box = new Playground()
  box.inside('true')
  box.host(`printf '#!/bin/sh\\npawl run cat lib/alpha' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
  expect(box.host('echo saved > lib/alpha; git commit -qam text 2>&1')).toContain('saved\n')
})

test('saves keep arriving from an editor that holds its file open, and in an ignored directory', async () => {
  const box = new Playground(`${REPOSITORY}; mkdir local; echo /local/ >> .gitignore; echo a > local/settings`)
  const step = box.start(box.bin, ['run', '--', 'sh', '-c', 'while sleep 0.05; do cat lib/alpha local/settings; done'])
  await step.until('alpha\n')
  const open = openSync(join(box.project, 'lib/alpha'), 'r+')
  onTestFinished(() => closeSync(open))
  for (let n = 0; n < 7; n++) {
    writeSync(open, `open ${n}\n`, 0)
    await step.until(`open ${n}\n`)
  }
  for (let n = 0; n < 7; n++) {
    writeFileSync(join(box.project, 'local/settings'), `ignored ${n}\n`)
    await step.until(`ignored ${n}\n`)
  }
})

test('a service whose open file is saved on the host starts again', async () => {
  const services = { holder: 'exec 3>> lib/alpha; cat lib/alpha >> /dev/shm/starts; exec sleep 600' }
  const box = new Playground(`${REPOSITORY}; echo '${JSON.stringify({ services })}' > pawl.yaml`)
  box.ok('trust')
  const step = box.start(box.bin, ['run', '--', 'sh', '-c', 'while sleep 0.05; do cat /dev/shm/starts; done'])
  await step.until('alpha\n')
  box.host('echo saved > lib/alpha')
  await step.until('saved\n')
})

test('saves arrive where inotify has no watches to give', async () => {
  const box = new Playground()
  const script = `echo 0 > /proc/sys/user/max_inotify_watches
    pawl run -- sh -c 'cat lib/alpha; for text in one two; do until grep $text lib/alpha; do sleep 0.05; done; done'
    pawl daemon stop`
  const step = box.start('unshare', ['--user', '--map-root-user', 'sh', '-ec', script])
  await step.until('alpha\n')
  for (const text of ['one', 'two']) {
    box.host(`echo ${text} > lib/alpha`)
    await step.until(`${text}\n`)
  }
  expect((await step.ended).status).toBe(0)
})

test("no line is lost when saves race a command's writes to the same file", async () => {
  const box = new Playground()
  const script = 'echo began; for n in $(seq 40); do echo inside$n >> numbers; sleep 0.03; done'
  const step = box.start(box.bin, ['run', '--', 'sh', '-c', script])
  await step.until('began\n')
  box.host('for n in $(seq 12); do sed -i "1i host$n" numbers; sleep 0.1; done')
  await step.ended
  expect(box.inside('grep -c inside numbers; grep -c host numbers')).toBe('40\n12\n')
})

test('a save arrives beside a log that keeps growing, which makes few steps', async () => {
  const box = new Playground(`${REPOSITORY}; touch server.out`)
  const watcher = await watching(box)
  const logger = box.start('sh', [
    '-c',
    'for n in $(seq 3000); do echo $n >&3; echo $n; sleep 0.01; done 3>> server.out',
  ])
  await logger.until('\n100\n')
  await watcher.save('one')
  await logger.until('\n200\n')
  expect(syncs(box).length).toBeLessThan(10)
})

test('a save wakes no paused workspace and reaches none that does not follow, and it arrives after a resume or a restart', async () => {
  const box = new Playground()
  const loop = 'while sleep 0.05; do cat lib/alpha; done'
  box.ok('create', 'apart')
  for (const name of ['apart', 'default']) box.ok('term', 'open', '-w', name, 'loop', '--', 'sh', '-c', loop)
  box.ok('create', 'witness', '--follow')
  const witness = await box.pausedStep(':', 'until grep -q one lib/alpha; do sleep 0.05; done', '-w', 'witness')
  box.ok('pause')
  box.host('echo one > lib/alpha')
  await witness.finish()
  expect(box.json('status')).toMatchObject({ state: 'paused', behind: ['lib/alpha'] })
  box.ok('resume')
  await expect.poll(() => box.ok('term', 'screen', 'loop')).toContain('one')

  await box.crash(box.json('daemon', 'status').pid)
  box.host('echo two > lib/alpha')
  await expect.poll(() => box.ok('term', 'screen', 'loop')).toContain('two')
  box.host('echo three > lib/alpha')
  await expect.poll(() => box.ok('term', 'screen', 'loop')).toContain('three')
  expect(box.json('status', '-w', 'apart').behind).toEqual(['lib/alpha'])
})

test("an agent hears of the user's saves, and its next tool call sees the host's home directory", async () => {
  const setup = 'mkdir ~/notes; echo old > ~/notes/a; echo old > ~/notes/b; echo old > ~/single'
  const { box, script, headless, requests } = await withAgent('claude', setup)
  box.showing('~/notes', '~/single').inside('echo changed > ~/notes/b')
  box.ok('undo')
  const look = 'echo "<$(cat ~/notes/a ~/notes/b ~/notes/c ~/single | xargs) $(git config user.name)>"'
  script({
    PLAY: [
      { shell: look },
      { shell: 'touch waiting; until grep -q saved lib/alpha; do sleep 0.05; done' },
      { shell: look },
    ],
  })
  const session = box.start(box.bin, ['run', 'claude', ...headless('PLAY')])
  session.child.stdin.end()
  await expect.poll(() => box.pending()).toContain('added waiting')
  box.host(`for file in notes/a notes/b notes/c single; do echo new > ~/draft; mv ~/draft ~/$file; done
    git config --global user.name Renamed; echo saved > lib/alpha`)
  expect((await session.ended).status).toBe(0)
  expect(requests()[1]).toContain('<old old old Test>')
  expect(requests()[2]).toMatch(/the user brought in their own edits, which changed lib\/alpha/)
  expect(
    requests()[3]
      .match(/<(old|new) .*?>/g)
      .at(-1),
  ).toBe('<new new new new Renamed>')
})

test("each session starts from the host's version of the agent's bookkeeping", async () => {
  const files = '~/.claude.json ~/.claude/plugins/seen.json'
  const write = (text) => `for file in ${files}; do echo '{"mark": "mark-${text}"}' > $file; done`
  const { box, play, requests } = await withAgent('claude', `mkdir -p ~/.claude/plugins; ${write('first')}`)
  play([{ shell: write('inside') }])
  box.host(write('second'))
  play([{ shell: `echo "<$(grep -ho 'mark-[a-z]*' ${files} | xargs)>"` }])
  expect(requests()[1].match(/<mark.*?>/)?.[0]).toBe('<mark-second mark-second>')
})
