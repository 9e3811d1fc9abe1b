// pawl on a real terminal, under a job-control shell.

import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { inTmux } from '../support/tmux.ts'

const terminal = (setup = REPOSITORY) => inTmux(new Playground(setup))

test('vim edits a file, is suspended with Ctrl-Z, and comes back', async () => {
  const { box, keys, type, until } = await terminal()
  type('pawl run vim -u NONE -n lib/alpha')
  await until(/^alpha\n~/)
  keys('C-z')
  await until(/Stopped[\s\S]*ready>$/)
  type('fg')
  await until(/^alpha\n~/)
  type(':s/alpha/edited/|wq')
  await until(/modified {2}lib\/alpha[\s\S]*ready>$/)
  expect(box.inside('cat lib/alpha') + box.host('cat lib/alpha')).toBe('edited\nalpha\n')
})

test('Ctrl-C ends the command with 130, and the terminal is as it was', async () => {
  const { box, keys, type, until } = await terminal()
  type(
    "stty -g > ../before; pawl run sh -c 'echo wait$((1+1)); sleep 600'; echo status $?; stty -g > ../after; echo end$?",
  )
  await until(/wait2/)
  keys('C-c')
  await until(/status 130\nend0/)
  box.host('cmp ../before ../after')
})

test('the command has a terminal of the same size, hears of a resize, and keeps odd variables', async () => {
  const { tmux, type, until } = await terminal()
  type(
    `env a-b=kept pawl run node -e "const say = () => console.log(process.env['a-b'], process.stdout.columns); say(); process.stdout.on('resize', say); process.stdin.resume()"`,
  )
  await until(/^kept 100$/m)
  tmux('resize-window', '-x', '70', '-y', '40')
  await until(/^kept 70$/m)
})

test('in a pipeline only the streams that are terminals are one inside', async () => {
  const { type, until } = await terminal()
  type(`pawl run -q sh -c 'for n in 0 1 2; do [ -t $n ] && echo tty || echo pipe; done' | xargs echo got`)
  await until(/^got tty pipe tty$/m)
  type(`echo fed | pawl run -q sh -c 'cat; [ -t 1 ] && echo on$?'`)
  await until(/^fed\non0$/m)
})

test('a background job runs to its end without being stopped', async () => {
  const { type, until } = await terminal()
  type('pawl run -q sh -c "exit 7" & wait $!; echo status $?')
  await until(/^status 7$/m)
})

test('on a terminal there is colour unless NO_COLOR is set, and diff leaves out ignored files', async () => {
  const { box, tmux, type, until } = await terminal()
  box.inside('echo new > lib/alpha; echo bulk > cache/big')
  for (const [prefix, coloured] of [
    ['NO_COLOR=1', false],
    ['', true],
  ]) {
    type(`clear; ${prefix} pawl diff; echo done$?${coloured}`)
    await until(new RegExp(`\\+new\\n1 ignored file not shown.*\\ndone0${coloured}`))
    expect(tmux('capture-pane', '-pe').includes('\x1b[32m')).toBe(coloured)
  }
})

test('a long snapshot shows progress', async () => {
  const { box, type, until } = await terminal()
  box.host('mkdir many; cd many; seq 60000 | xargs touch')
  type('pawl create big')
  await until(/(taking a snapshot|looking at files)… \d/)
  await until(/^made workspace big/m)
})

test('a question is answered under vim, whose screen is then drawn again', async () => {
  const { box, type, until, answer } = await terminal(`${REPOSITORY}; echo canary > ~/.netrc`)
  type('pawl run vim -u NONE -n lib/alpha')
  await until(/^alpha\n~/)
  type(':silent! r !cat ~/.netrc')
  await until(/^pawl: cat wants to read ~\/\.netrc/)
  await answer('o', /wants to read/)
  await until(/^alpha\ncanary\n~/)
  type(":call readfile($HOME . '/.netrc')")
  await until(/^pawl: vim\S* wants to read/)
  await answer('o', /wants to read/)
  await until(/^alpha\ncanary\n~/)
  type(':q!')
  await until(/exit 0[\s\S]*ready>$/)
  expect(box.json('show').answers).toHaveLength(2)
})

test('a question leaves the lines above it as they were, and Ctrl-C refuses it', async () => {
  const { keys, type, until, answer, screen } = await terminal(`${REPOSITORY}; echo canary > ~/.netrc`)
  type("clear; pawl run sh -c 'echo before; cat ~/.netrc; echo after; read go; cat ~/.netrc'; echo status $?")
  await until(/wants to read/)
  await answer('o', /wants to read/)
  await expect.poll(screen).toBe('before\ncanary\nafter')
  type('')
  await until(/wants to read/)
  keys('C-c')
  await until(/^before\ncanary\nafter\n[\s\S]*status (130|1)\n/)
  expect(screen().match(/canary/g)).toHaveLength(1)
})

test('the first interactive run settles .env beforehand, and remembers', async () => {
  const { box, type, until, answer, screen } = await terminal(`${REPOSITORY}; echo canary > .env`)
  type('pawl run cat .env')
  await until(/may commands in this project read \.env\?/)
  await answer('a', /never$/)
  await until(/^canary\n[\s\S]*ready>$/m)
  box.ok('rule', 'unset', '.env')
  type('clear; pawl run true')
  await until(/exit 0[\s\S]*ready>$/)
  expect(screen()).not.toContain('.env')
})

test('an interactive run forwards a new listener, for as long as it lasts', async () => {
  const { box, keys, type, until, screen } = await terminal()
  type(
    `pawl run node -e 'const s = http.createServer((_, r) => r.end("inner")).listen(0, () => console.log("at " + s.address().port))'`,
  )
  await until(/^at \d+/m)
  const get = () => box.exec('curl', ['-s', `localhost:${/^at (\d+)/m.exec(screen())[1]}`]).stdout
  await expect.poll(get).toBe('inner')
  keys('C-c')
  await expect.poll(() => box.json('forward')).toEqual([])
})

test('question watch puts the questions of other terminals to a person', async () => {
  const { box, keys, type, until, answer } = await terminal(`${REPOSITORY}; echo canary > .env`)
  type('pawl question watch')
  await until(/waiting for questions/)
  const step = box.start(box.bin, ['run', 'cat', '.env'])
  await until(/cat wants to read \.env/)
  await answer('o', /never$/)
  expect((await step.ended).stdout).toBe('canary\n')
  keys('C-c')
  await until(/ready>$/)
})
