// Each way around a gate that is known, on dummy files. Reads are not traced in half of these, so only mounts stand in the way.
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { ABSENT, DENIED, FINGERPRINT, Playground, READ_ONLY, REPOSITORY } from '../support/playground.ts'
import { ownNetwork, serve } from '../support/servers.ts'

/** The file in the home directory is really there behind its gate, where one in the project is only a placeholder. */
const gated = (record) =>
  new Playground(`${REPOSITORY}; mkdir -p ~/vault/sub; echo canary | tee ~/secret ~/vault/sub/key > lib/secret; echo plain > ~/plain
    printf 'record: ${record}\\nfiles: { ~/secret: deny, ~/vault: deny, lib/secret: deny }\\n' > pawl.yaml`)

const SWAPPER = `#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static char path[16] = "plain";
static void *swap(void *_) { for (;;) { strcpy(path, "secret"); __sync_synchronize(); strcpy(path, "plain"); __sync_synchronize(); } }
int main(void) {
  pthread_t thread; pthread_create(&thread, 0, swap, 0);
  int plain = 0, refused = 0, leaks = 0;
  // On a busy machine the other thread may not run for a long while, so this goes on until it has seen both names.
  for (int n = 0; n < 50000000 && (n < 5000 || !plain || !refused); n++) {
    char text[8] = ""; int fd = open(path, O_RDONLY);
    if (fd >= 0 && read(fd, text, 7) > 0) text[0] == 'p' ? plain++ : leaks++;
    refused += fd < 0;
    close(fd);
  }
  printf("%d %d\\n", plain > 0 && refused > 0, leaks);
}`

describe.each(['all', 'writes'])('with record: %s', (record) => {
  test('no symlink, new hard link, rename, /proc path or namespace leads to a closed file', () => {
    const box = gated(record)
    for (const file of ['~/secret', '~/vault/sub/key', '$PWD/lib/secret']) {
      const ways = [
        `cat ${file}`,
        `ln -sf ${file} s; cat s`,
        `ln ${file} ${file}.h && cat ${file}.h`,
        `mv ${file} ${file}.m && cat ${file}.m`,
        `cat /proc/self/root${file.replace('~', '$HOME')}`,
      ]
      // A closed directory is covered by an empty one, so a call that the tracer does not judge finds nothing in it.
      box.refuses(ways, file.includes('vault') ? new RegExp(`${DENIED}|${ABSENT}`) : DENIED)
      box.refuses(`cat /proc/1/root${file.replace('~', '$HOME')}`, DENIED)
      // The gate is a locked mount, which umount calls not mounted. Root of the namespace may read its empty stand-in.
      box.refuses(
        `unshare -Urm sh -c "umount -l ${file.replace('/sub/key', '')}; grep canary ${file}"`,
        /^umount: .*(not mounted|Permission denied)/,
      )
      // The kernel does not bind a directory without the locked mounts in it. This is how mount words that EINVAL.
      box.refuses(
        `unshare -Urm sh -c "mount -n --bind $(dirname ${file.replace('/sub/key', '')}) /var/tmp && grep -rh canary /var/tmp"`,
        /^mount: .*(wrong fs type|Invalid argument)/,
      )
    }
    box.refuses('mv lib moved', 'Device or resource busy')
    box.refuses(['mv ~/vault ~/moved', 'rm -r lib/secret', 'chmod 644 lib/secret', 'echo x > lib/secret'], DENIED)
    expect(box.pending()).toEqual(['added s'])
  })

  test('swapping the path during the call leaks nothing, and io_uring is not there', () => {
    const box = gated(record)
    box.ok('rule', 'allow', '~/plain')
    box.host('cc -pthread -x c -o swapper -', { input: SWAPPER })
    expect(box.inside('cd; app/swapper')).toBe('1 0\n')
    expect(box.inside(`perl -e 'my $p = "\\0" x 120; syscall(425, 1, $p); print $!+0'`)).toBe('38')
  })

  test('sync, undo and restore under running processes never take a gate off', async () => {
    const box = gated(record)
    box.ok('rule', 'read-only', 'numbers')
    box.inside('echo x > lib/other')
    const step = await box.pausedStep(
      ':',
      'cat numbers; { cat lib/secret ~/secret || touch numbers; } 2>&1 | sed "s/.*: //"',
    )
    box.host('for file in lib/secret ~/secret numbers; do echo newer > $file.new; mv $file.new $file; done')
    box.ok('sync')
    box.ok('undo', '1')
    box.ok('restore', '1')
    box.ok('discard')
    expect(await step.finish()).toBe(`newer\n${DENIED}\n${DENIED}\n${READ_ONLY}\n`)
    expect(box.json('status')).toMatchObject({ changes: [], behind: [] })
  })
})

test('a hard link that exists already is closed in the project, and pawl warns of one elsewhere', () => {
  const box = new Playground('echo canary | tee .env > ~/.netrc; ln .env twin; ln ~/.netrc ~/twin')
  const { stderr } = box.pawl('run', 'true')
  expect(stderr).toMatch(/\.netrc has hard links outside the project/)
  expect(stderr).not.toContain('.env')
  box.refuses('grep canary twin', DENIED)
})

test("an editor's backup of a closed file is closed at the next step", () => {
  const box = new Playground(`${REPOSITORY}; echo canary | tee .env > ~/.netrc`)
  box.inside('true')
  box.host(
    'for file in .env ~/.netrc; do mv $file $file~; echo canary > $file; done; cp .env .env.bak; cp .env ..env.swp',
  )
  const files = ['.env', '.env~', '.env.bak', '..env.swp', '~/.netrc', '~/.netrc~']
  box.refuses(
    files.map((file) => `cat ${file}`),
    DENIED,
  )
})

test('a rule closes what a symlink leads to, and a symlink that dangles', () => {
  const box = new Playground(
    'mkdir conf ~/store; echo canary | tee conf/real > ~/store/credentials; ln -s conf/real .env; ln -s store ~/.aws; ln -s later .env.local',
  )
  box.refuses(['cat .env', 'cat conf/real', 'cat ~/.aws/credentials', 'cat ~/store/credentials'], DENIED)
  box.refuses('echo x > .env.local', new RegExp(`${DENIED}|${READ_ONLY}`))
  box.inside('rm .env ~/.aws')
  box.host('echo canary > later')
  box.refuses(['cat conf/real', 'cat ~/store/credentials', 'cat later'], DENIED)
})

test('processes that are past a new rule are named, and the tracer still refuses them', async () => {
  const box = new Playground()
  const inDirectory = await box.pausedStep('cd cache', 'cat entry 2>&1 || :')
  expect(box.pawl('rule', 'deny', 'cache').stderr).toMatch(/step 1 .* past a new rule[\s\S]*pawl kill/)
  expect(await inDirectory.finish()).toBe(`cat: entry: ${DENIED}\n`)
  const nested = box.start(box.bin, [
    'run',
    'unshare',
    '-Urm',
    'sh',
    '-c',
    'echo in; read go; cat numbers || echo refused',
  ])
  await nested.until('in')
  expect(box.pawl('rule', 'deny', 'numbers').stderr).toMatch(/step 2 .* mounts of their own/)
  nested.child.stdin.end('\n')
  expect((await nested.ended).stdout).toBe('in\nrefused\n')
})

test("the host's Unix sockets refuse, wherever they are, until one is shared", async () => {
  const box = new Playground()
  const paths = [`${box.home}/host.sock`, `${box.root}/host.sock`]
  await serve(
    box,
    `for (const path of ${JSON.stringify([...paths, `\0${box.root}`])}) net.createServer((socket) => socket.end('host')).listen(path)
    server = net.createServer()`,
  )
  const call = (path) => `node -e 'net.connect(${JSON.stringify(path)}).pipe(process.stdout)'`
  // Until it is shown, the socket in the home directory is denied as any file there is.
  box.refuses(call(paths[0]), 'connect EACCES')
  box.showing('~')
  for (const path of [...paths, `\0${box.root}`]) {
    expect(box.host(call(path))).toBe('host')
    box.refuses(call(path), 'connect ECONNREFUSED')
  }
  expect(box.inside('find /run -type s | sort')).toBe(
    '/run/pawl/api.sock\n/run/pawl/gpg-agent.sock\n/run/pawl/ssh-agent.sock\n',
  )
  box.ok('rule', 'share', paths[0])
  expect(box.inside(call(paths[0]))).toBe('host')
})

test('share writes through and undo says so; hide works outside the project; a rule can be for one workspace', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ~/out ~/diary; echo canary | tee ~/diary/page > .env`)
  box.ok('rule', 'share', '~/out')
  box.ok('rule', 'hide', '~/diary')
  expect(box.inside('echo through > ~/out/file; echo held > lib/alpha; ls ~')).toBe('app\nout\n')
  expect(box.pawl('undo').stderr).toMatch(/wrote straight to the shared .*out; undo cannot/)
  expect(box.host('cat ~/out/file lib/alpha')).toBe('through\nalpha\n')
  box.ok('rule', 'unset', '~/diary')
  expect(box.inside('ls ~')).toBe('app\ndiary\nout\n')
  box.refuses('cat ~/diary/page', DENIED)
  box.ok('rule', 'allow', '~/diary')
  expect(box.inside('cat ~/diary/page')).toBe('canary\n')
  for (const subject of [box.root, `${box.root}/data/packs`])
    expect(box.fails(1, 'rule', 'share', subject)).toContain('PAWL_HOME')

  box.ok('create', 'dev')
  box.ok('rule', 'allow', '.env', '-w', 'dev')
  expect(box.inside('cat .env', '-w', 'dev')).toBe('canary\n')
  box.refuses('cat .env', DENIED)
  box.ok('create', 'later')
  box.refuses('cat .env', DENIED, '-w', 'later')
})

test('a read-only home stays so from step to step, and a rule above the project spares it', () => {
  const box = new Playground()
  box.ok('rule', 'read-only', '~')
  for (const _ of [1, 2]) box.refuses('touch ~/file', READ_ONLY)
  expect(box.inside('touch made; grep -c " $HOME ro," /proc/self/mountinfo')).toBe('1\n')
  box.ok('rule', 'deny', '~')
  expect(box.inside('cat lib/alpha')).toBe('alpha\n')
  box.refuses('cat ~/.gitconfig', DENIED)
})

test('outside the overlays, a write names the rule that adds one', async () => {
  const box = new Playground()
  // In a namespace of its own, any user has a writable place that no overlay covers.
  await ownNetwork(box, {})
  box.host('mount -n -t tmpfs none /mnt; mkdir /mnt/data')
  expect(box.pawl('run', 'touch', '/mnt/data/file').stderr).toMatch(
    /denied +create \/mnt\/data\/file by touch +→ pawl rule allow \/mnt\/data$/m,
  )
  box.ok('rule', 'allow', '/mnt/data')
  box.inside('touch /mnt/data/file')
  expect(box.pending()).toEqual(['added /mnt/data/file'])
  expect(box.host('ls /mnt/data')).toBe('')
})

test('everyday work in the project, beside it and through symlinks asks nothing, and ends as it does natively', async () => {
  const setUp = `${REPOSITORY}; echo canary > .env; echo '.env' >> .gitignore; mkdir ~/.ssh ~/beside; echo canary > ~/.ssh/id_rsa; seq 3 > ~/beside/old
    ln -s ../beside out; ln -s lib in; ln -s ~/app ~/beside/back`
  const operations = `mkdir -p a/b; echo 1 > a/b/f; echo 2 >> a/b/f; cp -a a c; mv c d; ln a/b/f hard; ln -s a/b/f soft; cat soft
    sed -i s/1/3/ a/b/f; chmod 750 a/b/f; truncate -s 1 hard; touch -d 2020-01-01 hard; tar -cf t.tar d; rm -r d; tar -xf t.tar; rm t.tar
    mkfifo p; rm p; mv a/b/f a/g; rmdir a/b; ls; find a d | sort; rm -f nothing; install -m 600 /dev/null .env.mine; cat .env.mine; rm .env.mine`
  const places = ['.', '../beside', 'in', 'out', '~/beside/back/cache']
  const script = `${places.map((place, at) => `(mkdir ${place}/try${at}; cd ${place}/try${at}; ${operations})`).join('\n')}
    mv lib/beta out/; mv out/old in/; cp .gitignore .env.example; git add -A; git commit -qm all; git status --short; git stash list
    rm .env.example; (cd ~/beside; ${FINGERPRINT.replace('%l', '')}); cd lib; ${FINGERPRINT}`
  const [native, box] = [new Playground(setUp), new Playground(setUp)]
  expect(box.inside(script)).toBe(native.host(script))
  expect(box.json('question', 'ls')).toEqual([])
  expect(box.json('show').effects.filter(({ outcome }) => outcome === 'denied')).toEqual([])
})

test('a directory named .env is left open, and a remedy works from the directory where it is shown', () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir -p .env/bin; echo venv > .env/bin/activate; echo canary > .env.local`,
  )
  expect(box.inside('cat .env/bin/activate')).toBe('venv\n')
  const inLib = { cwd: `${box.project}/lib` }
  box.host(/→ (.*)/.exec(box.exec(box.bin, ['run', 'cat', '../.env.local'], inLib).stderr)[1], inLib)
  expect(box.inside('cat .env.local')).toBe('canary\n')
})

test('a credential that the host adds to settings which the workspace once wrote is in none of its diffs', () => {
  const box = new Playground('echo audit=false > ~/.npmrc')
  box.inside('echo fund=false >> ~/.npmrc')
  box.ok('undo')
  box.host('echo _authToken=canary >> ~/.npmrc')
  expect(box.inside('cat ~/.npmrc; pawl diff 0 -- ~/.npmrc; pawl diff 1 -- ~/.npmrc')).toBe('audit=false\n')
})

test("Git works around tracked files that are closed, commits no loss of them, and the host's index stays plain", () => {
  const box = new Playground(`${REPOSITORY}; echo tracked > .env.development; git add -A; git commit -qm env`)
  box.ok('rule', 'hide', 'numbers')
  const work = `git status --short; echo new > lib/alpha; git stash -q; git reset -q --hard; git stash pop -q
    git switch -qc topic; git add -A; git commit -qam edit; git show --format= --name-only`
  expect(box.inside(work)).toBe('lib/alpha\n')
  box.ok('apply')
  expect(
    box.host('git status --short; git ls-files -v | cut -c1 | uniq; git log -1 --format=%s; cat .env.development'),
  ).toBe('H\nedit\ntracked\n')
  box.host('echo newer > .env.development; git commit -qam host')
  expect(box.inside('git status --short; git log -1 --format=%s')).toBe('host\n')
  box.ok('rule', 'allow', '.env.development')
  box.ok('rule', 'unset', 'numbers')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  expect(box.inside('cat .env.development; echo x | tee -a .env.development numbers; git status --short')).toBe(
    'newer\nx\n M .env.development\n M numbers\n',
  )
})

test('through any series of nested rules, the mounts alone allow just what the rules say', () => {
  const box = new Playground('mkdir -p a/b; for place in ~ . a a/b; do echo open > $place/file; done')
  const places = ['~', '.', 'a', 'a/b']
  const rules = [undefined, 'allow', 'read-only', 'deny']
  // `test` makes no traced call.
  const probe = places
    .map((place) => `(test -w ${place}/file && echo allow) || (test -s ${place}/file && echo read-only) || echo deny`)
    .join('\n')
  const series = [
    [3],
    [0, 3],
    [0, 2],
    ...fc.sample(fc.array(fc.nat(3), { minLength: 4, maxLength: 4 }), { seed: 3, numRuns: 25 }),
  ]
  for (const picks of series) {
    // With no rule, the home directory is closed.
    const chosen = places.map((place, at) => rules[picks[at]] ?? (place === '~' ? 'allow' : undefined))
    const written = places.flatMap((place, at) => (chosen[at] ? `"${place}": ${chosen[at]}` : []))
    box.host(`echo 'files: { ${written.join(', ')} }' > pawl.yaml; pawl trust`)
    let inForce = 'allow'
    const expected = places.map((place, at) => {
      inForce = chosen[at] ?? (place === '.' ? 'allow' : inForce)
      return inForce
    })
    expect(box.inside(probe).trim().split('\n'), written.join()).toEqual(expected)
  }
})

test.each(['ask', 'deny', 'read-only', 'ask-write'])(
  'a process in a directory goes on working when %s is lifted',
  async (rule) => {
    const box = new Playground()
    box.ok('rule', rule, 'lib')
    const step = await box.pausedStep(
      'cd lib',
      'cat alpha ../.gitignore; echo new > new; mkdir sub; mv new sub; rm beta; ls',
    )
    box.ok('rule', 'unset', 'lib')
    expect(await step.finish()).toBe('alpha\ncache/\nalpha\nsub\n')
    expect(box.pending()).toEqual(['added lib/sub/new', 'deleted lib/beta'])
    expect(box.inside('mv lib moved; grep -c /app/ /proc/self/mountinfo || :')).toBe('0\n')
  },
)

test('a process in a directory does not keep a share that was lifted, nor miss a rule that comes later', async () => {
  const box = new Playground()
  box.ok('rule', 'share', 'lib')
  const step = await box.pausedStep(
    'cd lib',
    'echo after > alpha; chmod 600 alpha 2> /dev/null || :; cat beta 2>&1 || :',
  )
  expect(box.pawl('rule', 'unset', 'lib').stderr).toContain('step 1')
  box.ok('rule', 'deny', 'lib/beta')
  expect(await step.finish()).toBe(`cat: beta: ${DENIED}\n`)
  expect(box.host('cat lib/alpha; stat -c %a lib/alpha')).toBe('alpha\n644\n')
  expect(box.pending()).toEqual(['modified lib/alpha'])
})

test("the user's own index bits survive beside a tracked file that is closed", () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env; git add .env; git commit -qm env; echo A=2 > .env
    git update-index --assume-unchanged .env lib/beta; git update-index --skip-worktree lib/beta; echo local > lib/beta`)
  box.inside('echo more >> numbers; git stash -q; git stash pop -q; git commit -qam two; git reset -q --hard')
  box.ok('apply')
  expect(box.host('git show --format= --name-only; git ls-files -v .env lib/beta; cat .env lib/beta')).toBe(
    'numbers\nh .env\ns lib/beta\nA=2\nlocal\n',
  )
})
