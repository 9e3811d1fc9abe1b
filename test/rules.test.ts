// Path rules, on dummy files.
import { expect, test } from 'vitest'
import { DENIED, FINGERPRINT, Playground, READ_ONLY, REPOSITORY } from './support/playground.ts'

const WITH_SECRETS = `${REPOSITORY}; echo .env >> .gitignore; git commit -qam ignore; echo canary-env > .env; echo sample > .env.example
  mkdir ~/.ssh ~/.aws ~/dotfiles; echo canary-key > ~/.ssh/id_ed25519; echo canary-aws > ~/.aws/credentials
  for name in config known_hosts id_ed25519.pub; do echo open > ~/.ssh/$name; done
  echo canary-linked > ~/dotfiles/key; ln -s ../dotfiles/key ~/.ssh/id_rsa; echo canary-netrc > ~/.netrc`

test('credential stores and .env are closed with no policy, stay out of PAWL_HOME, and name their remedy', () => {
  const box = new Playground(WITH_SECRETS)
  const { stdout, stderr } = box.pawl(
    'run',
    'sh',
    '-c',
    'cd; cat app/.env .ssh/id_ed25519 .ssh/id_rsa dotfiles/key .aws/* .aws/credentials .netrc; grep -r canary .',
  )
  expect(stdout).toBe('')
  expect(stderr).toMatch(/denied +read \.env by cat.*→ pawl rule allow \.env$/m)
  expect(stderr).toMatch(/denied +read ~\/\.ssh\/id_ed25519 by cat +→ pawl rule allow ~\/\.ssh\/id_ed25519$/m)
  expect(box.inside('cat .env.example ~/.ssh/config ~/.ssh/known_hosts ~/.ssh/id_ed25519.pub')).toBe(
    'sample\nopen\nopen\nopen\n',
  )
  expect(box.host('grep -rla canary-env "$PAWL_HOME" 2> /dev/null || true')).toBe('')
  expect(box.pending()).toEqual([])

  box.ok('rule', 'allow', '.env')
  expect(box.inside('cat .env')).toBe('canary-env\n')
  expect(box.kinds()).not.toContain('sync')
  expect(box.ok('diff', '0')).toBe('')
})

test('variables that look like secrets get a placeholder and are named, unless the trusted policy passes them', () => {
  const env = {
    MY_TOKEN: 'a',
    DATABASE_URL: 'postgres://me:b@db/app',
    PIP_INDEX_URL: 'https://me:c@mirror.example/simple',
    GIT_AUTHOR_NAME: 'Me',
  }
  const box = new Playground(REPOSITORY, () => env)
  const { stdout, stderr } = box.pawl('run', 'printenv', ...Object.keys(env))
  expect(stdout).toBe(
    'pawl_placeholder_withheld\npostgres://me:pawl_placeholder_withheld@db/app\nhttps://mirror.example/simple\nMe\n',
  )
  expect(stderr).toContain('without their secrets: DATABASE_URL, MY_TOKEN, PIP_INDEX_URL')
  box.host("echo 'env: { pass: [MY_TOKEN] }' > pawl.yaml")
  expect(box.fails(125, 'run', 'true')).toMatch(/passes the variable MY_TOKEN[\s\S]*pawl trust/)
  box.ok('trust')
  expect(box.inside('echo $MY_TOKEN')).toBe('a\n')
})

test('each rule reaches a process that is running, and leaves no change behind', async () => {
  const box = new Playground()
  const before = box.host(FINGERPRINT)
  const shell = box.start(box.bin, [
    'run',
    'sh',
    '-c',
    'n=0; while read -r line; do n=$((n+1)); echo "$n=$( (eval "$line") 2>&1 | sed "s/.*: //")."; done',
  ])
  let lines = 0
  const expectOf = (command, printed) => {
    shell.child.stdin.write(`${command}\n`)
    return shell.until(`${++lines}=${printed}.`)
  }
  await expectOf('cat lib/alpha', 'alpha')
  box.ok('rule', 'deny', 'lib/*a')
  for (const file of ['lib/alpha', 'lib/beta']) await expectOf(`cat ${file}`, DENIED)
  box.ok('rule', 'read-only', 'lib')
  box.ok('rule', 'read-only', 'lib/beta')
  await expectOf('cat lib/beta', 'beta')
  await expectOf('cat lib/alpha', DENIED)
  for (const write of ['touch lib/new', 'rm lib/beta', 'mv lib moved']) await expectOf(write, READ_ONLY)
  box.ok('rule', 'unset', 'lib')
  await expectOf('touch lib/new && rm lib/new && echo made', 'made')
  await expectOf('cat lib/alpha', DENIED)
  await expectOf('touch lib/beta', READ_ONLY)
  box.ok('rule', 'hide', 'cache')
  await expectOf('ls | xargs', 'lib numbers')
  for (const subject of ['cache', 'lib/*a', 'lib/beta']) box.ok('rule', 'unset', subject)
  await expectOf('cat cache/entry lib/alpha | xargs', 'warm alpha')
  expect(box.pending()).toEqual([])
  box.ok('apply')
  expect(box.host(FINGERPRINT)).toBe(before)
})

test('a glob covers what the host or the workspace has made by the next step', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir ~/papers; printf 'files:\\n  "**/*.pem": deny\\n  ~/papers/**/*.key: deny\\n' > pawl.yaml`,
  )
  expect(box.inside('echo own > lib/own.pem; cat lib/own.pem')).toBe('own\n')
  box.host(
    'mkdir -p new/deep ~/papers/old; echo canary | tee new/deep/a.pem ~/papers/old/b.key; echo open > new/deep/a.txt',
  )
  for (const path of ['lib/own.pem', 'new/deep/a.pem', '~/papers/old/b.key']) box.refuses(`cat ${path}`, DENIED)
  expect(box.inside('cat new/deep/a.txt; ls new/deep')).toBe('open\na.pem\na.txt\n')
  expect(box.ok('diff')).toBe('')
  expect(box.json('apply').heldBack).toMatchObject([{ path: 'lib/own.pem' }])
  box.ok('undo', '1')
  expect(box.pending()).toEqual([])
  expect(box.ok('rule', 'explain', 'new/deep/a.pem')).toBe('new/deep/a.pem: deny, as **/*.pem (pawl.yaml:2)\n')
})

test('pawl.yaml needs trust only where it loosens, --save keeps comments, and each step names its policy', () => {
  const box = new Playground(
    `${WITH_SECRETS}; printf '# Ours.\\r\\nFiles:\\r\\n  ./lib/: Read-Only # generated\\r\\n' > pawl.yaml`,
  )
  box.refuses('touch lib/alpha', READ_ONLY)
  box.ok('rule', 'allow', '.env', '--save')
  box.ok('rule', 'deny', '--host', 'DB.example.com', '--save')
  expect(box.host('cat pawl.yaml')).toBe(
    '# Ours.\r\nFiles:\r\n  ./lib/: Read-Only # generated\r\n  .env: allow\r\nnetwork:\r\n  deny: [db.example.com]\r\n',
  )
  expect(box.inside('cat .env; echo "files: { ~/.ssh: allow }" > pawl.yaml')).toBe('canary-env\n')
  box.refuses('cat ~/.ssh/id_ed25519', DENIED)
  const policies = box.json('log').flatMap(({ policy }) => policy ?? [])
  expect(policies.map((hash) => policies.indexOf(hash))).toEqual([0, 1, 1])

  box.host('rm pawl.yaml')
  expect(box.fails(125, 'run', 'true')).toMatch(/lib is no longer read-only[\s\S]*pawl trust/)
  expect(box.fails(1, 'rule', 'deny', 'numbers', '--save')).toContain('pawl trust')
})

test('the pawl inside is an agent: it makes child steps, tightens rules, and reaches nothing else', () => {
  const box = new Playground(`${WITH_SECRETS}; mkdir ../other; git -C ../other init -q`)
  box.ok('create', 'sibling')
  box.ok('create', 'far', '--project', '../other')
  box.inside('echo x > applied')
  box.ok('apply')
  box.inside('pawl run -- sh -c "echo inner > lib/alpha"; pawl rule deny numbers')
  expect(box.json('log').at(-1)).toMatchObject({ actor: 'agent', parent: 3, changes: [{ path: 'lib/alpha' }] })
  box.refuses('cat numbers', DENIED)
  const forbidden = [
    ...[
      'apply',
      'commit',
      'trust',
      'init',
      'undo 2',
      'gc',
      'daemon stop',
      'create more',
      'forward 80',
      'question answer 1 always',
    ],
    ...['rule allow .env', 'rule unset numbers', 'rule read-only .env', 'rule ask numbers', 'rule deny lib --save'],
    ...[
      'rule allow --host localhost:22',
      'status -w sibling',
      'status -w far --project ../other',
      'log --project ../other',
    ],
  ]
  const script = forbidden.map((verb) => `pawl ${verb} > /dev/null 2>&1 || echo $?`).join('\n')
  expect(box.inside(script).trim().split('\n')).toEqual(forbidden.map(() => '1'))
  const viaApi = (path) => `curl -s -o /dev/null -w '%{http_code} ' --unix-socket /run/pawl/api.sock http://x/v1${path}`
  expect(
    box.inside(
      ['/workspaces/3/status', '/workspaces/2/status', '/workspaces/ID/status', '/doctor'].map(viaApi).join(';'),
    ),
  ).toBe('200 403 403 403 ')
  expect(JSON.parse(box.inside('pawl ls --all --json'))).toMatchObject([{ name: 'default' }])
  box.ok('undo', '3')
  expect(box.pending()).toEqual([])
})

test('init writes a policy that needs no trust and overwrites nothing, and a wrong rule gets one clear error', () => {
  const box = new Playground()
  expect(box.json('init').written).toEqual(['pawl.yaml', 'FILESYSTEM.md', '.agent/goals/goal.md'])
  box.inside('true')
  box.host('echo "# Mine." > pawl.yaml')
  expect(box.json('init').written).toEqual([])
  expect(box.pawl('init').stderr).toMatch(/`pawl run -- claude`[\s\S]*`pawl apply`[\s\S]*Commit pawl.yaml/)
  expect(box.fails(1, 'rule', 'deny', '/')).toContain('the root itself')
  expect(box.fails(1, 'rule', 'deny', '/proc/1')).toContain('has its own')
  expect(box.fails(1, 'rule', 'allow', '--host', 'https://example.com/')).toContain('without a scheme')
  for (const flags of [[], ['--save']])
    expect(box.fails(1, 'rule', 'unset', 'lib', ...flags)).toContain('no rule for lib')
  box.fails(2, 'rule', 'deny')
  box.fails(2, 'question', 'answer', '1', 'maybe')
  box.fails(2, 'forward', '70000')
  expect(box.host('cat pawl.yaml')).toBe('# Mine.\n')
})
