// Applying and discarding single hunks, and finding the steps that made them. Git is the oracle.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, served, sh } from '../support/sdk.ts'
import { seeded } from '../support/seeded.ts'

const SEED = process.env.HUNKS_SEED ?? 'hunks'
const GIT = 'git -c diff.algorithm=histogram -c diff.indentHeuristic=false'
/** Prints the mode and the checksum of each file in `f`. */
const FILES = `find f -type f -printf '%p %m ' -exec cksum {} ';' | LC_ALL=C sort`
const TWO_HUNKS = `sed -i 's/^2$/two/; s/^28$/twenty-eight/' numbers`

function answering(box, answers, ...args) {
  const result = box.exec(box.bin, args, { input: [...answers].map((answer) => `${answer}\n`).join('') })
  expect(result.status, result.stderr).toBe(0)
  return result
}

const words = (text) => text.split('\n').filter((line) => /[a-z]/.test(line))

/** Replaces, inserts and deletes runs of lines at random. */
function edited(lines, draw, newLine, most = 6) {
  const result = [...lines]
  for (let left = 1 + draw(most); left > 0; left--)
    result.splice(draw(result.length + 1), draw(3), ...Array.from({ length: draw(3) }, newLine))
  return result
}

/** A repository of random files in `f`, with their next versions in `cache/f`, and a copy of it that has those. */
function randomChanges(seed) {
  const draw = seeded(seed)
  const box = new Playground()
  for (const directory of ['f', 'cache/f']) mkdirSync(join(box.project, directory))
  for (let file = 10; file < 35; file++) {
    const end = draw(5) ? '\n' : '\r\n'
    const newLine = () => (draw(4) ? `line ${draw(1000)}\xe9` : ['}', ''][draw(2)]) + end
    const old = Array.from({ length: 1 + draw(70) }, newLine)
    for (const [directory, lines] of [
      ['f', old],
      ['cache/f', edited(old, draw, newLine)],
    ]) {
      const text = lines.join('').slice(0, draw(6) ? undefined : -1)
      const options = { encoding: 'latin1', mode: draw(8) ? 0o644 : 0o755 }
      if (directory === 'f' || draw(12)) writeFileSync(join(box.project, directory, String(file)), text, options)
    }
  }
  const change = 'rm -r f; cp -a cache/f f'
  box.host(`git add .; git commit -qm old; cp -a . ../oracle; cd ../oracle; ${change}`)
  box.inside(change)
  const answers = Array.from({ length: 400 }, () => 'yyynnnsssad'[draw(11)])
  const oracle = (script, input) => box.host(script, { cwd: join(box.home, 'oracle'), input })
  return { box, answers, oracle, input: `${answers.join('\n')}\n` }
}

test('apply --patch writes what git add --patch stages, and leaves pending the patch that completes it', () => {
  const { box, answers, oracle, input } = randomChanges(`${SEED} apply`)
  const [original, changed] = [box.host(FILES), oracle(FILES)]
  const asked = oracle(`${GIT} add --patch`, input)
  const { stdout } = answering(box, answers, 'apply', '--patch')
  expect(stdout.match(/\(\d+\/\d+\)/g)).toEqual(asked.match(/\(\d+\/\d+\)/g))
  const staged = oracle(`git checkout-index -a --prefix=../staged/; cd ../staged; ${FILES}`)
  expect(box.host(FILES)).toBe(staged)
  expect([original, changed]).not.toContain(staged)
  expect(box.inside(FILES)).toBe(changed)
  expect(box.host(`pawl diff > ../rest; cd ../staged; git apply ../rest 2> /dev/null; ${FILES}`)).toBe(changed)

  box.ok('undo')
  expect(box.host(FILES)).toBe(original)
  answering(box, answers, 'apply', '--patch')
  box.ok('apply')
  expect(box.host(FILES)).toBe(changed)
  expect(box.pending()).toEqual([])
})

test('discard --patch keeps what git add --patch leaves unstaged, also in the commits', () => {
  const { box, answers, oracle, input } = randomChanges(`${SEED} discard`)
  const [original, changed] = [box.host(FILES), oracle(FILES)]
  box.inside('git commit -qam new')
  // Whatever is chosen in one direction, the opposite answers choose the rest.
  const opposite = input.replace(/[ynad]/g, (answer) => ({ y: 'n', n: 'y', a: 'd', d: 'a' })[answer])
  const kept = oracle(
    `${GIT} add --patch > /dev/null; git checkout-index -a --prefix=../kept/; cd ../kept; ${FILES}`,
    opposite,
  )
  const { stderr } = answering(box, answers, 'discard', '--patch')
  expect(stderr).toContain('rewrote 1 commit without the discarded hunks')
  expect(box.inside(FILES)).toBe(kept)
  expect(box.inside('git status --short; git write-tree; git rev-parse HEAD^{tree}')).toBe(
    oracle('git write-tree').repeat(2),
  )
  expect(box.host(FILES)).toBe(original)
  box.ok('undo')
  expect(box.inside(FILES)).toBe(changed)
  box.ok('undo', String(box.json('log').findLast(({ kind }) => kind === 'undo').step))
  box.ok('apply')
  expect(box.host(`${FILES}; git status --short; git fsck --no-dangling`)).toBe(kept)
})

test('each hunk leads to the steps that git blame names, through a rename, a fork and a merge', async () => {
  const draw = seeded(`${SEED} blame`)
  let made = 0
  const newLine = () => `line ${made++}\n`
  let lines = Array.from({ length: 300 }, newLine)
  const box = new Playground(
    `${REPOSITORY}; printf '${lines.join('')}' > text; git add .; git commit -qm old; cp -a . ../oracle`,
  )
  const oracle = (script, input) => box.host(script, { cwd: join(box.home, 'oracle'), input })
  const first = await (await connected(box)).workspaces.open({ project: box.project })
  const work = async (workspace) => {
    for (let left = 8; left > 0; left--) {
      lines = edited(lines, draw, newLine, 2)
      const { step } = await workspace.files.write('text', lines.join(''))
      oracle(`cat > text; git commit -qam '${workspace.name} ${step}' --allow-empty`, lines.join(''))
    }
  }
  await work(first)
  const [fork] = await first.fork({ name: 'second' })
  await work(fork)
  await first.merge(fork)
  await work(first)
  await sh(first, 'echo mistake > text')
  await first.undo()

  const commits = oracle('git log --reverse --format="%H %s"')
    .trim()
    .split('\n')
    .map((line) => line.split(/ (.*)/))
  const blamed = (flags) =>
    oracle(`git blame -ls ${flags} -- text`)
      .trim()
      .split('\n')
      .map((line) => commits.findIndex(([id]) => id.includes(line.slice(1, 40))))
  // In reverse, Git names the last commit that still had a line.
  const [written, lastSeen] = [blamed('HEAD'), blamed(`--reverse ${commits[1][0]}..HEAD`)]
  const expected = (await first.hunks()).map(({ header, text }) => {
    let [old, fresh] = header.match(/(?<=[-+])\d+/g).map((number) => number - 1)
    const found = new Set()
    for (const [mark] of text.split('\n').slice(1, -1)) {
      if (mark !== ' ') found.add(mark === '+' ? written[fresh] : lastSeen[old] + 1)
      if (mark !== '+') old++
      if (mark !== '-') fresh++
    }
    return [header, [...found].sort((a, b) => b - a).map((at) => commits[at][1])]
  })
  const { origins, hunks } = await first.blame('text')
  const names = origins.map(({ workspace, step }) => `${workspace.name} ${step.step}`)
  expect(hunks.map(({ header, origins }) => [header, origins.map((at) => names[at])])).toEqual(expected)
  expect(expected.length).toBeGreaterThan(5)

  const steps = []
  for (const script of [
    'echo a > new',
    'mv new moved',
    'echo b >> moved',
    'printf "\\0" > binary',
    'chmod +x numbers',
    'rm lib/beta',
  ])
    steps.push((await first.exec(['sh', '-c', script])).step)
  const stepsOf = async (path) => (await first.blame(path)).origins.map(({ step }) => steps.indexOf(step.step))
  expect(await Promise.all(['moved', 'binary', 'numbers', 'lib/beta'].map(stepsOf))).toEqual([[2, 1, 0], [3], [4], [5]])
  await expect(first.blame('lib/alpha')).rejects.toThrow('lib/alpha is no file with a pending change')
})

test('a hunk is applied beside the edits of the user, and never once its file has changed', async () => {
  const box = new Playground()
  box.inside(`${TWO_HUNKS}; echo other > lib/alpha`)
  const { as } = await served(box)
  const workspace = await (await as('--role', 'reviewer')).workspaces.open({ project: box.project })
  const [, upper, lower] = await workspace.hunks()
  box.host(`sed -i 's/^15$/mine/; s/^28$/clash/' numbers`)
  await expect(workspace.apply({ hunks: [lower] })).rejects.toThrow(/numbers.*also changed outside/s)
  expect((await workspace.apply({ hunks: [upper], dryRun: true })).changes).toMatchObject([{ path: 'numbers' }])
  await workspace.files.write('elsewhere', 'an agent goes on working')
  await workspace.apply({ hunks: [upper] })
  expect(words(box.host('cat numbers lib/alpha'))).toEqual(['two', 'mine', 'clash', 'alpha'])

  const before = box.kinds()
  const [alpha] = await workspace.hunks({ paths: ['lib'] })
  for (const verb of ['apply', 'discard']) {
    const attempt = (...hunks) => expect(workspace[verb]({ hunks: [alpha, ...hunks] })).rejects
    await attempt(lower).toThrow('numbers has changed since you looked')
    await attempt({ ...alpha, header: '@@ -9,1 +9,1 @@' }).toThrow('has no hunk "@@ -9,1 +9,1 @@"')
    await attempt({ ...alpha, header: undefined }).toThrow('lib/alpha has no such hunk')
    await attempt({ ...alpha, version: undefined }).toThrow('has no `version`')
    await attempt({ ...alpha, path: 'lib/beta' }).toThrow('lib/beta has no pending change')
    expect((await workspace[verb]({ hunks: [] })).step).toBeUndefined()
  }
  expect(box.kinds()).toEqual(before)
  const viewer = await (await as('--role', 'viewer')).workspaces.open({ project: box.project })
  expect(await viewer.hunks({ paths: ['lib'] })).toEqual([alpha])
  for (const looking of [viewer.hunks({ paths: [box.home] }), viewer.blame(join(box.home, '.gitconfig'))])
    await expect(looking).rejects.toThrow('a viewer looks only inside the project')
})

test('changes without lines go whole, files that belong together go together, and what is held back must be named', () => {
  const box = new Playground(`${REPOSITORY}; mkdir gone; echo x > gone/x; echo old > swap`)
  box.inside(`printf '\\0' > binary; rm -r gone swap; mv lib/alpha lib/moved; ln -s numbers link; mkdir -p new/deep swap
    echo 1 > new/deep/file; echo 2 > swap/inner; echo 'env: {}' > pawl.yaml; echo ignored > cache/more
    printf '\\033[2Jtext\\n' > "$(printf 'z\\377')"; mkdir data; touch data/ibdata1; echo rows > data/table`)
  const all = box.pending()
  const quit = answering(box, 'n?q', 'apply', '--patch')
  expect(quit.stdout).toMatch(/added binary\n[^(]*Binary files[^(]*\(1\/1\) Apply addition \[y,n,q,a,d,p,\?\]\? /)
  expect(quit.stdout).toContain('y - apply this hunk')
  expect(quit.stderr).toMatch(/held back:\n {2}pawl.yaml: it sets the rules.*apply --patch PATH.*nothing to apply/s)
  // The end of the input is `q`.
  expect(answering(box, '', 'discard', '--patch').stderr).toContain('nothing to discard')
  expect(box.pending()).toEqual(all)

  const whole = answering(box, 'y'.repeat(20), 'apply', '--patch', '--json')
  expect(whole.stderr.match(/\(1\/1\)/g)).toHaveLength(8)
  expect(whole.stderr).not.toContain('\x1b')
  expect(JSON.parse(whole.stdout).heldBack).toEqual([])
  expect(box.pending()).toEqual(['added cache/more', 'added pawl.yaml'])
  box.ok('undo')
  answering(box, 'y'.repeat(20), 'discard', '--patch')
  expect(box.pending()).toEqual(['added cache/more'])
  box.ok('undo')
  answering(box, 'yy', 'apply', '--patch', 'pawl.yaml', 'data')
  expect(box.host('cat pawl.yaml; ls data')).toBe('env: {}\nibdata1\ntable\n')
})

test('a discarded hunk leaves every commit and the index, and the rest of them stays', () => {
  const box = new Playground(
    `${REPOSITORY}; echo 'numbers eol=crlf' > .gitattributes; rm numbers; git checkout -q numbers; git add .; git commit -qm crlf`,
  )
  box.inside(`edit() { sed -i "s/^$1\\r/$2\\r/" numbers; }
    edit 2 draft; git commit -qam 'only the draft'
    edit draft secret; edit 15 kept; git commit -qam both
    edit 28 staged; git add numbers; edit 22 unstaged`)
  // `J` and `K` move without an answer.
  const { stderr } = answering(box, 'JKyq', 'discard', '--patch')
  expect(stderr).toContain('rewrote 2 commits without the discarded hunks of numbers')
  expect(box.inside('git log --format=%s')).toBe('both\ncrlf\nfirst\n')
  expect(
    ['git show HEAD:numbers', 'git show :numbers', 'cat numbers'].map((script) => words(box.inside(script))),
  ).toEqual([['kept'], ['kept', 'staged'], ['kept\r', 'unstaged\r', 'staged\r']])
  // A hunk goes without the commits.
  answering(box, 'sy', 'apply', '--patch')
  expect(box.host('git log --format=%s -1; git diff --stat --cached')).toBe('crlf\n')
  expect(words(box.host('cat numbers'))).toEqual(['kept\r'])
  box.ok('apply')
  expect(box.host('git log -p')).not.toMatch(/secret|draft\n\+/)
  expect(box.host('git log --format=%s -1; git status --short')).toBe('both\nMM numbers\n')
})

test('a commit keeps the hunk that was applied when the last one is discarded, and all if it is pushed', () => {
  const box = new Playground(`${REPOSITORY}; printf 'a\\r\\nb\\r\\n' > windows; git add .; git commit -qm second`)
  box.inside(`${TWO_HUNKS}; printf 'a\\nb\\n' > windows; git commit -qam both`)
  answering(box, 'ynn', 'apply', '--patch')
  answering(box, 'yy', 'discard', '--patch')
  box.ok('apply')
  expect(box.host('git status --short; git show --format=%s --numstat')).toBe('both\n\n1\t1\tnumbers\n')
  expect(words(box.host('cat numbers'))).toEqual(['two'])

  // A commit that is pushed keeps a discarded hunk, and the discard says so.
  box.inside(
    `sed -i 's/^9$/nine/; s/^28$/last/' numbers; git commit -qam more; git update-ref refs/remotes/origin/main HEAD`,
  )
  const { stderr } = answering(box, 'yn', 'discard', '--patch')
  expect(stderr).toMatch(/could not take the discarded hunks of numbers out of the workspace's commits.*staged/s)
  expect(box.inside('git status --short; git diff --cached | grep "^[-+][0-9a-z]"')).toBe('M  numbers\n-nine\n+9\n')
})

test('`e` takes single lines of a hunk, as it does in Git, and discards them from the commits too', () => {
  const box = new Playground(`${REPOSITORY}; printf 'é\\r\\nb\\r\\nc' > short; git add .; git commit -qm second`)
  const change = `printf 'é\\r\\nkeep\\r\\ndebug\\r\\nc' > short`
  box.host(`cp -a . ../oracle; cd ../oracle; ${change}`)
  box.inside(`${change}; git commit -qam both`)
  const editing = (script, answers, command) =>
    box.host(`printf '${answers}' | GIT_EDITOR="sed -i '${script}'" ${command} 2>&1`)
  const refused = editing('s/^+keep/+mine/', 'e\\ny\\nn\\nn\\n', 'pawl apply --patch')
  expect(refused.match(/"\+mine\\r" is new/g)).toHaveLength(2)
  expect(refused).toContain('nothing to apply')
  expect(editing('d', 'e\\nn\\n', 'pawl apply --patch')).toContain('nothing to apply')

  const script = '/^+debug/d; s/^-b/ b/'
  editing(script, 'e\\n', 'git -C ../oracle add --patch')
  editing(script, 'e\\n', 'pawl apply --patch')
  expect(box.host('cat short')).toBe(box.host('git -C ../oracle show :short'))
  expect(box.host('cat short')).toBe('é\r\nb\r\nkeep\r\nc')
  box.ok('undo')
  editing('/^-b/d; s/^+keep/ keep/', 'e\\n', 'pawl discard --patch')
  box.ok('apply')
  expect(box.host('git status --short; git log -1 --format=%s; git show HEAD:short')).toBe('both\né\r\nkeep\r\nc')
})

test('a verdict outlasts a hunk that is applied or discarded, and a hunk carries no conflict markers out', () => {
  const box = new Playground()
  box.inside(`${TWO_HUNKS}; sed -i 's/^15$/fifteen/' numbers; echo other > lib/alpha`)
  box.ok('approve', '--reject')
  expect(box.pawl('apply', '--patch')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('rejected'),
  })
  answering(box, 'ynn', 'discard', '--patch', 'numbers')
  box.ok('fork', 'second')
  for (const where of [[], ['-w', 'second']])
    expect(box.pawl('apply', ...where).stderr).toMatch(/cannot apply.*rejected/)
  box.ok('approve')
  answering(box, 'yn', 'apply', '--patch', '--approved', 'numbers')
  box.ok('apply', '--approved')
  expect(words(box.host('cat numbers'))).toEqual(['fifteen', 'twenty-eight'])

  box.inside('echo theirs > lib/alpha')
  box.host('echo mine > lib/alpha')
  box.pawl('sync', '--markers')
  const { stderr } = box.exec(box.bin, ['apply', '--patch'], { input: 's\nn\ny\n' })
  expect(stderr).toContain('left with conflict markers')
  expect(box.host('cat lib/alpha')).toBe('mine\n')
})
