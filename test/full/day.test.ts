// A working day, with real Claude Code, Vite, Chromium, OpenSSH and PostgreSQL. Only the model is scripted.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { chromium } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { OFFLINE } from '../support/browser.js'
import { CHECKOUT, isRoot } from '../support/playground.ts'
import { installSsh, sftp } from '../support/ssh.ts'
import { startVite, VITE, VITE_PROJECT } from '../support/vite.ts'

const QUIET = { stdio: ['ignore', 'pipe', 'pipe'] }

/** Opens a page from within the playground's own network, and waits until Vite can reload it. */
async function browse(box, url) {
  const executablePath = join(box.root, 'browser')
  writeFileSync(executablePath, `#!/bin/sh\nexec ${box.prefix.join(' ')} chromium "$@"\n`, { mode: 0o755 })
  const browser = await chromium.launch({ executablePath, args: OFFLINE })
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const connected = page.waitForEvent('console', (message) => message.text().includes('connected.'))
  await page.goto(url)
  await connected
  return page
}

function expectNoQuestionOrDenial(box) {
  expect(box.json('question', 'ls')).toEqual([])
  expect(box.json('log').flatMap(({ denied = [] }) => denied)).toEqual([])
}

test('saves reload the page, an editor fixes a line, both sides commit, a turn is undone, and apply delivers', async () => {
  const { box, script, headless, requests } = await withAgent(
    'claude',
    `${VITE_PROJECT}; echo {} > package.json; git add .; git commit -qm page`,
  )
  const say = (prompt, turns) => {
    script({ [prompt]: turns })
    const result = box.exec(box.bin, ['run', 'claude', ...headless(prompt)], QUIET)
    expect(result.status, result.stderr).toBe(0)
    expect(requests()).toHaveLength(turns.length + 1)
  }
  const message = (text) => `echo "export default '${text}'" > src/message.js`
  const page = await browse(box, (await startVite(box)).url)
  const shows = (text) => page.getByText(text, { exact: true }).waitFor()
  await shows('first')

  box.host(message('saved by the user'))
  await shows('saved by the user')
  box.host('git commit -qam morning')

  const shout = `sed -i 's/= message/= message + "!"/' src/main.js`
  say('EXCLAIM', [{ shell: shout }, { shell: 'git commit -qam exclaim' }])
  await shows('saved by the user!')

  const host = installSsh(box)
  box.host(`pawl run -q cat src/main.js | sed 's/!/?/' > ~/fixed.js`)
  expect(sftp(box, host, `put ${box.home}/fixed.js ${box.project}/src/main.js`).status).toBe(0)
  await shows('saved by the user?')

  box.host('echo user > lib/beta; git commit -qam afternoon')
  box.host(message('saved again'))
  await shows('saved again?')

  say('RUIN', [{ shell: `rm -r lib; echo "document.body.textContent = 'ruined'" > src/main.js` }])
  await shows('ruined')
  box.ok('undo', '--turn')
  await shows('saved again?')

  box.ok('apply')
  expect(box.host('git log --format=%s; git status -s; cat lib/alpha lib/beta; git fsck --no-dangling 2>&1')).toBe(
    'exclaim\nafternoon\nmorning\npage\nfirst\n M src/main.js\n M src/message.js\nalpha\nuser\n',
  )
  expect(box.host('cat src/main.js')).toContain('"?"')
  expect(box.inside('git rev-parse HEAD; git status -s')).toBe(box.host('git rev-parse HEAD; git status -s'))
  expect(box.pending()).toEqual([])
  expectNoQuestionOrDenial(box)
})

test('the commands of the guide to daily work do what it says', async () => {
  const manifest = { scripts: { dev: VITE.join(' '), test: 'test -e farewell.txt' } }
  const { box, script, write } = await withAgent(
    'claude',
    `${VITE_PROJECT}; echo '${JSON.stringify(manifest)}' > package.json; echo old > notes.txt
    mkdir -p ~/.claude tools/greet; echo '{"permissions": {"allow": ["Bash", "Write"]}}' > ~/.claude/settings.json
    echo '{"name": "greet", "version": "1.0.0", "bin": "greet"}' > tools/greet/package.json
    printf '#!/bin/sh\\necho greetings\\n' > tools/greet/greet; chmod +x tools/greet/greet
    git add .; git commit -qm page; git clone -q --bare . ../origin; git remote add origin ../origin`,
  )
  script({
    greeting: [write('greeting.txt', 'hello\n')],
    Remove: [{ shell: 'rm notes.txt' }],
    farewell: [write('farewell.txt', 'bye\n')],
  })
  installSsh(box)
  // VS Code cannot be installed here, so this notes what it is asked to open.
  writeFileSync(join(box.root, 'bin/code'), '#!/bin/sh\necho "$@" > ~/opened\n', { mode: 0o755 })
  const programs = `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql')[0]}/bin`
  const asOwner = isRoot ? 'setpriv --reuid 65534 --regid 65534 --clear-groups' : ''
  box.host(`chmod a+x ${box.root}; install -d ${isRoot ? '-o 65534' : ''} ${box.root}/pg`)
  const start = `cd ${box.root}/pg; ${programs}/initdb -NU postgres -A trust . && exec ${programs}/postgres -D . -k . 2>&1`
  const database = box.start('sh', ['-c', `exec ${asOwner} sh -c '${start}'`])
  await database.until('ready to accept connections')

  const guide = readFileSync(join(CHECKOUT, 'docs/daily.md'), 'utf8')
  const blocks = [...guide.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block)
  const printed = blocks.map((block) => box.host(block, QUIET)).join('')
  database.child.kill('SIGINT')
  await database.ended

  expect(printed).toMatch(/prompt > .?Add a greeting[\s\S]*\+hello[\s\S]*\(1 row\)[\s\S]*greetings/)
  expect(
    box.host('cat greeting.txt notes.txt; git log -3 --format=%s; tail -1 index.html; test ! -e farewell.txt'),
  ).toBe('hello\nold\nCheck the page\nStart the release\nSet up pawl\n<!-- checked -->\n')
  expect(box.host('cat ~/opened')).toContain(box.project)
  expect(box.host('git -C ../origin show farewell:farewell.txt; test ! -e ~/.local/bin/greet')).toBe('bye\n')
  expect(box.host('cat ../evidence.md')).toContain('farewell.txt')
  expect(box.pending()).toEqual([])
  expectNoQuestionOrDenial(box)
})
