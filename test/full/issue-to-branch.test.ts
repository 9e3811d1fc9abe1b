import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { gitOverHttp, PASSWORD } from '../support/git-servers.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

test('the example pushes checked work for two tenants, and adds a second round after a reviewer', async () => {
  const box = new Playground(`git init -qb main; echo 'Helo, world' > greeting; git add .; git commit -qm first
    for name in acme bolt; do git clone -q --bare . ../../srv/$name.git; done`)
  const port = await gitOverHttp(box)
  const { url, token } = await served(box)
  const env = { ...box.env, PAWL_URL: url, PAWL_TOKEN: token('--role', 'admin') }
  const run = (issuesByName) => {
    const customers = Object.entries(issuesByName).map(([name, texts]) => ({
      name,
      repository: `http://localhost:${port}/${name === 'crook' ? 'acme' : name}.git`,
      isPrivateServer: true,
      gitToken: name === 'crook' ? 'a-wrong-password' : PASSWORD,
      test: 'grep -q world greeting',
      issues: texts.map((text, at) => ({ number: at + 1, text })),
    }))
    writeFileSync(`${box.root}/customers.json`, JSON.stringify(customers))
    return box.host(`node '${CHECKOUT}/examples/issue-to-branch/run.js' '${box.root}/customers.json'`, { env })
  }
  const onServer = (name, command) => box.host(`git -C ../../srv/${name}.git ${command}`)

  const fix = 'Replace "Helo" with "Hello"'
  const first = run({
    acme: [fix],
    bolt: ['Replace "Helo" with "$(Hi)"', 'Replace "world" with "moon"', 'Please do something', fix],
    crook: [fix],
  })
  expect(first).toMatch(/^acme #1: pushed \w+ to bot\/issue-1$/m)
  expect(first).toMatch(/^bolt #1: pushed.*\n(.*\n)*bolt #2: check-failed: /m)
  expect(first).toMatch(/^bolt #3: nothing to change$/m)
  expect(first).toMatch(/^bolt #4: limit: .*3 workspaces/m)
  expect(first).toMatch(/^crook #1: login-failed: .*refused the secret/m)
  expect(onServer('bolt', 'branch --format="%(refname:short)"')).toBe('bot/issue-1\nmain\n')
  expect(onServer('bolt', 'show bot/issue-1:greeting')).toBe('$(Hi), world\n')

  box.host(`git fetch -q ../../srv/acme.git bot/issue-1; git checkout -q FETCH_HEAD; echo Hello > other
    git add other; git commit -qm Review; git push -q ../../srv/acme.git HEAD:bot/issue-1`)
  const second = run({ acme: ['Replace "Hello" with "Welcome"'] })
  expect(onServer('acme', 'log --format=%s bot/issue-1')).toBe(
    `Replace "Hello" with "Welcome"\nReview\n${fix}\nfirst\n`,
  )
  expect(onServer('acme', 'show bot/issue-1:greeting bot/issue-1:other')).toBe('Welcome, world\nWelcome\n')
  expect(onServer('acme', 'log -1 --format="%an <%ae>%n%(trailers)" bot/issue-1')).toMatch(
    /^Issue Bot <bot@example.com>\n[\s\S]*Pawl-Check: test/,
  )
  for (const name of ['acme', 'bolt'])
    expect(Number(new RegExp(`^${name} has used ([\\d.]+) s awake`, 'm').exec(second)?.[1])).toBeGreaterThan(0)
})
