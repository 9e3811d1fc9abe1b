import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { PLACEHOLDER } from '../../src/model/tokens.ts'
import { withoutCredentials } from '../../src/policy/settings-files.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const CANARY = 'dummy0123456789canary'
const TOKEN = `ghp_${CANARY}${CANARY}`

test("a secret's variable stays set, Git still works, and each variable is named once", () => {
  const box = new Playground(REPOSITORY, () => ({
    SSHPASS: CANARY,
    SORT_KEY: 'name',
    DATABASE_URL: `postgres://app:${CANARY}@db/app`,
    GIT_CONFIG_COUNT: '1',
    GIT_CONFIG_KEY_0: 'http.extraheader',
    GIT_CONFIG_VALUE_0: `Authorization: Basic ${CANARY}`,
  }))
  const run = () => box.pawl('run', '--', 'sh', '-ec', 'echo $SSHPASS $SORT_KEY $DATABASE_URL; git log --format=%s')
  const [first, second] = [run(), run()]
  expect(first.stdout).toBe(`${PLACEHOLDER} name postgres://app:${PLACEHOLDER}@db/app\nfirst\n`)
  expect(first.stderr).toContain('without their secrets: DATABASE_URL, GIT_CONFIG_VALUE_0, SSHPASS\n')
  expect(second.stdout).toBe(first.stdout)
  expect(second.stderr).not.toMatch(/secret|GIT_CONFIG/)
  expect(box.ok('show', '2')).toMatch(/withheld +the secrets in DATABASE_URL, GIT_CONFIG_VALUE_0, SSHPASS/)
  box.ok('daemon', 'stop')
  box.env.BW_SESSION = CANARY
  expect(run().stderr).toContain('without their secrets: BW_SESSION\n')
})

test('a token is in no record, report or commit, and a command that would be committed with one is refused', () => {
  const box = new Playground(`${REPOSITORY}; mkdir .agent`, () => ({ DEPLOY_PASSWORD: 'known-value-1' }))
  const script = `echo ${TOKEN}; echo work > lib/alpha; pawl check --quiet inner -- echo ${TOKEN}; exit 3`
  box.host(`echo 'agents: { helper: { run: [sh, -c] } }' > pawl.yaml`)
  box.ok('trust')
  expect(box.pawl('run', '--agent', 'helper', '--', script).stdout).toContain(TOKEN)
  box.ok('check', 'login', '--', 'echo', '--password', CANARY)
  box.ok('once', 'deploy', '--', 'echo', TOKEN)
  box.ok('task', 'add', 'rotate', '--title', `Rotate ${TOKEN} and known-value-1`)
  box.host(`echo We use ${TOKEN} | pawl note decisions.md`)
  expect(box.fails(1, 'task', 'add', 'a', '--check', `probe ${TOKEN}`)).toContain('its check holds a token (GitHub)')
  expect(box.fails(1, 'task', 'add', 'b', '--check', 'probe known-value-1')).toContain('the value of a secret')
  box.ok('task', 'add', 'c', '--check', 'probe postgres://app:postgres@localhost/test --token "$TOKEN"')
  expect(box.pawl('once', `deploy ${TOKEN}`, '--', 'true').stderr).toContain('this one holds a token (GitHub)')
  const records = [
    ...box.json('log').map(({ step }) => box.ok('show', String(step), '--output')),
    box.ok('log', '--json'),
    box.ok('report'),
    box.ok('once', 'deploy', '--', 'echo', TOKEN),
  ]
  box.ok('commit', '-m', 'work', '--branch', 'work')
  const committed = box.host('git show work')
  expect(committed).toMatch(/\.agent\/logs\/.*\.md[\s\S]*echo \[redacted\]/)
  expect([...records, committed].filter((text) => text.includes(CANARY) || text.includes('known-value'))).toEqual([])
})

test('an export leaves out what is closed by default, though commands may read it or made it', () => {
  const from = new Playground(`${REPOSITORY}; echo A=1 > .env; echo A= > .env.example`)
  const to = new Playground('true')
  const file = join(from.root, 'work.pawl')
  from.ok('rule', 'allow', '.env')
  from.inside('cat .env > .env.gone; cp .env .env.made')
  from.inside('rm .env.gone')
  expect(from.json('export', file).leftBehind.closed).toEqual(['.env', '.env.gone', '.env.made'])
  to.ok('import', file, '--as', 'moved')
  to.ok('restore', '-w', 'moved', '1')
  expect(to.inside('ls -d .env*', '-w', 'moved')).toBe('.env.example\n')

  from.inside('mkdir ~/.ssh; echo key > ~/.ssh/id_ed25519; echo open > ~/open', '--no-project', '--new', 'bare')
  expect(from.json('export', '--no-project', '-w', 'bare', file).leftBehind.closed).toEqual([
    expect.stringMatching(/\.ssh\/id_ed25519$/),
  ])
})

test('a shell, Git and npm read their settings without the secrets', () => {
  const box = new Playground(`cd ~
    echo 'export A_TOKEN="${CANARY} x" EDITOR=ed; alias a="B_TOKEN=${CANARY} b"' > .profile
    git config --global 'url.https://me:${CANARY}@git.example/.insteadOf' g:
    git config --global http.extraheader 'Authorization: Basic ${CANARY}'
    printf 'registry=https://me:${CANARY}@r.example/\\n//r.example/:_authToken=${CANARY}\\n' > .npmrc`)
  for (const name of ['.profile', '.gitconfig', '.npmrc']) {
    const input = withoutCredentials(readFileSync(join(box.home, name), 'latin1'), name)
    expect(input).not.toContain(CANARY)
    box.host(`cat > ~/${name}`, { input })
  }
  expect(box.host('. ~/.profile; echo $A_TOKEN $EDITOR; git ls-remote --get-url g:a; npm config get registry')).toBe(
    `${PLACEHOLDER} ed\nhttps://git.example/a\nhttps://r.example/\n`,
  )
})
