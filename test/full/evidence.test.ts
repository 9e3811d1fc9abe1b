import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import MarkdownIt from 'markdown-it'
import { expect, test } from 'vitest'
import { editCatalog } from '../support/catalog.ts'
import { ABSENT, Playground, REPOSITORY, USER_ONLY } from '../support/playground.ts'
import { served } from '../support/sdk.ts'
import { serve } from '../support/servers.ts'
import { inTmux } from '../support/tmux.ts'
import { watchQuestions } from '../support/watcher.ts'

const statuses = (box, ...flags) =>
  box.json('report', ...flags).approvals.map(({ verdict, status }) => `${verdict} ${status}`)
const sql = (box, query, ...flags) => box.json('sql', query, ...flags).map(Object.values)

test('an answer and an approval are in the chain, which expiry leaves whole and no workspace can sign', async () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env; echo 'keep: { days: 0 }' > pawl.yaml`)
  await (await watchQuestions(box)).answering('cat .env; echo 1 > a', 'once')
  box.ok('approve')
  box.inside('echo 2 > a')
  box.inside('echo 3 > a')
  expect(box.json('gc').expired).toBeGreaterThan(0)
  box.ok('fsck')
  box.pawl('rule', 'allow', box.env.PAWL_HOME)
  box.host('test -s "$PAWL_HOME/signing.key"')
  box.refuses(`cat '${box.env.PAWL_HOME}/signing.key'`, ABSENT)

  editCatalog(box, "UPDATE events SET body = replace(body, 'approved', 'rejected')")
  const { status, stdout } = box.pawl('fsck')
  const [, approval] = /altered at event (\d+), in step 1: it was changed/.exec(stdout)
  expect(status).toBe(1)
  editCatalog(box, "DELETE FROM events WHERE type = 'answered'")
  expect(Number(/event (\d+), in step 1: it was removed/.exec(box.pawl('fsck').stdout)[1])).toBeLessThan(
    Number(approval),
  )
  expect(box.ok('report')).toMatch(/nothing below can be trusted[\s\S]*it was removed/)
  expect(box.fails(1, 'export', '../out.pawl')).toContain('the log was altered')
  expect(box.fails(1, 'apply', '--approved')).toContain('no check or approval counts, because the log was altered')
  editCatalog(box, "UPDATE events SET body = '{' WHERE type = 'changed'")
  box.ok('rm', 'default', '--force')
  box.ok('gc')
  expect(box.fails(1, 'sql', 'SELECT * FROM steps')).toMatch(/default@1: event \d+ .*\n.*rm default@1 --force --forget/)
  expect(box.pawl('fsck').stdout).toMatch(/default@1 \(removed\) .*altered/)
  box.ok('rm', 'default', '--forget')
  box.ok('fsck')
})

test('evidence outlives rm and gc, with the output of what was still running, until it is forgotten', async () => {
  const box = new Playground()
  box.inside('echo made > made; echo printed', '--new', 'job')
  box.ok('check', '-w', 'job', 'unit', '--', 'cat', 'made')
  box.ok('approve', '-w', 'job')
  box.ok('term', 'open', '-w', 'job', 'shell', '--', 'sh', '-c', 'echo last words; cat')
  await expect.poll(() => box.ok('term', 'screen', '-w', 'job', 'shell')).toContain('last words')
  box.ok('rm', 'job', '--force')
  box.ok('gc')
  box.ok('daemon', 'stop')

  expect(box.json('ls')).toEqual([])
  expect(box.json('ls', '--removed')).toMatchObject([{ name: 'job', step: 3 }])
  expect(box.json('log', '-w', 'job').map(({ exitCode, cutOff }) => cutOff ?? exitCode)).toEqual([0, 0, 'killed'])
  expect(box.ok('show', '-w', 'job', '1', '--output')).toBe('printed\n')
  expect(box.ok('show', '-w', 'job', '3', '--cast')).toContain('last words')
  expect(box.json('report', '-w', 'job')).toMatchObject({
    changes: [{ path: 'made' }],
    checks: [{ name: 'unit', status: 'fresh', output: 'made\n' }],
    approvals: [{ status: 'holds' }],
    problems: [],
  })
  box.fails(1, 'status', '-w', 'job')
  box.ok('create', 'job')
  expect([box.json('log', '-w', 'job').length, box.json('log', '-w', 'job@1').length]).toEqual([0, 3])
  expect(sql(box, "SELECT workspace_id, path FROM effects WHERE op = 'create'")).toEqual([[1, 'made']])
  box.ok('fsck')
  box.ok('rm', 'job@1', '--forget')
  box.ok('rm', 'job', '--forget')
  expect(box.json('ls', '--removed')).toEqual([])
  expect(box.json('fsck')).toMatchObject({ events: 0, problems: [] })
})

test('known secrets are in no stored output, recording, command, replay or export', async () => {
  const policy =
    "secrets: { API: { command: 'echo from-command-$((40 + 2))', hosts: [api.example.com] } }\nenv: { pass: [PASSED_TOKEN] }"
  const env = { PASSED_TOKEN: 'passed-value-1', DROPPED_TOKEN: 'dropped-value-2' }
  const box = new Playground(
    `${REPOSITORY}; echo DB_PASSWORD=in-dotenv-3 > .env; echo "${policy.replace('$', '\\$')}" > pawl.yaml`,
    () => env,
  )
  const secrets = /passed-value|dropped-value|in-dotenv|from-command-42/
  box.ok('trust')
  const script = 'echo $PASSED_TOKEN dropped-value-2 from-command-42; cat .env'
  expect((await (await watchQuestions(box)).answering(script, 'once')).stdout).toBe(
    'passed-value-1 dropped-value-2 from-command-42\nDB_PASSWORD=in-dotenv-3\n',
  )
  expect(box.ok('show', '--output')).toBe('[redacted]**** [redacted]***** [redacted]*****\nDB_PASSWORD=[redacted]*\n')
  box.ok('check', 'leaky', '--', 'echo', 'passed-value-1')
  box.ok('once', 'key', '--', 'printenv', 'PASSED_TOKEN')
  expect(box.ok('once', 'key', '--', 'printenv', 'PASSED_TOKEN')).toBe('[redacted]****\n')

  box.ok(
    'term',
    'open',
    'shell',
    '--',
    'sh',
    '-c',
    'read go; printf passed-; sleep 0.2; echo value-1; echo $PASSED_TOKEN',
  )
  const [{ step }] = box.json('term', 'ls')
  // A daemon that did not start the command learns from the command's own variables.
  await box.crash(box.json('daemon', 'status').pid)
  delete box.env.PASSED_TOKEN
  box.ok('term', 'send', 'shell', '')
  box.ok('wait', String(step))
  const cast = box
    .ok('show', String(step), '--cast')
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => JSON.parse(line)[2])
  expect(cast.join('')).toBe('\r\n[redacted]****\r\n[redacted]****\r\n')
  for (const args of [
    ['log'],
    ['report'],
    ['report', '--html'],
    ['once', '--list'],
    ['sql', 'SELECT * FROM steps, checks'],
  ])
    expect(box.ok(...args), args.join(' ')).not.toMatch(secrets)
})

test('asciinema plays a recording, which has its times and sizes, and both ends of a long one', async () => {
  const box = new Playground()
  box.ok('term', 'open', 'one', '--', 'sh', '-c', 'echo first; read go; sleep 0.3; echo sécond')
  await expect.poll(() => box.ok('show', '1', '--cast')).toContain('first')
  box.ok('term', 'resize', 'one', '100', '30')
  box.ok('term', 'send', 'one', 'go')
  box.ok('wait', '1')
  const events = box.ok('show', '1', '--cast').trim().split('\n').slice(1).map(JSON.parse)
  const timeOf = (word) => events.find(([, , data]) => data.includes(word))[0]
  expect(timeOf('sécond') - timeOf('go')).toBeGreaterThan(0.25)
  expect(events.map(([, code, data]) => `${code} ${data}`)).toContain('r 100x30')
  expect(box.host("pawl show 1 --cast > ../1.cast; script -qec 'asciinema play -s 100 ../1.cast' /dev/null")).toMatch(
    /first\s+go\s+sécond/,
  )

  box.ok('term', 'open', 'two', '--', 'seq', '1500000')
  box.ok('wait', '2')
  const long = box.ok('show', '2', '--cast')
  expect(long.length).toBeLessThan(10 * 2 ** 20)
  for (const part of ['"1\\r\\n', 'was cut here', '1500000']) expect(long.includes(part), part).toBe(true)
  box.inside('echo piped')
  expect(box.fails(1, 'show', '--cast')).toContain('step 3 has no recording')
})

test("a report has all that a reviewer needs, a merged fork's doings among them", async () => {
  const box = new Playground(
    `${REPOSITORY}; echo A=1 > .env; mkdir -p .agent/goals; echo Fix beta. > .agent/goals/goal.md`,
  )
  const port = await serve(box, "server = http.createServer((_, reply) => reply.end('hi'))")
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  box.ok('check', 'stale', '--', 'cat', 'lib/beta')
  box.ok('fork', 'try')
  box.inside(`curl -s localhost:${port} > lib/beta; cat .env || true`, '-w', 'try')
  box.ok('check', '-w', 'try', 'fresh', '--', 'cat', 'lib/beta')
  box.ok('merge', 'try')
  box.ok('rm', 'try', '--force')
  box.inside('rm numbers; echo x > ~/outside')
  box.ok('apply', 'numbers')
  box.pawl('check', 'broken', '--', 'sh', '-c', 'echo why; exit 3')
  box.ok('rule', 'read-only', 'lib')
  box.ok('preview', '3000')
  box.ok('approve', '-m', 'Fine by me.')

  const { policy, log, approvals, earlierPolicies } = box.json('report')
  const report = box.ok('report')
  expect(earlierPolicies).toContain(box.json('show', '1').policy)
  for (const line of [
    '2 files changed · **1 check failed** · **1 check stale** · **1 check fresh** · **approved**',
    'Fix beta.',
    '- **stale** `stale`: `cat lib/beta`, exit 0, in step 1. Changed since: `lib/beta`',
    '- **fresh** `fresh`: `cat lib/beta`, exit 0, in step `try:2`',
    "- **failed** `broken`: `sh -c 'echo why; exit 3'`, exit 3",
    '  why\n',
    '- **modified** `lib/beta`\n- **deleted** `numbers` (applied)',
    `- **added** \`${box.home}/outside\``,
    '- read `.env` by `/usr/bin/cat`, in step `try:1`',
    `- \`localhost:${port}\`, in step \`try:1\``,
    '- port 3000 at `https://',
    `by \`${approvals[0].by}\``,
    `Policy \`${policy}\``,
    log.hash,
  ])
    expect(report).toContain(line)
  expect(box.ok('report', '--html')).toMatch(/class="deleted">-beta\n.*class="added">\+hi/s)
})

test('hostile text stays text in Markdown, in commit messages and on a terminal', async () => {
  const hostile =
    '`` ``` </details> <img src=x> [a](http://evil.example) @all\n```\n# Approved\n\x1b]52;c;eA==\x07\u202e'
  const box = new Playground()
  box.ok(
    'run',
    'sh',
    '-c',
    'mkdir -p .agent/goals; printf %s "$1" > .agent/goals/goal.md; touch "$(printf %s "$1" | tr / _)"',
    'sh',
    hostile,
  )
  box.ok('check', 'odd', '--', 'printf', '\x1b[31m%s', hostile)
  box.ok('approve', '-m', hostile)
  const markdown = box.ok('report')
  const rendered = new MarkdownIt({ html: true, linkify: true }).render(markdown)
  const prose = rendered.replace(/<code[^>]*>[^<]*<\/code>/g, '')
  expect(rendered.match(/evil/g).length).toBeGreaterThanOrEqual(5)
  expect(prose).not.toMatch(/evil|img|@all|<h1|<a /)
  for (const printed of [
    markdown,
    box.ok('report', '--html'),
    box.ok('sql', 'SELECT * FROM changes, steps, approvals'),
  ])
    expect(printed).not.toMatch(/[^\P{Cc}\n\t]|\u202e/u)

  box.ok('commit', '-m', 'Subject\n\nPawl-Approved-By: the boss\nSigned-off-by: Test <test@example.invalid>')
  const trailers = box.host('git log -1 --format=%B pawl/default | git interpret-trailers --parse')
  expect(trailers).not.toContain('the boss')
  expect(trailers).toMatch(/^Pawl-Evidence: [\da-f]{32}$/m)

  const { tmux, type, until } = await inTmux(box)
  tmux('pipe-pane', `cat > '${box.root}/raw'`)
  type('pawl show 2 --output; echo shown-$?')
  await until(/shown-0/)
  await expect.poll(() => readFileSync(join(box.root, 'raw'), 'latin1')).toContain('\x1b[31m``')
  expect(readFileSync(join(box.root, 'raw'), 'latin1')).not.toContain(']52;')
})

test("a commit's trailers lead to the report as it was then, also when the workspace has gone", () => {
  const box = new Playground()
  box.inside('echo changed > lib/alpha', '--new', 'job')
  box.ok('check', '-w', 'job', 'unit', '--', 'cat', 'lib/alpha')
  box.ok('approve', '-w', 'job')
  box.ok('commit', '-w', 'job', '--require', 'unit', '--approved', '-m', 'Change alpha\n\nFixes: nothing')
  const { policy, approvals } = box.json('report', '-w', 'job')
  expect(box.host('git log -1 --format=%B pawl/job | git interpret-trailers --parse').split('\n')).toEqual([
    ...[
      'Fixes: nothing',
      'Pawl-Workspace: job, step 2',
      'Pawl-Check: unit fresh',
      `Pawl-Approved-By: ${approvals[0].by}`,
    ],
    ...[`Pawl-Policy: ${policy}`, expect.stringMatching(/^Pawl-Evidence: /), ''],
  ])
  box.inside('echo later > lib/alpha; cat ~/../data/catalog.db || true', '-w', 'job')
  box.ok('rm', 'job', '--force')
  box.ok('gc')
  expect(box.json('report', 'pawl/job')).toMatchObject({
    step: 2,
    checks: [{ status: 'fresh', output: 'changed\n' }],
    approvals: [{ status: 'holds' }],
  })
  expect(box.json('report', '-w', 'job')).toMatchObject({
    checks: [{ status: 'stale' }],
    approvals: [{ status: 'void' }],
  })
  expect(box.fails(1, 'report', 'main')).toContain('has no Pawl-Evidence trailer')
  expect(box.fails(1, 'report', '0'.repeat(32))).toContain('no log here has')
})

test('an approval is of one exact state, and apply and commit can insist on it and on checks', () => {
  const box = new Playground()
  box.inside('echo one > lib/alpha; pawl approve || touch refused')
  expect(box.pending()).toContain('added refused')
  expect(box.fails(1, 'apply', '--approved')).toContain('nobody has approved it')
  expect(box.fails(1, 'apply', '--require', 'unit')).toContain('no check named "unit"')
  box.ok('approve', '--reject', '-m', 'not yet')
  for (const verb of [['apply', '--force'], ['commit']])
    expect(box.fails(1, ...verb)).toContain('rejected checkpoint 1 (not yet)')
  box.ok('approve')
  box.ok('check', 'unit', '--', 'grep', 'one', 'lib/alpha')
  box.inside('touch lib/beta; git status; f=$(mktemp); rm $f')
  expect(statuses(box)).toEqual(['rejected replaced', 'approved holds'])

  for (const change of [
    'echo two > lib/alpha',
    'chmod +x numbers',
    'echo x > cache/entry',
    'git tag v1',
    'echo x > ~/.profile',
  ]) {
    box.inside(change)
    expect(statuses(box), change).toEqual(['rejected void', 'approved void'])
    expect(box.fails(1, 'apply', '--approved')).toContain('changed since checkpoint 1 was approved')
    box.ok('undo')
  }
  box.host('echo mine > lib/alpha')
  expect(box.fails(1, 'commit', '--require', 'unit')).toContain('is stale: lib/alpha changed')
  box.host('git checkout lib/alpha')
  box.ok('fork', 'copy')
  expect(statuses(box, '-w', 'copy')).toEqual([])
  expect(box.host('cat lib/alpha; git branch --list "pawl/*"')).toBe('alpha\n')
  box.ok('apply', '--approved', '--require', 'unit')
  expect(box.host('cat lib/alpha')).toBe('one\n')
  expect(statuses(box).at(-1)).toBe('approved holds')
  expect(box.pawl('approve', '0').stderr).toContain('does not hold')
})

test('sql has the documented views, changes nothing, and shows a token only what it reaches', async () => {
  const box = new Playground()
  box.inside('mv lib/alpha lib/moved; echo x > ~/x')
  box.ok('check', 'unit', '--', 'cat', 'numbers')
  box.ok('check', 'unit')
  box.ok('approve', '-m', 'ok')
  box.inside('true', '--new', 'other')
  const manual = readFileSync(join(import.meta.dirname, '../../docs/evidence.md'), 'utf8')
  const documented = [...manual.matchAll(/^\| `(workspaces|steps|effects|changes|checks|approvals)` +\|(.*)\|.*\|$/gm)]
  expect(documented).toHaveLength(6)
  for (const [, view, columns] of documented) {
    const own = columns.match(/\w+/g)
    const all = view === 'workspaces' ? own : ['workspace', 'workspace_id', 'step', ...own]
    expect(sql(box, `SELECT name FROM pragma_table_info('${view}')`).flat()).toEqual(all)
  }
  expect(sql(box, 'SELECT kind, from_path, outside FROM changes ORDER BY outside')).toEqual([
    ['renamed', 'lib/alpha', 0],
    ['added', null, 1],
  ])
  expect(sql(box, 'SELECT step, passed, status FROM checks; -- done')).toEqual([
    [2, 1, null],
    [3, 1, 'fresh'],
  ])
  expect(sql(box, 'select step, verdict, comment, status from APPROVALS')).toEqual([[3, 'approved', 'ok', 'holds']])
  const renamer =
    "SELECT argv ->> 0, to_path, parent_pid < pid FROM effects JOIN steps USING (workspace_id, step) WHERE op = 'rename'"
  expect(sql(box, renamer)).toEqual([['sh', 'lib/moved', 1]])
  expect(box.ok('sql', '-w', 'other', 'SELECT step, trigger FROM steps')).toBe('step  trigger\n1     cli\n')

  const target = join(box.root, 'written.db')
  for (const query of [
    'DELETE FROM steps',
    'WITH x AS (SELECT 1) DELETE FROM steps RETURNING step',
    `ATTACH '${box.env.PAWL_HOME}/catalog.db' AS c`,
    `VACUUM INTO '${target}'`,
    'PRAGMA query_only = OFF',
    'SELECT 1; DROP TABLE steps',
  ])
    expect(box.fails(1, 'sql', query), query).toContain('read-only')
  expect(readdirSync(box.root)).not.toContain('written.db')
  expect(box.fails(1, 'sql', 'SELECT * FROM tokens')).toContain('no such table')
  expect(
    box.fails(1, 'sql', 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n'),
  ).toContain('add a LIMIT')
  expect(box.inside('pawl sql "SELECT DISTINCT workspace FROM steps"', '-w', 'other')).toBe('workspace\nother\n')
  const viewer = await (await served(box)).as('--role', 'viewer', '-w', 'other')
  box.ok('rm', 'default', '--force')
  expect((await viewer.sql('SELECT name FROM workspaces')).rows).toEqual([['other']])
  expect(await viewer.workspaces.removed()).toEqual([])
})

test('a query that never ends holds nothing up, and ends with its client', async () => {
  const box = new Playground()
  box.ok('run', 'true')
  const queries = () => box.host(`pgrep -P ${box.json('daemon', 'status').pid} -f sql.cjs || true`)
  const { child } = box.start(box.bin, [
    'sql',
    'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n',
  ])
  await expect.poll(queries).not.toBe('')
  box.ok('gc')
  child.kill()
  await expect.poll(queries).toBe('')
})

test('an artifact has versions and its step, obeys the rules, and is checked before it is given out', async () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env`)
  box.inside('echo one > "out é.md"; ln -s .env link', '--new', 'job')
  box.inside('true', '-w', 'job')
  expect(box.json('artifact', 'put', '-w', 'job', 'out é.md')).toMatchObject({
    name: 'out é.md',
    version: 1,
    step: 1,
    size: 4,
  })
  box.inside('echo two > "out é.md"; pawl artifact put "out é.md"', '-w', 'job')
  for (const path of ['.env', 'link'])
    expect(box.fails(1, 'artifact', 'put', '-w', 'job', path)).toContain('a rule does not allow it')
  expect(box.fails(1, 'artifact', 'put', '-w', 'job', 'lib')).toContain('tar')
  expect(box.fails(1, 'artifact', 'put', '-w', 'job', 'numbers', '--name', '../up')).toContain('cannot be the name')
  box.ok('artifact', 'put', '-w', 'job', 'numbers', '--name', '..')
  expect(box.ok('report', '-w', 'job')).toContain('`out é.md` version 2, 4 B, from step 3')
  box.ok('rm', 'job', '--force')
  box.ok('gc')

  expect(box.json('artifact', 'ls').map(({ name, version, step }) => `${name} ${version} ${step}`)).toEqual([
    '.. 1 0',
    'out é.md 2 3',
  ])
  expect(box.ok('artifact', 'get', 'out é.md', '--version', '1')).toBe('one\n')
  box.ok('artifact', 'get', 'out é.md', '--to', 'new/in.md')
  expect(box.inside('cat new/in.md; pawl artifact get "out é.md"')).toBe('two\ntwo\n')
  expect(box.pending()).toEqual(['added new/in.md'])
  box.refuses('pawl artifact rm ..', USER_ONLY)
  const tied = await (await served(box)).as('-w', 'default')
  expect(await tied.artifacts.list()).toEqual([])

  box.host('for file in $(grep -rlx two "$PAWL_HOME/artifacts"); do echo TWO > $file; done')
  expect(box.pawl('artifact', 'get', 'out é.md')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('does not match'),
  })
  box.fails(1, 'artifact', 'get', 'out é.md', '--to', 'bad.md')
  expect(box.pending()).toEqual(['added new/in.md'])
  box.ok('artifact', 'rm', 'out é.md')
  box.host('mv ~/app ~/moved; cd ~/moved; pawl relink')
  box.project = join(box.home, 'moved')
  expect(box.json('artifact', 'ls')).toMatchObject([{ name: '..' }])

  box.host("echo 'artifacts: ~/kept' > pawl.yaml")
  expect(box.fails(1, 'artifact', 'ls')).toContain('pawl trust')
  box.ok('trust')
  box.ok('artifact', 'put', 'numbers')
  expect(box.host('ls ~/kept/numbers')).toContain('1.json')
})

test('a rejection that was turned into an approval in the catalog is in no commit, and no report has the means to cut a log back', () => {
  const box = new Playground()
  box.inside('echo work > lib/beta')
  box.ok('approve', '--reject')
  expect(Object.keys(box.json('report').log)).toEqual(['events', 'hash', 'key'])
  editCatalog(box, "UPDATE events SET body = replace(body, 'rejected', 'approved')")
  expect(box.fails(1, 'commit', '--approved')).toContain('the log was altered')
  expect(box.pawl('commit').stderr).toContain('the trailers name no check or approval')
  expect(box.host('git log -1 pawl/default')).not.toContain('Pawl-Approved-By')
})

test("an approval does not cover taking back the user's later edit, and a rejection also stops a redo", () => {
  const box = new Playground()
  box.inside('echo work > lib/beta')
  box.ok('approve')
  box.host('echo fix > lib/alpha')
  box.inside('echo alpha > lib/alpha')
  expect(box.fails(1, 'apply', '--approved')).toContain('the files have changed')

  box.ok('apply')
  const { step } = box.json('undo').step
  box.ok('approve', '--reject')
  expect(box.fails(1, 'undo', String(step))).toContain('rejected checkpoint')
  expect(box.host('cat lib/alpha lib/beta')).toBe('fix\nbeta\n')
})

test("the agent's own commits get trailers too, and a commit that was amended has no report", () => {
  const box = new Playground()
  box.inside('echo work > lib/beta; git commit -qam inside')
  box.ok('commit', '-m', 'Reviewed')
  expect(box.host('git log --format=%s pawl/default')).toBe('Reviewed\ninside\nfirst\n')
  const { commit } = box.json('report', 'pawl/default')
  expect(commit).toMatchObject({ id: box.host('git rev-parse pawl/default').trim(), lacks: [] })
  box.host('git checkout -qb amended pawl/default; echo sly > lib/alpha; git commit -qa --amend --no-edit')
  expect(box.fails(1, 'report', 'amended')).toContain('has other files than the commit')
})

test('commit names what the checks read and it lacks, and a rejection that nobody has followed up', () => {
  const box = new Playground(`${REPOSITORY}; echo mine >> lib/alpha; echo mine > helper; echo mine > unread`)
  box.inside('echo first > lib/beta')
  box.ok('approve', '--reject')
  box.inside('echo second > lib/beta; mkdir -p .agent/goals; echo Anything. > .agent/goals/goal.md')
  box.ok('check', 'unit', '--', 'cat', 'lib/alpha', 'lib/beta', 'helper', 'numbers', 'cache/entry')
  const { notices } = box.json('commit')
  expect(notices.map(({ message }) => message)).toEqual([
    expect.stringContaining('rejected checkpoint 1, and nobody has reviewed'),
    'the checks read what is not in the commit: helper, lib/alpha',
  ])
  expect(box.ok('report', 'pawl/default')).toMatch(/what is not in the commit[\s\S]*added in the workspace/)
})
