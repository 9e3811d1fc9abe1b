// Damage to the catalog, the packs and the snapshot, and the way forward from each.
import { describe, expect, test } from 'vitest'
import { ageSnapshots, editCatalog } from '../support/catalog.ts'
import { FINGERPRINT, isAlive, Playground, REPOSITORY } from '../support/playground.ts'
import { connected, served } from '../support/sdk.ts'

/** Without the wait the file would be read again at the next look, which heals a damaged pack by itself. */
const BIG = 'head -c 900000 /dev/urandom > big; sleep 0.1; cksum big'
const STORED = 'cd "$PAWL_HOME"; find packs layers workspaces/*/files/upper-* -type f -exec cksum {} + | sort'
const inHome = (box, script) => box.host(`cd "$PAWL_HOME"; ${script}`)
const flipPack = (box) => inHome(box, 'printf damage | dd of=packs/1.pack bs=1 seek=5000 conv=notrunc')

/** Changes the first byte of a file of the snapshot, and keeps its size and modification time. */
const spoil = (box, path, directory = 'layers/1/project') =>
  inHome(
    box,
    `f=$(echo ${directory}/${path}); touch -r $f time; chmod u+w $f; printf X | dd of=$f conv=notrunc; touch -r time $f`,
  )

/** Runs the first command in `text` that begins with `verb`, as a user who copies it would. */
const follow = (box, text, verb) => box.ok(...new RegExp(`\`pawl (${verb} .*?)\``).exec(text)[1].split(' '))

describe('the catalog', () => {
  test.for(['rm catalog.db*', ': > catalog.db'])('after `%s` nothing is deleted, and both hints work', (loss) => {
    const box = new Playground()
    const sum = box.inside(BIG)
    box.ok('daemon', 'stop')
    const before = box.host(STORED)
    inHome(box, `cp catalog.db ../backup; ${loss}`)
    for (const verb of [['gc'], ['fsck'], ['fsck', '--repair']])
      expect(box.fails(1, ...verb)).toContain('missing or empty')
    expect(box.host(STORED)).toBe(before)
    box.host(/`(mv .*?)`/.exec(box.fails(125, 'run', 'true'))[1])
    expect(box.pending()).toEqual([])
    box.ok('daemon', 'stop')
    box.host('rm -r "$PAWL_HOME"; mv "$PAWL_HOME.old" "$PAWL_HOME"')
    inHome(box, 'rm -f catalog.db*; cp ../backup catalog.db')
    expect(box.inside('cksum big')).toBe(sum)
    box.ok('fsck')
  })

  test('an older one is refused, and a repair goes on from it with the work that the working files have', () => {
    const box = new Playground()
    box.inside('echo early > early')
    box.ok('daemon', 'stop')
    inHome(box, 'cp catalog.db ../backup')
    const sum = box.inside(BIG)
    box.inside('echo unknown > later', '--new', 'later')
    box.ok('daemon', 'stop')
    inHome(box, 'cp ../backup catalog.db')
    const before = box.host(STORED)
    expect(box.fails(1, 'gc')).toMatch(/is older than[\s\S]*pawl fsck --repair/)
    expect(box.host(STORED)).toBe(before)

    expect(box.json('fsck', '--repair').notices).toMatchObject([{ message: expect.stringContaining('lost+found') }])
    box.ok('gc')
    expect(box.inside('cksum big; cat early')).toBe(`${sum}early\n`)
    expect(inHome(box, 'cat lost+found/*/workspaces/2/files/upper-*/later')).toBe('unknown\n')
    box.ok('create', 'another')
    box.ok('daemon', 'stop')
    box.ok('fsck')
  })

  test('one that lost its -wal file in a crash is refused, and SIGTERM leaves it whole', async () => {
    const box = new Playground()
    box.inside('echo early > early')
    const { pid } = box.json('daemon', 'status')
    process.kill(pid, 'SIGTERM')
    await expect.poll(() => isAlive(pid)).toBe(false)
    inHome(box, 'rm -f catalog.db-*')
    expect(box.pending()).toEqual(['added early'])
    box.inside('echo late > late')
    await box.crash(box.json('daemon', 'status').pid)
    inHome(box, 'rm catalog.db-*')
    expect(box.fails(1, 'gc')).toContain('is older than')
    box.ok('fsck', '--repair')
    expect(box.pending()).toEqual(['added early', 'added late'])
  })

  test.for([
    ["'#' || substr(settings, 2)", 'not JSON'],
    ["json_set(settings, '$.open', 1)", 'the field open'],
  ])('illegible settings are named, and a repair keeps the work of their workspace: %#', ([value, damage]) => {
    const box = new Playground()
    box.inside('echo work > work', '--new', 'w')
    editCatalog(box, `UPDATE workspaces SET settings = ${value}`)
    expect(box.fails(1, 'ls')).toContain(damage)
    for (const verb of ['fsck', 'status', 'gc'])
      expect(box.fails(1, verb)).toMatch(/settings of the workspace w of [\s\S]*pawl fsck --repair/)
    expect(box.pawl('fsck', '--repair')).toMatchObject({ status: 0, stderr: expect.stringContaining('lost+found') })
    expect(box.inside('cat work lib/alpha', '-w', 'w')).toBe('work\nalpha\n')
    box.ok('apply', '-w', 'w')
    expect(box.host('cat work')).toBe('work\n')
  })

  test("gc goes on around a tenant's damaged row, and deletes nothing that the repair needs", async () => {
    const box = new Playground()
    box.ok('tenant', 'create', 'acme')
    const acme = await (await served(box)).as('--tenant', 'acme')
    await (await acme.workspaces.create({ name: 'job' })).exec('echo kept > note')
    box.inside(BIG)
    editCatalog(box, "UPDATE workspaces SET settings = 'no JSON' WHERE name = 'job'")
    const { freed, notices } = box.json('gc')
    expect(freed).toBeGreaterThan(800_000)
    expect(notices).toMatchObject([
      { code: 'damaged', message: expect.stringContaining('the workspace job') },
      { code: 'damaged', message: expect.stringContaining('deleted no stored data') },
    ])
    box.ok('daemon', 'stop')
    box.ok('fsck', '--repair')
    expect(box.json('gc').notices).toEqual([])
    const job = await (await (await served(box)).as('--tenant', 'acme')).workspaces.get('job')
    expect((await job.exec('cat note')).stdout).toBe('kept\n')
  })

  test('one that is deleted under the daemon stops gc, and comes back when the daemon stops', () => {
    const box = new Playground()
    const sum = box.inside(BIG)
    inHome(box, 'rm catalog.db*')
    for (const verb of ['gc', 'fsck']) expect(box.fails(1, verb)).toContain('pawl daemon stop')
    box.ok('daemon', 'stop')
    box.ok('gc')
    expect(box.inside('cksum big')).toBe(sum)
  })
})

describe('a pack', () => {
  test('is healed when a command writes the same content again', () => {
    const box = new Playground()
    box.inside(BIG)
    flipPack(box)
    box.inside('cp big copy; mv copy big')
    box.ok('fsck')
  })

  test('is healed from the working files before a sync of a stopped workspace drops them', () => {
    const box = new Playground()
    const sum = box.inside(BIG)
    box.ok('stop')
    flipPack(box)
    box.host('echo edited > lib/beta')
    expect(box.inside('cksum big')).toBe(sum)
    box.ok('fsck')
  })

  test('is mended from a file on the host that has another name now, through the SDK', async () => {
    const box = new Playground()
    box.inside(BIG)
    box.ok('apply')
    box.ok('gc')
    box.host('mv big lib/moved')
    flipPack(box)
    const pawl = await connected(box)
    expect((await pawl.fsck()).problems).toHaveLength(1)
    expect(await pawl.fsck({ repair: true })).toMatchObject({
      problems: [],
      repaired: [expect.stringContaining('lib/moved')],
    })
  })

  test('gets an earlier version of a file back from the version that was appended to', () => {
    const box = new Playground()
    box.inside(BIG)
    box.inside('echo more >> big')
    inHome(box, 'printf damage | dd of=packs/1.pack bs=1 seek=850000 conv=notrunc')
    box.fails(1, 'fsck')
    box.ok('fsck', '--repair')
  })

  test('that is gone with its directories leaves the present state, which a repair reads from the working files', async () => {
    const box = new Playground()
    const sum = box.inside(`mkdir new; echo small > new/small; echo rc > ~/.rc; rm lib/beta; ${BIG}`)
    const pending = box.pending()
    await box.crash(box.json('daemon', 'status').pid)
    inHome(box, 'rm packs/1.pack')
    expect(box.json('gc').notices).toHaveLength(2)
    expect(box.pawl('fsck', '--repair').stdout).toContain('repaired the present state of default')
    expect(box.pending()).toEqual(pending)
    box.ok('gc')
    box.ok('apply')
    expect(box.host('cksum big; cat new/small; ls lib')).toBe(`${sum}small\nalpha\n`)
    box.ok('rm', 'default', '--force', '--forget')
    expect(box.json('gc').notices).toEqual([])
    box.ok('fsck')
  })

  test('with no good copy is listed by a repair, blocks no collection, and its file can be discarded', () => {
    const box = new Playground()
    box.inside(`echo fine > small; ${BIG}`)
    box.inside('head -c 3000000 /dev/urandom > garbage', '--rm')
    box.ok('stop')
    inHome(box, 'chmod -R u+rwX workspaces; rm -r workspaces/1/files')
    flipPack(box)
    expect(box.json('gc').freed).toBeGreaterThan(2_900_000)
    expect(box.pawl('fsck', '--repair')).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('big: object'),
      stderr: expect.stringContaining('pawl discard'),
    })
    box.ok('discard', 'big')
    expect(box.inside('cat small')).toBe('fine\n')
  })

  test('is healed from the working files before a removal deletes them', () => {
    const box = new Playground()
    const sum = box.inside(BIG, '--new', 'w')
    box.ok('daemon', 'stop')
    flipPack(box)
    box.ok('fork', 'f', '-w', 'w')
    box.ok('rm', 'w', '--forget')
    box.ok('fsck')
    expect(box.inside('cksum big', '-w', 'f')).toBe(sum)
  })

  test('that is gone with its directories does not cost a removed workspace its present state', () => {
    const box = new Playground()
    const sum = box.inside(BIG, '--new', 'w')
    box.ok('daemon', 'stop')
    inHome(box, 'rm packs/1.pack')
    box.ok('rm', 'w', '--force')
    box.ok('undo', '-w', 'w')
    expect(box.inside('cksum big', '-w', 'w')).toBe(sum)
  })

  test.for([
    ['stopped', 'undo'],
    ['running', 'discard big'],
  ])('is healed from the working file of a %s workspace before %s takes that away', ([state, verb]) => {
    const box = new Playground()
    const sum = box.inside(BIG)
    if (state === 'stopped') box.ok('daemon', 'stop')
    flipPack(box)
    box.ok(...verb.split(' '))
    box.ok('undo', '2')
    expect(box.inside('cksum big')).toBe(sum)
  })

  test('is checked and mended for a removed workspace that can be brought back, as its snapshot is', () => {
    const box = new Playground()
    const sum = box.inside(BIG, '--new', 'w')
    box.ok('apply', '-w', 'w')
    box.ok('rm', 'w')
    flipPack(box)
    spoil(box, 'lib/alpha')
    expect(box.pawl('fsck').stdout).toMatch(/lib\/alpha[\s\S]*w@1 \(removed\).*big/)
    box.ok('fsck', '--repair')
    box.ok('undo', '-w', 'w')
    expect(box.inside('cksum big; cat lib/alpha', '-w', 'w')).toBe(`${sum}alpha\n`)
  })

  test('with no good copy is named by a run, with a discard that works', () => {
    const box = new Playground()
    box.inside(`echo fine > small; ${BIG}`, '--new', 'w')
    box.ok('gc')
    flipPack(box)
    const error = box.fails(125, 'run', '-w', 'w', 'ls')
    expect(error).toContain('the stored copy of big is damaged')
    follow(box, error, 'discard')
    expect(box.inside('cat small', '-w', 'w')).toBe('fine\n')
  })

  test('with no good copy gets hints that mean the damaged workspace, and not its namesake', () => {
    const box = new Playground()
    box.ok('create', '--no-project', 'w')
    box.inside(BIG, '--no-project', '-w', 'w')
    box.inside('echo mine > big', '--new', 'w')
    box.ok('gc')
    flipPack(box)
    const advice = box.fails(1, 'fsck', '--repair')
    follow(box, advice, 'discard')
    follow(box, advice, 'rm')
    box.ok('fsck')
    expect(box.inside('cat big', '-w', 'w')).toBe('mine\n')
  })

  test('an illegible event blocks no collection, and makes it sweep nothing', () => {
    const box = new Playground()
    const sum = box.inside(BIG)
    box.inside('rm big')
    editCatalog(box, "UPDATE events SET body = '#' || body WHERE step = 1")
    expect(box.json('gc').notices).toMatchObject([{ message: expect.stringContaining('deleted no stored data') }])
    editCatalog(box, 'UPDATE events SET body = substr(body, 2) WHERE step = 1')
    box.ok('undo')
    expect(box.inside('cksum big')).toBe(sum)
  })
})

test('without the signing key, a repair says to put it back and not to delete anything', () => {
  const box = new Playground()
  box.inside('echo work > work')
  box.ok('daemon', 'stop')
  inHome(box, 'mv signing.key ../key')
  const advice = box.fails(1, 'fsck', '--repair')
  expect(advice).toContain('put the original signing.key back')
  expect(advice).not.toContain('pawl rm')
  box.ok('daemon', 'stop')
  inHome(box, 'mv ../key signing.key')
  box.ok('fsck')
})

describe('the working files of a stopped workspace', () => {
  const WORK = 'echo precious > two; mkdir new; echo x > new/x; rm lib/beta; echo rc > ~/.rc'
  const SEEN = 'cat two new/x ~/.rc; ls lib'
  const DAMAGE =
    'cd workspaces/1/files; printf X | dd of=$(echo upper-*/two) conv=notrunc; rm -r upper-*/new upper-*/lib/beta; : > $(find upper-* -name .rc)'

  test('are checked against the head, and made again by a repair', () => {
    const box = new Playground()
    const seen = box.inside(`${WORK}; ${SEEN}`)
    box.ok('stop')
    box.ok('fsck')
    inHome(box, DAMAGE)
    const { status, stdout } = box.pawl('fsck')
    expect(status).toBe(1)
    for (const path of ['two', 'new', 'lib/beta', '.rc']) expect(stdout).toContain(`${path} changed`)
    box.ok('fsck', '--repair')
    expect(box.inside(SEEN)).toBe(seen)
  })

  test.for([
    ['', ''],
    [', and a file that could not be stored stays', 'truncate -s 2T vast'],
  ])('are not taken for work when they have changed%s', ([, unstored]) => {
    const box = new Playground()
    const seen = box.inside(`${WORK}; ${SEEN}; ${unstored}`)
    box.ok('daemon', 'stop')
    inHome(box, DAMAGE)
    expect(box.pawl('run', 'sh', '-c', SEEN)).toMatchObject({
      stdout: seen,
      stderr: expect.stringContaining('changed while it was stopped'),
    })
    expect(box.ok('log')).not.toContain('background')
    if (unstored) box.inside('test -f vast')
  })

  test('are whole after every kind of verb has rewritten them', () => {
    const box = new Playground()
    box.inside(`${WORK}; rm -r lib; mkdir lib; ln -s two link; mkfifo pipe; git add two; git commit -qm two; git gc -q`)
    box.inside('mkdir -p ~/deep/er /tmp/pawl-damage-test; chmod 600 two; mv new old; echo more >> ~/.rc')
    box.ok('undo')
    box.ok('apply')
    box.host('echo host > three; git add three; git commit -qm three; git gc -q')
    box.ok('sync')
    box.ok('discard', `${box.env.HOME}/.rc`)
    box.ok('fork', 'side')
    box.inside('echo side > ~/side', '-w', 'side')
    box.ok('merge', 'side')
    box.ok('daemon', 'stop')
    box.ok('fsck')
  })
})

describe('the history graph', () => {
  test.for([
    'DELETE FROM nodes WHERE id = (SELECT max(id) FROM nodes)',
    'DELETE FROM nodes WHERE host',
    "UPDATE nodes SET parents = '#' WHERE id = (SELECT min(id) FROM nodes WHERE NOT host)",
    'DELETE FROM positions',
  ])('is checked and mended after `%s`', (sql) => {
    const box = new Playground()
    box.inside('echo one > one; rm lib/beta', '--new', 'w')
    box.ok('fork', '-w', 'w', 'f')
    box.host('echo host > lib/alpha')
    box.ok('sync', '-w', 'f')
    box.inside('echo three > three', '-w', 'f')
    box.inside('echo two > two', '-w', 'w')
    editCatalog(box, sql)
    expect(box.pawl('fsck')).toMatchObject({ status: 1, stdout: expect.stringContaining('has no place') })
    box.ok('fsck', '--repair')
    box.ok('gc')
    box.ok('restore', '-w', 'w', '1')
    box.ok('undo', '-w', 'w')
    box.ok('merge', '-w', 'w', 'f')
    box.ok('apply', '-w', 'w')
    expect(box.host('cat one two three lib/*')).toBe('one\ntwo\nthree\nhost\n')
    box.ok('fsck')
  })
})

describe('a damaged file of the snapshot', () => {
  const ROUTES = {
    'a change of mode': 'chmod +x lib/alpha',
    'a copy': 'cp lib/alpha copy',
    'a move': 'mv lib/alpha moved',
    'a move of its directory': 'mv lib moved',
    'a file that is built from it': 'cat lib/beta lib/alpha > built',
    'a commit': 'git rm -q --cached lib/alpha; git add lib/alpha; git commit -qm again',
  }

  test.for(Object.entries(ROUTES))('does not reach the host through %s', ([, script]) => {
    const box = new Playground()
    box.inside('true')
    spoil(box, 'lib/alpha')
    const before = box.host(`${FINGERPRINT}; git rev-parse HEAD`)
    box.inside(script)
    expect(box.fails(1, 'apply')).toContain("the snapshot's copy of lib/alpha")
    expect(box.host(`${FINGERPRINT}; git rev-parse HEAD`)).toBe(before)
  })

  test('is reported by the step that used it, once, with an undo of that very step', () => {
    const box = new Playground()
    box.inside('true', '--new', 'w')
    spoil(box, 'lib/alpha')
    const { stderr } = box.pawl('run', '-w', 'w', 'cp', 'lib/alpha', 'copy')
    expect(stderr).toContain("the snapshot's copy of lib/alpha is damaged")
    expect(box.pawl('run', '-w', 'w', 'touch', 'good').stderr).not.toContain('damaged')
    follow(box, stderr, 'undo')
    expect(box.json('status', '-w', 'w').changes).toMatchObject([{ path: 'good' }])
  })

  test('does not reach it through later steps, a merge, a sync, a commit or an export, and other work does', () => {
    const box = new Playground()
    box.ok('create', 'main')
    box.ok('fork', '-w', 'main', 'side')
    spoil(box, 'numbers')
    expect(box.pawl('run', '-w', 'side', 'sh', '-c', 'echo side >> numbers')).toMatchObject({
      status: 0,
      stderr: expect.stringContaining("the snapshot's copy of numbers is damaged"),
    })
    box.ok('fsck', '--repair')
    box.ok('daemon', 'stop')
    box.inside('sort numbers > sorted', '-w', 'side')
    box.inside('sed -i s/^10$/main/ numbers; echo sound > other', '-w', 'main')
    box.ok('merge', '-w', 'main', 'side')
    box.host('sed -i s/^20$/host/ numbers')
    box.ok('sync', '-w', 'main')
    box.ok('gc')
    for (const verb of [['apply'], ['commit', '-m', 'work'], ['export', '../work.pawl']])
      expect(box.fails(1, verb[0], '-w', 'main', ...verb.slice(1))).toMatch(/cannot \w+ numbers, sorted/)
    box.ok('apply', '-w', 'main', 'other')
    expect(box.host('cat other; head -1 numbers')).toBe('sound\n1\n')
    box.ok('apply', '-w', 'main', '--force')
  })

  test('does not reach it through the undo of an apply, and is mended from Git', () => {
    const box = new Playground()
    box.inside('rm lib/alpha')
    ageSnapshots(box)
    box.ok('apply')
    spoil(box, 'lib/alpha')
    expect(box.fails(1, 'undo')).toContain('pawl fsck --repair')
    expect(box.host('ls lib')).toBe('beta\n')
    expect(box.json('fsck', '--repair').repaired[0]).toContain('the Git object')
    box.ok('undo')
    expect(box.host('cat lib/alpha')).toBe('alpha\n')
  })

  test('is mended whether it was changed, deleted or pointed elsewhere, also in what a fork adds to the snapshot', () => {
    const box = new Playground(`${REPOSITORY}; ln -s numbers link`)
    box.inside('echo added > added')
    box.ok('fork', 'side')
    const files = box.inside(FINGERPRINT, '-w', 'side')
    spoil(box, 'lib/alpha')
    spoil(box, 'added', 'workspaces/2/files/delta-*')
    inHome(box, 'cd layers/1/project; rm -r cache; ln -sf elsewhere link')
    expect(JSON.parse(box.pawl('fsck', '--json').stdout).problems.join('\n')).toMatch(/lib\/alpha/)
    box.ok('fsck', '--repair')
    expect(box.inside(FINGERPRINT, '-w', 'side')).toBe(files)
  })

  test('with no good copy is left out of new workspaces, and a sync takes the version of the host', () => {
    const box = new Playground()
    box.ok('create', 'main')
    spoil(box, 'cache/entry')
    box.host('echo newer > cache/entry')
    expect(box.pawl('fsck', '--repair')).toMatchObject({ status: 1, stdout: expect.stringContaining('cache/entry') })
    box.ok('sync', '-w', 'main')
    expect(box.inside('cat cache/entry', '-w', 'main')).toBe('newer\n')
    box.ok('create', 'fresh')
    box.ok('rm', 'main', '--forget')
    box.ok('gc')
    box.ok('fsck')
  })

  test("that is a large Git pack is found by the pack's own checksum", () => {
    const box = new Playground(
      `${REPOSITORY}; head -c 3000000 /dev/urandom > big; git add big; git commit -qm big; git gc -q`,
    )
    box.inside('true')
    box.host('cd .git/objects/pack; for f in *.pack; do cp -p $f copy; mv -f copy $f; done')
    box.ok('fsck')
    spoil(box, '.git/objects/pack/*.pack')
    box.fails(1, 'fsck')
    box.ok('fsck', '--repair')
    box.inside('git fsck')
  })
})
