import { join } from 'node:path'
import { DatabaseSync } from '@photostructure/sqlite'
import { expect, test } from 'vitest'
import { Playground, REPOSITORY, USER_ONLY } from '../support/playground.ts'
import { serve } from '../support/servers.ts'

const standing = (box, ...flags) =>
  Object.fromEntries(
    box
      .json('memory', 'ls', '--all', ...flags)
      .map(({ path, status }) => [path.replace(/^\.agent\/(memory\/)?|\.md$/g, ''), status]),
  )
const stamped = (fields, body) => `printf -- '---\\n${fields}\\n---\\n${body}\\n'`

async function online() {
  const box = new Playground(`${REPOSITORY}; mkdir -p .agent/memory`)
  const port = await serve(
    box,
    'server = http.createServer((request, response) => response.end("WEB " + request.url + "\\n"))',
  )
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  return { box, get: `curl -s localhost:${port}` }
}

test('what came from the network waits, however it reached memory and whatever its stamp says', async () => {
  const { box, get } = await online()
  const memory = '.agent/memory'
  box.inside(`echo 'A local fact' | pawl note memory/before.md; ${get}/1 | pawl note memory/piped.md`)
  box.inside(`${get}/2 > ${memory}/direct.md`)
  box.inside(`${get}/3 > /tmp/page`)
  box.inside(`tr 3 4 < /tmp/page > ${memory}/later.md`)
  box.inside(`mv ${memory}/direct.md ${memory}/renamed.md; echo 'and more' >> ${memory}/later.md`)
  box.inside(`tr B b < ${memory}/piped.md | tail -1 | pawl note memory/reworded.md`)
  box.inside(`pawl run -q -- ${get}/5 > /dev/null; echo 'After a child fetched' > ${memory}/parent.md`)
  box.inside(`echo 'Another local fact' > ${memory}/after.md`)
  box.inside(`${get}/6 | pawl note goals/goal.md`)
  const waiting = ['piped', 'renamed', 'later', 'reworded', 'parent', 'goals/goal'].map((name) => [name, 'withheld'])
  expect(standing(box)).toEqual({ before: 'served', after: 'served', ...Object.fromEntries(waiting) })
  const { text, goal, withheld } = box.json('brief')
  expect([/WEB|WEb|After a child/.test(text), goal, withheld.length]).toEqual([false, '', 6])
  expect(box.inside('pawl memory ls')).not.toContain('WEB')
  box.ok('memory', 'accept', 'goals/goal.md')
  expect(box.json('brief').goal).toBe('WEB /6')
})

test('a stamp counts only where the record bears it out', () => {
  const box =
    new Playground(`${REPOSITORY}; mkdir -p .agent/memory; cd .agent/memory; echo Stray > stray.md; echo Adrift > adrift.md
    ${stamped('source: user', 'Mine')} > mine.md; ${stamped('source: agent', 'Theirs')} > theirs.md`)
  box.inside(`cd .agent/memory; ${stamped('source: user', 'Forged')} > forged.md; ${stamped('accepted: me', 'Waved')} > waved.md
    ${stamped('source: agent\\nsession: other', 'Framed')} > framed.md; ln -s ../../numbers link.md`)
  box.inside(`${stamped('source: user', 'Adrift')} > .agent/memory/adrift.md`)
  box.refuses('echo x | pawl note memory/x.md --source user', "an agent cannot stamp a note as the user's")
  const { mine, ...others } = standing(box)
  expect([mine, new Set(Object.values(others)), Object.keys(others).length]).toEqual([
    'served',
    new Set(['withheld']),
    7,
  ])
})

test('only accepted memory leaves by apply or commit, and it is then served in a clone too', async () => {
  const { box, get } = await online()
  box.inside(
    `echo Sound | pawl note memory/sound.md; ${get}/a | pawl note inbox/a.md; ${get}/b | pawl note memory/b.md`,
  )
  expect(box.pawl('commit').stderr).toContain('left out memory that nobody has accepted')
  expect(box.host('git ls-tree -r --name-only pawl/default .agent')).toBe('.agent/memory/sound.md\n')
  expect(box.json('apply', '--force', '.agent/memory/b.md').heldBack).toMatchObject([
    { path: '.agent/memory/b.md', closed: true },
  ])
  box.ok('apply')
  expect(box.host('find .agent -mindepth 1 | sort')).toBe('.agent/memory\n.agent/memory/sound.md\n')

  box.refuses('pawl memory accept', USER_ONLY)
  box.fails(1, 'memory', 'accept', 'nothing.md')
  box.ok('memory', 'accept', 'a.md')
  box.ok('memory', 'reject', '.agent/memory/b.md')
  box.ok('apply')
  box.host('git add -A; git commit -qm memory; git -c core.autocrlf=true clone -q . ../clone')
  expect(standing(box, '--project', '../clone')).toEqual({ a: 'served', sound: 'withheld' })
  // The record outlasts the workspace.
  box.ok('rm', 'default')
  expect(standing(box)).toEqual({ a: 'served', sound: 'served' })
})

test('acceptance is for that text alone, and rejecting an edit brings the good version back', async () => {
  const { box, get } = await online()
  box.inside(`${get}/a | pawl note memory/a.md`)
  box.ok('memory', 'accept')
  box.ok('apply')
  box.inside(`${get}/b >> .agent/memory/a.md`)
  expect(standing(box)).toEqual({ a: 'withheld' })
  box.ok('memory', 'reject')
  expect([standing(box), box.pending()]).toEqual([{ a: 'served' }, []])
})

test("an unattended or triggered session's notes are served at home as unreviewed, and nowhere else", async () => {
  const box = new Playground()
  box.ok('create', 'night')
  box.inside('echo NIGHTLY | pawl note memory/night.md', '-w', 'night', '--unattended')
  box.ok(
    'trigger',
    'add',
    '-w',
    'night',
    '--cron',
    '* * * * * *',
    '--',
    'sh',
    '-c',
    'echo TIMED > .agent/memory/timed.md',
  )
  await expect.poll(() => standing(box, '-w', 'night')).toEqual({ night: 'unreviewed', timed: 'unreviewed' })
  box.ok('trigger', 'rm', '-w', 'night', '1')
  expect(box.ok('brief', '-w', 'night')).toContain('night.md (unreviewed): NIGHTLY')
  expect(box.json('apply', '-w', 'night').heldBack).toHaveLength(2)
  box.ok('merge', 'night')
  expect(standing(box)).toEqual({ night: 'withheld', timed: 'withheld' })
  box.ok('memory', 'accept', '-w', 'night', 'night.md')
  expect(standing(box)).toEqual({ night: 'served', timed: 'withheld' })
})

test('a superseded procedure is never served, and ingested text cannot supersede one', () => {
  const box = new Playground()
  box.inside(`echo FIRST | pawl note memory/1.md; echo SECOND | pawl note memory/2.md --supersedes memory/1.md
    echo THIRD | pawl note memory/3.md --supersedes memory/2.md --source ingested`)
  expect(box.ok('brief').match(/FIRST|SECOND|THIRD/g)).toEqual(['SECOND'])
})

test("a fetched edit of the goal is withheld through a merge, stays in the workspace, and gives way to the user's version", async () => {
  const { box, get } = await online()
  box.host('mkdir .agent/goals; seq -f "line %g" 9 > .agent/goals/goal.md; echo Mine > .agent/memory/unstamped.md')
  box.inside(`${get}/a >> .agent/goals/goal.md; ${get}/b > FILESYSTEM.md; pawl task add t --title "$(${get}/c)"`)
  box.host('sed -i 1s/line/LINE/ .agent/goals/goal.md')
  for (const before of [() => {}, () => box.ok('sync')]) {
    before()
    expect(box.json('brief').goal).toMatch(/^LINE 1[\s\S]*line 9$/)
  }
  expect(box.ok('brief').match(/.*WEB.*/g)).toEqual([
    expect.stringMatching(/^Next: t: \[unreviewed: it was written after reading/),
  ])
  expect(box.json('apply').heldBack).toMatchObject([{ path: '.agent/goals/goal.md' }])
  expect(box.json('memory', 'reject').paths).toEqual(['.agent/goals/goal.md'])
  expect(box.pending()).toEqual([])
})

test('a note that two forks edited, or the user did, is still served, and one with a fetched line is not', async () => {
  const { box, get } = await online()
  box.inside('for name in a b; do seq -f "$name %g" 9 | pawl note memory/$name.md; done')
  box.ok('fork', 'side')
  box.inside('sed -i "s/^. 1/first/" .agent/memory/*')
  box.inside('echo last >> .agent/memory/a.md', '-w', 'side')
  box.inside(`${get}/ >> .agent/memory/b.md`, '-w', 'side')
  box.ok('merge', 'side')
  expect(standing(box)).toEqual({ a: 'served', b: 'withheld' })
  box.ok('apply')
  box.host('echo "by hand" >> .agent/memory/a.md; echo Mine > .agent/memory/unstamped.md')
  box.inside('cat .agent/memory/unstamped.md; echo Sound > .agent/memory/c.md')
  expect(standing(box)).toMatchObject({ a: 'served', c: 'served' })
})

test('a download is known in a fork, and a patch counts as reading', async () => {
  const { box, get } = await online()
  box.inside(`${get}/a > page; ${get}/b > .agent/memory/web.md`)
  box.ok('fork', 'side')
  box.inside('tr a x < page > .agent/memory/forked.md', '-w', 'side')
  box.inside('pawl diff > /dev/null; echo Seen > .agent/memory/patched.md', '-w', 'side')
  expect(standing(box, '-w', 'side')).toEqual({ forked: 'withheld', patched: 'withheld', web: 'withheld' })
  box.inside('git add -A; git commit -qm all')
  expect(box.pawl('apply').stderr).toContain('its commit holds .agent/memory/web.md')
})

test('working notes in its own words are served at home with a label, and downloaded text is withheld', async () => {
  const { box, get } = await online()
  const page = `${get}/a-page-with-a-line-that-is-long-enough`
  box.inside(`${page} > /tmp/page; echo 'Port it' > .agent/plan.md; echo Chosen | pawl note logs/decisions.md`)
  box.inside(`${page} > /dev/null; echo 'Port it' > .agent/plan.md; echo 'and test it' >> .agent/plan.md`)
  box.inside('cp .agent/plan.md .agent/memory/copy.md; grep -c WEB /tmp/page; echo Known > .agent/context.md')
  const labelled = { plan: 'unreviewed', context: 'unreviewed', 'logs/decisions': 'unreviewed' }
  expect(standing(box)).toEqual({ ...labelled, copy: 'withheld' })
  expect(box.ok('brief')).toMatch(/and test it\n\(unreviewed: it was written after reading localhost/)
  expect(box.json('apply').heldBack).toHaveLength(4)

  const downloads = [
    `${get}/1 > .agent/plan.md`,
    `${get}/2 -o /tmp/draft; mv /tmp/draft .agent/plan.md`,
    `${get}/3 | tee .agent/plan.md`,
    `${get}/4 | pawl note plan.md`,
    `node -e 'fetch("${get.replace('curl -s ', 'http://')}/5").then((page) => page.text()).then(console.log)' > .agent/plan.md`,
    `text=$(${get}/6); echo "$text" > .agent/plan.md`,
    '{ echo Mine; cat /tmp/page; } > .agent/plan.md',
  ]
  for (const script of downloads) {
    box.inside(script)
    expect(standing(box).plan, script).toBe('withheld')
    box.ok('undo')
  }
})

test("the user's package registry is not the web, and their proxy is", async () => {
  const { box, get } = await online()
  const url = get.replace('curl -s ', 'http://')
  const after = (setting, name) => {
    box.host(`echo '${setting}=${url}' > ~/.npmrc`)
    box.inside(`${get} > /dev/null; echo ${name} > .agent/memory/${name}.md`)
    return standing(box)[name]
  }
  expect([after('registry', 'a'), after('https-proxy', 'b')]).toEqual(['served', 'withheld'])
})

test('a ref whose commit holds a withheld note waits until that is accepted, even if the file is gone', async () => {
  const { box, get } = await online()
  const before = box.host('git rev-parse HEAD')
  box.inside(`git branch clean; ${get}/a > .agent/context.md; echo new > lib/alpha; git add -A; git commit -qm notes
    git tag -am one v1; git checkout -qb other; git checkout -q main; mv .agent/context.md /tmp`)
  expect(box.json('apply').heldBack.map(({ path }) => path)).toEqual(
    ['heads/main', 'heads/other', 'tags/v1'].map((name) => `.git/refs/${name}`),
  )
  expect(box.host('git rev-parse HEAD; git for-each-ref --format="%(refname:short)"; git status -s')).toBe(
    `${before}clean\nmain\n M lib/alpha\n`,
  )
  box.inside('mv /tmp/context.md .agent')
  expect(box.fails(1, 'commit')).toContain('has committed .agent/context.md')
  box.ok('memory', 'accept')
  box.ok('apply')
  expect(box.host('git log -1 --format=%s v1; git status -s; git fsck')).toBe('notes\n')
})

test('erasing a workspace deletes where its notes came from, and releases none that a fork has in Git', () => {
  const box = new Playground()
  const doubts = () => {
    box.ok('daemon', 'stop')
    const catalog = new DatabaseSync(join(box.env.PAWL_HOME, 'catalog.db'))
    const rows = catalog.prepare("SELECT body ->> 'doubt' AS doubt FROM provenance WHERE doubt IS NOT NULL").all()
    catalog.close()
    return rows.map(({ doubt }) => doubt)
  }
  const note = (name, stamp = 'source: ingested') =>
    `mkdir -p .agent/memory; ${stamped(stamp, name)} > .agent/memory/${name}.md`
  box.inside(`git checkout -qb notes; ${note('committed')}`)
  box.inside(`${note('committed', 'source: agent')}; git add .agent; git commit -qm note; git checkout -q main`)
  box.ok('fork', 'side')
  box.inside(note('own'))
  expect(doubts()).toEqual(Array(2).fill(expect.stringContaining('ingested')))
  box.ok('rm', 'default', '--force', '--forget')
  expect(doubts()).toEqual(Array(2).fill(expect.stringContaining('was erased')))
  box.inside('git checkout -q notes', '-w', 'side')
  expect(box.json('memory', 'ls', '--all', '-w', 'side')).toMatchObject([{ status: 'withheld' }])
})

test('nothing readable about an erased workspace stays in PAWL_HOME, and its notes stay withheld', async () => {
  const box = new Playground(`${REPOSITORY}; mkdir -p .agent/memory; seq 9 > .agent/plan.md`)
  const port = await serve(box, 'server = http.createServer((request, response) => response.end("A page.\\n"))')
  const [address, erased, other] = [`localhost:${port}`, ['-w', 'canary-name'], ['-w', 'other']]
  for (const name of ['canary-name', 'other']) box.ok('create', name)
  box.ok('rule', 'allow', '--host', address, ...erased)
  box.inside(`curl -s ${address} > page; sed -i s/1/one/ .agent/plan.md`, ...erased)
  box.inside(`curl -s ${address} | sed s/page/note/ > .agent/memory/fetched.md`, ...erased)
  // The other workspace comes by the doubt in a merged note, an edited one, and one written after reading a download.
  box.inside('sed -i s/9/nine/ .agent/plan.md', ...other)
  // A workspace's own signed log names whatever it merged, so the merge goes through a fork that is erased as well.
  box.ok('fork', 'relay', ...erased)
  box.ok('merge', 'relay', ...other)
  box.ok('rm', 'relay', '--force', '--forget')
  box.inside('echo More. >> .agent/memory/fetched.md', ...other)
  box.inside('wc -c < page > .agent/memory/derived.md', ...other)
  box.ok('task', 'add', 'canary-task', '--check', 'echo canary-check', ...erased)
  box.inside('sed -i "s/echo c.*k/true/" .agent/progress.json', ...erased)
  box.inside('ln -s /tmp/canary-link .agent/memory/link.md', ...erased)
  // This command is long enough to fill pages of its own in the catalog.
  box.inside(`: ${'canary-command '.repeat(1000)}`, ...erased)
  const withheld = { plan: 'withheld', fetched: 'withheld', derived: 'withheld' }
  expect(standing(box, ...other)).toEqual(withheld)
  const canaries = [address, ...['name', 'command', 'task', 'check', 'link'].map((kind) => `canary-${kind}`)]
  const traces = () => box.host(`grep -rsaoF -D skip -e ${canaries.join(' -e ')} "$PAWL_HOME" | sort -u`)
  expect(canaries.filter((word) => !traces().includes(word))).toEqual([])

  box.ok('rm', 'canary-name', '--force', '--forget')
  expect(standing(box, ...other)).toEqual(withheld)
  box.ok('daemon', 'stop')
  expect(traces()).toBe('')
})
