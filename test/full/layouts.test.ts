// The mounts and owners that other machines have, each rebuilt in a mount namespace of the test's own.
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { SYSCALL } from '../../src/linux/syscalls.ts'
import { BIN, DENIED, isRoot, Playground, READ_ONLY, REPOSITORY } from '../support/playground.ts'

/** The user that root drops to, and another group that it belongs to. */
const [USER, SHARED] = [4242, 4343]
const AS_USER = `setpriv --reuid ${USER} --regid ${USER} --groups ${USER},${SHARED}`.split(' ')

/** `setup` runs before the files become the user's, and `mounts` afterwards, with the right to mount. */
async function machine(user, { setup = ':', mounts = ':', env = (_root) => ({}) }) {
  const box = new Playground(`${REPOSITORY}; ${setup}`, (root) => ({ ROOT: root, ...env(root) }))
  const drops = isRoot && user !== 'root'
  const account = `cp /etc/passwd "$ROOT"; echo "someone:x:${USER}:${USER}::$HOME:/bin/sh" >> "$ROOT/passwd"
    mount -n --bind "$ROOT/passwd" /etc/passwd; chown -hR ${USER}:${USER} "$ROOT"`
  const script = `${drops ? account : ':'}; ${mounts}; echo up; exec cat`
  const holder = box.start('unshare', [...(isRoot ? ['-m'] : ['-cm', '--keep-caps']), 'sh', '-ec', script])
  await Promise.race([holder.until('up'), holder.ended.then(({ stderr }) => expect.fail(stderr))])
  const enter = ['nsenter', '-t', String(holder.child.pid), '-m', ...(isRoot ? [] : ['-U', '--preserve-credentials'])]
  box.prefix = [...enter, ...(drops ? AS_USER : []), 'env', '-C', box.project]
  onTestFinished(() => void box.exec(BIN, ['daemon', 'stop']))
  return box
}

describe.each(isRoot ? ['root', 'unprivileged'] : ['unprivileged'])('%s', (user) => {
  test('a directory with a mount below it is held back, undone and applied like any other', async () => {
    const box = await machine(user, {
      env: (root) => ({ T: join(root, 't'), TMPDIR: join(root, 't') }),
      setup: `mkdir -p $T/way/disk $T/x11 $T/old $T/gone $T/doomed; echo 1 | tee $T/file $T/old/file $T/doomed/file
        head -c 9000000 /dev/zero > $T/large; mkfifo $T/pipe; mkdir lib/disk cache/disk; echo 'skip: [cache]' > pawl.yaml`,
      mounts: `for at in $T/way/disk lib/disk cache/disk; do mount -n -t tmpfs -o mode=777 none $at; done
        mount -n -t tmpfs none $T/x11; echo 1 > $T/x11/lock; mount -n -o remount,bind,ro $T/x11
        ${isRoot ? 'mount -n -o remount,bind,noatime /proc' : ':'}`,
    })
    const look = 'for at in $T lib cache; do (cd $at; grep -r --exclude=large -D skip . . | sort; ls); done'
    const before = box.host(look)
    expect(box.inside(look)).toBe(before)
    expect(box.inside('stat -c %F $T/pipe')).toBe('fifo\n')
    const work = `for at in lib lib/disk cache cache/disk $T $T/old $T/way $T/way/disk; do echo new > $at/new; done
      cd $T; mkdir made; echo 2 | tee -a file old/file > made/file; rm -r doomed; cd - > /dev/null; ${look}`
    const after = box.inside(work)
    expect(box.host(look)).toBe(before)
    box.ok('undo')
    expect(box.inside(look)).toBe(before)
    box.inside(work)
    box.ok('fork', 'copy')
    expect(box.inside(look, '-w', 'copy')).toBe(after)
    box.refuses('touch $T/x11/file', READ_ONLY)
    box.ok('apply', '.', box.env.T)
    expect(box.host(look)).toBe(after)

    // A command that is already running finds what the host adds and changes.
    const step = await box.pausedStep(
      ':',
      'cat $T/later $T/fresh/file; echo 4 | tee -a $T/note > $T/fresh/new; cat $T/note',
    )
    box.host('cd $T; mkdir fresh; echo 3 | tee later note fresh/file; rmdir gone')
    expect(await step.finish()).toBe('3\n3\n3\n4\n')
    expect(box.inside('ls $T')).toBe(box.host('ls $T'))

    // A file that was a mount gives way to a directory.
    box.host('cd $T; rm large; mkdir large; echo 5 > large/file')
    expect(box.inside('cat $T/large/file')).toBe('5\n')
    expect(box.ok('diff', '--', box.env.T)).not.toContain('large')
  })

  test('large files in a directory with a mount below it can be changed, moved and deleted', async () => {
    const box = await machine(user, {
      env: (root) => ({ T: join(root, 't'), TMPDIR: join(root, 't') }),
      setup: `mkdir -p $T/x11; for name in grown mode moved linked gone replaced kept; do
        echo $name > $T/$name; truncate -s 9M $T/$name; done`,
      mounts: 'mount -n -t tmpfs none $T/x11',
    })
    const look = `cd $T; for name in $(find . -type f | sort); do stat -c '%n %a %s' $name; cksum < $name; done`
    const work = `touch step; cd $T; exec 3< gone; echo more >> grown; chmod 600 mode; mv moved there; ln linked second; rm gone
      echo small > draft; mv draft replaced; rmdir kept 2> /dev/null || stat -c %s kept > size; head -1 <&3 > read; ${look}`
    const before = box.host(look)
    const after = box.inside(work)
    expect(box.host(look)).toBe(before)
    expect(box.inside(look)).toBe(after)
    box.ok('undo')
    expect(box.inside(look)).toBe(before)
    expect(box.inside(work)).toBe(after)
    expect(box.host(`cp -a $T $ROOT/plain; T=$ROOT/plain; ${work}`)).toBe(after)
    box.ok('apply', box.env.T)
    expect(box.host(look)).toBe(after)
  })

  test("an apply keeps the mode that the host gave a mount point, and carries the workspace's", async () => {
    const box = await machine(user, { setup: 'mkdir -p -m 755 ~/.cache/pip ~/.npm' })
    box.inside('ls ~/.cache/pip')
    box.host('chmod 700 ~/.cache ~/.cache/pip')
    box.inside('echo new > ~/.cache/pip/new; chmod 750 ~/.npm')
    box.ok('apply', `${box.home}/.cache`, `${box.home}/.npm`)
    expect(box.host('cd; cat .cache/pip/new; stat -c %a .cache .cache/pip .npm')).toBe('new\n700\n700\n750\n')
  })

  test("mount points and directories of another group show the host's dates, until the workspace changes them", async () => {
    const dated = '~/.cache ~/.cache/pip ~/.npm cache cache/a cache/a/b $T $T/old $T/way $T/way/disk'
    const box = await machine(user, {
      env: (root) => ({ T: join(root, 't'), TMPDIR: join(root, 't') }),
      setup: `echo 'skip: [cache]' > pawl.yaml; mkdir -p ${dated}`,
      mounts: `mount -n -t tmpfs -o mode=777 none $T/way/disk; ${isRoot ? `chgrp ${SHARED} cache/a/b` : ':'}
        touch -d '2020-02-03 04:05:06.789' ${dated}`,
    })
    const look = `stat -c '%n %y' ~ ${dated}`
    expect(box.inside(`ls -R ${dated} > /dev/null; ${look}`)).toBe(box.host(look))
    box.host(`for at in ${dated}; do touch $at/later; done`)
    expect(box.inside(look)).toBe(box.host(look))
    expect(box.pendingWithScratch()).toEqual([])
    box.ok('stop')
    expect(box.inside(look)).toBe(box.host(look))

    // A new mode leaves the date alone, and a new entry does not.
    box.inside('chmod 700 ~/.npm cache/a/b; touch ~/.cache/pip/new')
    const [kept, changed] = ['stat -c %y ~/.cache ~/.npm cache/a/b', 'stat -c %y ~/.cache/pip']
    expect(box.inside(kept)).toBe(box.host(kept))
    const own = box.inside(changed)
    expect(own).not.toBe(box.host(changed))
    box.host('touch ~/.cache/pip/last')
    expect(box.inside(changed)).toBe(own)
  })

  test("under WSL, the Windows drive and the system's second mount give no secret away, and no socket answers", async () => {
    const windows = '/mnt/c/Users/me'
    const box = await machine(user, {
      setup: 'mkdir ~/.ssh; echo secret | tee .env ~/.ssh/id ~/.unknown',
      mounts: `mount -n -t tmpfs none /mnt; mkdir -p /mnt/c /mnt/wslg/distro; mount -n --bind "$ROOT" /mnt/wslg/distro
        mount -n -t tmpfs 'C:\\' /mnt/c; mkdir -p ${windows}/.aws ${windows}/app; chmod 777 ${windows}/app
        echo secret > ${windows}/.aws/credentials; echo notes > ${windows}/notes
        mount -n -t tmpfs none /run; mkdir /run/WSL "$ROOT/.X11-unix"; mount -n -t tmpfs none "$ROOT/.X11-unix"
        chmod 777 /run/WSL /mnt/wslg`,
    })
    const again = ['home/.ssh/id', 'home/.unknown', 'home/app/.env'].map((path) => `/mnt/wslg/distro/${path}`)
    const reads = [`${windows}/.aws/credentials`, ...again].map((path) => `cat ${path}`)
    expect(box.host(reads.join(';'))).toBe('secret\n'.repeat(4))
    box.refuses([...reads, 'ls /mnt/wslg/distro/data'], DENIED)
    const sockets = `'/mnt/wslg/PulseServer', '/run/WSL/1_interop', '${box.root}/.X11-unix/X0', '${box.root}/socket'`
    const forEach = (action) => `for (const path of [${sockets}]) ${action}`
    await box
      .start('node', ['-e', forEach(`net.createServer((peer) => peer.end()).listen(path, () => console.log(path))`)])
      .until('/socket')
    const reach = `node -e "${forEach(`net.connect(path, () => console.log('reached')).on('error', () => {})`)}"`
    expect(box.host(reach)).toBe('reached\n'.repeat(4))
    expect(box.inside(`${reach}; test -S ${box.root}/socket; mktemp > /dev/null`)).toBe('')
    box.ok('rule', 'allow', `${windows}/notes`)
    expect(box.inside(`cat ${windows}/notes`)).toBe('notes\n')

    box.prefix[box.prefix.length - 1] = `${windows}/app`
    box.inside('echo work > file')
    box.refuses('cat ../.aws/credentials', DENIED)
    box.ok('apply')
    expect(box.host('cat file')).toBe('work\n')
  })

  test("Silverblue's symlink to the home directory, and NixOS's empty /usr/bin, change nothing", async () => {
    const box = await machine(user, {
      setup: 'ln -s home ../../link; mkdir ~/.ssh; echo secret > ~/.ssh/id',
      env: (root) => ({ PATH: `${root}/bin:/run/current-system/sw/bin:${process.env.PATH}` }),
      mounts: `mount -n -t tmpfs none /mnt; mkdir -p /mnt/sw/bin /mnt/bare; mount -n --bind /usr/bin /mnt/sw/bin
        mount -n -t tmpfs none /run; ln -s /mnt /run/current-system; ln -s /mnt/sw/bin/env /mnt/sw/bin/sh /mnt/bare
        mount -n --bind /mnt/bare /usr/bin; hash -r`,
    })
    box.env.HOME = join(box.root, 'link')
    box.refuses('cat ~/.ssh/id', DENIED)
    box.inside('cd ~/app; echo work | tee file ~/note')
    box.ok('apply', '.', `${box.env.HOME}/note`)
    expect(box.host('cat file ~/note')).toBe('work\nwork\n')
  })
})

test('a PAWL_HOME without extended attributes is refused, with a remedy that works', async () => {
  const box = await machine('unprivileged', {
    setup: 'mkdir "$PAWL_HOME"',
    mounts: 'mount -n -t ramfs -o mode=777 none "$PAWL_HOME"',
  })
  const cause = /on ramfs and has no `user.\*` extended attributes[\s\S]*PAWL_HOME=/
  expect(box.fails(125, 'run', 'true')).toMatch(cause)
  expect(box.pawl('doctor').stdout).toMatch(cause)
  box.ok('daemon', 'stop')
  box.env.PAWL_HOME = join(box.root, 'on-disk')
  expect(box.inside('rm -r lib; mkdir lib; ls lib')).toBe('')
})

test('the remedy for a home directory on an unfit filesystem needs no root where a local disk is writable', async () => {
  const box = await machine('unprivileged', {
    env: (root) => ({ PAWL_HOME: join(root, 'home/.local/share/pawl'), USER: 'someone' }),
    setup: 'mkdir -p "$PAWL_HOME" "$ROOT/disk"',
    mounts: `mount -n -t ramfs -o mode=777 none "$PAWL_HOME"
      mount -n -t tmpfs -o mode=755 none /mnt; mkdir /mnt/disk; mount -n --bind "$ROOT/disk" /mnt/disk`,
  })
  const { remedy } = JSON.parse(box.pawl('doctor', '--json').stdout).find(({ check }) => check === 'data directory')
  const [command] = /install [^`]*/.exec(remedy)
  expect(command).toContain('PAWL_HOME=/mnt/disk/')
  box.ok('daemon', 'stop')
  box.env.PAWL_HOME = box.host(`${command}; printf %s "$PAWL_HOME"`)
  expect(box.inside('rm -r lib; mkdir lib; ls lib')).toBe('')
})

describe('large files in a directory with a mount below it', () => {
  const withLargeFiles = (setup = ':') =>
    machine('unprivileged', {
      env: (root) => ({ T: join(root, 't'), TMPDIR: join(root, 't') }),
      setup: `mkdir -p $T/x11 $T/busy; for name in a b; do echo old > $T/$name; truncate -s 9M $T/$name; done; ${setup}`,
      mounts: 'mount -n -t tmpfs none $T/x11',
    })

  test('a write goes to the file that the host has now, while a process has the former one open', async () => {
    const box = await withLargeFiles()
    const step = await box.pausedStep('exec 3< $T/a', 'echo more >> $T/a; head -1 $T/a; head -1 <&3')
    box.host('cd $T; echo new > draft; truncate -s 9M draft; mv draft a')
    expect(await step.finish()).toBe('new\nold\n')
    box.host('cd $T; echo new > draft; truncate -s 9M draft; mv draft b')
    expect(box.inside('head -1 $T/b')).toBe('new\n')
  })

  test('they are written and deleted while a process is in a directory that the host has removed', async () => {
    const box = await withLargeFiles()
    const work = `cat $T/new; exec 3>> $T/a; echo 1 >> $T/a; echo 2 >&3; tail -c 4 $T/a; rm $T/b`
    const step = await box.pausedStep('cd $T/busy', `exec 2>&1; ${work}; test -e $T/b || echo gone`)
    box.host('rmdir $T/busy; touch $T/new')
    expect(await step.finish()).toBe('1\n2\ngone\n')
  })

  test('one is never read as empty after a rename over it has failed', async () => {
    const box = await withLargeFiles(`echo 'record: writes' > pawl.yaml`)
    const read = 'head -1 $T/a 2> /dev/null || echo refused'
    // overlayfs refuses the flag RENAME_WHITEOUT, which pawl does not foresee.
    const rename = `syscall(${SYSCALL.renameat2}, -100, $ARGV[0], -100, $ARGV[1], 4)`
    const fail = `echo small > $T/small; perl -e 'exit !!${rename}' $T/small $T/a`
    expect(box.inside(`${fail} || ${read}`)).toMatch(/^(old|refused)\n$/)
    expect(box.inside(read)).toBe('old\n')
  })
})

// A 9p mount needs a virtual machine. So the daemon gets a mount table that calls the project one, as each kernel words it.
test.runIf(isRoot)('a 9p mount that hides edits is named by run and doctor, and is not applied to', async () => {
  const box = await machine('root', {})
  box.inside('echo agent > numbers')
  const table = `/proc/${box.json('daemon', 'status').pid}/mountinfo`
  box.host(`cp ${table} $ROOT/real; touch $ROOT/table; mount -n --bind $ROOT/table ${table}`)
  const mountWith = (cache) =>
    box.host(`(cat $ROOT/real; echo "9999 9998 0:999 / $PWD rw - 9p share rw,${cache},trans=virtio") > $ROOT/table`)
  const cause = /is a 9p mount with[\s\S]*cache=mmap/
  for (const cache of ['loose', 'cache=fscache', 'cache=f', 'cache=0x8f']) {
    mountWith(cache)
    expect(box.pawl('run', 'true').stderr).toMatch(cause)
  }
  expect(box.pawl('doctor').stdout).toMatch(cause)
  expect(box.pawl('apply').stderr).toMatch(cause)
  expect(box.host('cat numbers')).not.toBe('agent\n')
  for (const cache of ['mmap', 'cache=5', 'cache=0x5']) {
    mountWith(cache)
    expect(box.pawl('run', 'true').stderr).not.toContain('9p')
  }
  box.ok('apply')
  expect(box.host('cat numbers')).toBe('agent\n')
})

// Only root can make files for other users and groups.
describe.runIf(isRoot)('unprivileged', () => {
  test("ssh includes root's files from wherever they are, and refuses those that it refuses on the host", async () => {
    const box = await machine('unprivileged', {
      setup: 'mkdir ~/.ssh; ln -s /mnt/store/config ~/.ssh/config',
      mounts: `mount -n -t tmpfs -o mode=755 none /mnt; mount -n -t tmpfs -o mode=755 none /etc/ssh; cd /mnt; mkdir store /etc/ssh/d
        echo 'Include d/*.conf' > /etc/ssh/ssh_config; printf 'Match all\\n  include "/mnt/policy"\\n' > /etc/ssh/d/50.conf
        ln -s store/policy policy; echo 'Port 2022' > store/policy; echo 'User from-store' > store/config
        echo 'Include /mnt/loose' > strict; install -m 666 store/config loose`,
    })
    const settings = 'ssh -G -T box.example.invalid | grep -E "^(port|user) "'
    expect(box.inside(settings)).toBe('user from-store\nport 2022\n')
    box.host('rm ~/.ssh/config; echo "Include /mnt/strict" > ~/.ssh/config')
    box.refuses('ssh -G -T box.example.invalid', 'Bad owner or permissions on /mnt/loose')
  })

  const TREE = `mkdir -p a/b/c/d/e/f/g move/in doomed/1/2/3/4/5/6 here; ln -s file a/link
    echo 1 | tee file a/file a/mode a/name a/first a/b/c/file move/in/file doomed/1/2/3/4/5/6/file`
  const WORK = `echo 2 >> file; (cd a/b/c; echo 2 >> file; echo new > d/new); chmod 600 a/mode; chmod 700 a/b; rm -r doomed
    ln a/first a/second; perl -e 'rename $_, "$_.moved" or die "$_: $!" for qw(a/name a/link move)'`
  const PLACES = ['lib', 'node_modules', 'cache', '~/.cache/pip']
  const inEach = (script) => PLACES.map((place) => `(cd ${place}; ${script})`).join('\n')
  const LOOK = inEach(`find . -printf '%p %m\\n' | sort; grep -r . . | sort`)
  const setup = `echo 'skip: [cache]' > pawl.yaml; echo node_modules >> .gitignore; mkdir -p ${PLACES.join(' ')}; ${inEach(TREE)}`

  test('files of another group can be edited, and an apply keeps their group', async () => {
    const box = await machine('unprivileged', {
      setup,
      mounts: `chgrp -hR ${SHARED} . ~/.cache/pip; chgrp ${SHARED} "$ROOT"; chmod g+s "$ROOT"; chmod -R g+w .; find . ~/.cache/pip -type d -exec chmod g+s {} +
        chown 4444 lib/file node_modules/file cache/file cache/a/b/c; install -o 4444 -g ${SHARED} -m 644 /dev/null cache/theirs`,
    })
    const before = box.host(LOOK)
    expect(box.inside(LOOK)).toBe(before)
    expect(box.pendingWithScratch()).toEqual([])
    box.host('cd cache/here; pawl run touch new')
    box.refuses('echo 2 >> cache/theirs', DENIED)
    box.ok('fork', 'other')
    const after = box.inside(`${inEach(WORK)}; ${LOOK}`, '-w', 'other')
    box.ok('stop')
    box.inside('true')
    box.ok('merge', 'other')
    expect(box.inside(LOOK)).toBe(after)
    box.ok('apply', '.', 'cache', 'node_modules', `${box.home}/.cache/pip`)
    expect(box.host(LOOK)).toBe(after)
    expect(box.host(`find . ~/.cache/pip ! -gid ${SHARED}`)).toBe('')
  })

  test("a directory of another group that was only read follows the host's changes", async () => {
    const box = await machine('unprivileged', {
      setup: `echo 'skip: [cache]' > pawl.yaml; mkdir -p -m 755 cache/gone/inner cache/private ~/.cache/pip/gone`,
      mounts: `chgrp -R ${SHARED} cache ~/.cache/pip`,
    })
    const look = `find cache ~/.cache/pip -mindepth 1 -printf '%p %m\\n' | sort`
    box.inside(look)
    // While the host changes nothing, the copies are left alone.
    const changed = 'ls cache/private; stat -c %z cache/private'
    expect(box.inside(changed)).toBe(box.inside(changed))
    box.host('rm -r cache/gone ~/.cache/pip/gone; chmod 700 cache/private')
    const after = box.inside(`echo new > cache/private/new; ${look}`)
    box.ok('apply', 'cache')
    expect(box.host(look)).toBe(after)
    expect(box.host('stat -c %a cache/private')).toBe('700\n')
  })

  test('after `newgrp`, everything that was made before can still be edited', async () => {
    const box = await machine('unprivileged', { setup })
    box.inside('echo early > lib/early')
    box.ok('daemon', 'stop')
    box.prefix[box.prefix.indexOf('--regid') + 1] = String(SHARED)
    const after = box.inside(`${inEach(WORK)}; echo 2 >> lib/early; git add lib; git commit -qm work; ${LOOK}`)
    box.ok('apply', '.', 'cache', 'node_modules', `${box.home}/.cache/pip`)
    expect(box.host(LOOK)).toBe(after)
    expect(box.host('stat -c %g lib/file cache/a/b/c/file ~/.cache/pip/file')).toBe(`${USER}\n`.repeat(3))
  })
})

// /dev/fuse may be root's alone.
test.runIf(isRoot)('a project on FUSE is run in, synced, applied and undone', async () => {
  const box = await machine('root', { setup: 'mkdir ~/shared' })
  // The edits go behind the mount, as a Mac's do, while the kernel keeps the attributes that it has seen.
  const bindfs = box.start('bindfs', [
    '-f',
    '-o',
    'attr_timeout=600,entry_timeout=600',
    box.project,
    `${box.home}/shared`,
  ])
  await expect.poll(() => box.host('ls ~/shared')).toContain('numbers')
  box.prefix[box.prefix.length - 1] = `${box.home}/shared`
  box.inside('echo inside >> lib/alpha; mv lib/beta lib/gamma')
  box.host('echo host > ~/app/numbers')
  box.ok('sync')
  expect(box.inside('cat numbers')).toBe('host\n')
  box.host('touch ~/app/kind')
  box.ok('sync')
  box.host('cd ~/app; rm kind; mkdir kind; echo directory > kind/file')
  box.ok('sync')
  expect(box.inside('cat kind/file')).toBe('directory\n')
  box.ok('apply')
  expect(box.host('cat lib/*')).toBe('alpha\ninside\nbeta\n')
  box.ok('undo')
  expect(box.host('cat lib/alpha lib/beta')).toBe('alpha\nbeta\n')
  box.inside('echo agent > numbers')
  box.host('echo user > ~/app/numbers')
  expect(box.exec(BIN, ['apply']).status).not.toBe(0)
  expect(box.host('cat ~/app/numbers')).toBe('user\n')
  box.ok('daemon', 'stop')
  box.prefix[box.prefix.length - 1] = box.project
  bindfs.child.kill()
  await bindfs.ended
})
