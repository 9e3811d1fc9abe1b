// The commands in hints, typed as they are printed, act on the workspace that the hint is about.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { render } from '../../src/model/wording.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { connected } from '../support/sdk.ts'

const quoted = (text, verb) => new RegExp(`\`(pawl ${verb}\\b[^\`]*)\``).exec(text)?.[1]
const addressCommand = (command, subject) =>
  render({ parts: [{ verb: command.slice('pawl '.length), args: [], subject: {}, isBare: true }] }, 'terminal', subject)
const names = (box, ...flags) => box.json('ls', ...flags).map(({ name }) => name)

test('a hint for --no-project leaves the workspace of that name in the project alone', () => {
  const box = new Playground()
  box.inside('echo precious > made', '--new', 'job')
  box.inside('echo other > made', '--no-project', '--new', 'job')
  expect(quoted(box.fails(1, 'create', '--no-project', 'job'), 'rm')).toBe('pawl rm --no-project job')
  const removed = box.exec('sh', ['-c', quoted(box.fails(1, 'rm', '--no-project', 'job'), 'rm')])
  expect([names(box), names(box, '--no-project')]).toEqual([['job'], []])
  box.host(quoted(removed.stderr, 'undo'))
  expect([box.pending('-w', 'job'), names(box, '--no-project')]).toEqual([['added made'], ['job']])
})

test('a hint repeats --project', () => {
  const box = new Playground()
  const other = join(box.home, 'other app')
  box.host(`mkdir '${other}'`)
  box.inside('echo precious > made', '--new', 'job')
  const { stderr } = box.pawl('run', '--project', other, '--new', 'job', 'touch', `${other}/theirs`)
  expect(stderr).toContain(`pawl apply --project '${other}' -w job`)
  box.host(quoted(box.fails(1, 'rm', '--project', other, 'job'), 'apply'))
  expect(box.host(`ls '${other}'; test ! -e made`)).toBe('theirs\n')
})

test('a hint names the workspace that PAWL_WORKSPACE chose, and default when that chose another', () => {
  const box = new Playground()
  box.inside('touch made')
  box.ok('create', 'job')
  const said = (...args) => box.exec(box.bin, args, { env: { ...box.env, PAWL_WORKSPACE: 'job' } }).stderr
  expect(said('run', 'touch', 'theirs')).toContain('pawl apply -w job')
  expect(quoted(said('show', '9'), 'log')).toBe('pawl log -w job')
  expect(quoted(said('show', '-w', 'default', '9'), 'log')).toBe('pawl log -w default')
  expect(quoted(said('rm', 'default'), 'apply')).toBe('pawl apply -w default')
})

test('a hint about the other end of a diff names that workspace', () => {
  const box = new Playground()
  box.ok('fork', 'job')
  expect(quoted(box.fails(1, 'diff', '-w', 'job', 'default:9'), 'log')).toBe('pawl log -w default')
})

test("the SDK's errors and notices name its calls, where the CLI's name commands", async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const workspace = await pawl.workspaces.create({ project: null, name: 'job' })
  await expect(workspace.show(9)).rejects.toMatchObject({ hint: 'list the steps with `workspace.log()`' })
  expect(box.fails(1, 'show', '--no-project', '-w', 'job', '9')).toContain('with `pawl log --no-project -w job`')

  box.host("echo 'files: { ~/.ssh: allow }' > pawl.yaml")
  const message = expect.any(String)
  const { notices } = await pawl.rules.list({ project: box.project })
  expect(notices).toEqual([{ code: 'untrusted', message, hint: 'accept it with `pawl.rules.trust()`' }])
  expect(box.pawl('rule', 'ls').stderr).toContain('hint: accept it with `pawl trust`')
  expect(box.pawl('rule', 'ls', '--json').stdout).not.toContain('prose')
})

test("no result of the SDK has a command, where the CLI's results do", async () => {
  const box = new Playground()
  box.host('echo secret > lib/.env')
  const pawl = await connected(box)
  const workspace = await pawl.workspaces.create({ project: box.project, name: 'job' })
  const script =
    'cat .env ~/.ssh/config; echo made > ../.env.made; git config core.fsmonitor ./watch; git tag -f made; exit 1'
  const ran = await workspace.exec(['sh', '-c', script], { cwd: 'lib' })
  await pawl.rules.set({ path: 'lib/alpha', rule: 'deny' }, { project: box.project, workspace: 'job' })
  const calls = [
    ...['show', 'log', 'status', 'changes', 'diff', 'report', 'graph', 'sync', 'setup', 'remove'].map(
      (name) => () => workspace[name](),
    ),
    () => workspace.apply({ dryRun: true }),
    () => workspace.apply({ require: ['tests'] }),
    () => workspace.report({ format: 'markdown' }),
    () => workspace.files.read('lib/.env'),
    () => workspace.fork({ policy: { image: 'no name' } }),
    () => pawl.doctor(),
    () => pawl.fsck(),
    () => pawl.gc(),
  ]
  const results = [ran]
  for (const call of calls) results.push(await call().catch((error) => error))
  const text = JSON.stringify(results.map((result) => (Buffer.isBuffer(result) ? String(result) : result)))
  const verbs = readFileSync(join(CHECKOUT, 'test/fixtures/surface.txt'), 'utf8').match(/(?<=^verb )pawl [a-z]+$/gm)
  expect(text.match(new RegExp(`.{0,60}\\b(${verbs.join('|')})\\b.{0,30}`, 'g'))).toBeNull()
  expect(text).toContain('pawl.images.list()')
  expect(box.json('show', '-w', 'job', String(ran.step)).effects).toContainEqual(
    expect.objectContaining({ remedy: 'pawl rule allow -w job .env' }),
  )
  box.host("echo 'image: no name' > pawl.yaml")
  expect(box.fails(1, 'create', 'other')).toContain('`pawl image ls`')
})

test("a denial's remedy is a call that lifts it, wherever the command ran", async () => {
  const box = new Playground()
  box.host('echo secret > lib/.env')
  const pawl = await connected(box)
  const workspace = await pawl.workspaces.create({ project: box.project })
  const read = () => workspace.exec(['cat', '.env'], { cwd: 'lib' })
  const [{ remedy }] = (await read()).denied
  expect(remedy).toBe(`pawl.rules.set({ path: "lib/.env", rule: 'allow' })`)
  const rules = { set: (rule) => pawl.rules.set(rule, { project: box.project }) }
  await new Function('pawl', `return ${remedy}`)({ rules })
  expect((await read()).stdout).toBe('secret\n')
})

test('every verb that takes a project or a workspace is given it', () => {
  const surface = readFileSync(join(CHECKOUT, 'test/fixtures/surface.txt'), 'utf8')
  const taking = (option) =>
    [...surface.matchAll(new RegExp(`^verb (pawl .+) ${option}$`, 'gm'))].map(([, verb]) => verb)
  const verbs = [...surface.matchAll(/^verb (pawl [a-z -]+?) --[a-z-]+$/gm)].map(([, verb]) => verb)
  const given = (option) =>
    [...new Set(verbs)].filter((verb) => addressCommand(verb, { project: 'P', workspace: 'W' }).includes(` ${option} `))
  // What these make holds for the whole PAWL_HOME.
  const isGlobal = (verb) => /^pawl (token|image) /.test(verb)
  // These mean the whole project unless they are given -w.
  const isScoped = (verb) => /^pawl (rule|question|sql)\b/.test(verb)
  expect(given('--project')).toContain('pawl rm')
  expect(given('--project')).toEqual(taking('--project').filter((verb) => !isGlobal(verb)))
  expect(given('-w')).toEqual(taking('--workspace').filter((verb) => !isGlobal(verb) && !isScoped(verb)))
})

test('no hint has a command outside backticks, where it would not be addressed', () => {
  const files = readdirSync(join(CHECKOUT, 'src'), { recursive: true }).filter((file) => /(?<!test)\.ts$/.test(file))
  const bare = files.flatMap((file) =>
    readFileSync(join(CHECKOUT, 'src', file), 'utf8')
      .split('\n')
      .filter((line) => /\bhint\b/.test(line) && !/^\s*(\/\/|\/?\*)/.test(line))
      .filter((line) =>
        [...line.matchAll(/(?<!`)pawl [a-z]+/g)].some(([found]) => addressCommand(found, { project: null }) !== found),
      ),
  )
  expect(bare).toEqual([])
})

test('the hint of `rm default` brings it back, whether a new default has taken a step or not', () => {
  const box = new Playground()
  box.inside('touch made')
  box.host(quoted(box.pawl('rm', 'default', '--force').stderr, 'undo'))
  expect(box.pending()).toEqual(['added made'])
  const undo = quoted(box.pawl('rm', 'default', '--force').stderr, 'undo')
  box.inside('touch later')
  box.host(undo)
  expect([box.pending(), box.pending('-w', 'default-1')]).toEqual([['added later'], ['added made']])
})

test('a merge from a removed workspace says how to bring that back', () => {
  const box = new Playground()
  box.ok('fork', 'job')
  box.ok('rm', 'job')
  expect(quoted(box.fails(1, 'merge', 'job'), 'undo')).toBe('pawl undo -w job')
})

test("the SDK's calls in the hint for a removed workspace give its evidence", async () => {
  const box = new Playground()
  box.ok('run', '--new', 'job', 'true')
  box.ok('rm', 'job')
  const { workspaces } = await connected(box)
  const { project } = box
  const { hint } = await workspaces.get('job', { project }).catch((error) => error)
  const pawl = { workspaces: { evidence: (name) => workspaces.evidence(name, { project }) } }
  const follow = (verb) =>
    new Function('pawl', `return (async () => ${new RegExp(`\`([^\`]*\\.${verb}\\(\\))\``).exec(hint)[1]})()`)(pawl)
  expect(await follow('log')).toMatchObject([{ command: ['true'] }])
  expect(JSON.stringify(await follow('report'))).toContain('job')
})
