// The host's Unix sockets, in each kind of place that a workspace sees. Every socket here is the test's own.
import { describe, expect, onTestFinished, test } from 'vitest'
import { BIN, isRoot, Playground, READ_ONLY } from '../support/playground.ts'

const NOBODY = '65534'

/** `serve` binds PATH for streams and PATH.d for datagrams. `reach` prints the calls that get through to each PATH. */
const PROGRAM = `#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
static struct sockaddr_un to = { AF_UNIX };
static char **args;
static void aim(char *path, char *end) {
  memset(to.sun_path, 0, sizeof to.sun_path); sprintf(to.sun_path, "%s%s", path, end);
  if (*path == '@') *to.sun_path = 0;
}
static void *drain(void *fd) { char byte; for (;;) if (close(accept((long)fd, 0, 0))) recv((long)fd, &byte, 1, 0); }
static int serve(char *path, int type) {
  long fd = socket(AF_UNIX, type, 0); pthread_t thread;
  aim(path, type == SOCK_DGRAM ? ".d" : "");
  if (bind(fd, &to, sizeof to)) { perror(path); _exit(1); }
  listen(fd, 99); return pthread_create(&thread, 0, drain, (void *)fd);
}
/** The server's pid, or -1. */
static int call(void) {
  int fd = socket(AF_UNIX, SOCK_STREAM, 0); struct ucred peer = { -1 }; socklen_t size = sizeof peer;
  if (!connect(fd, &to, sizeof to)) getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  close(fd); return peer.pid;
}
static void reach(char *path) {
  int fd = socket(AF_UNIX, SOCK_DGRAM, 0); struct iovec data = { "x", 1 };
  struct mmsghdr one = { { &to, sizeof to, &data, 1 } };
  aim(path, ""); if (call() >= 0) printf("connect ");
  aim(path, ".d");
  if (sendto(fd, "x", 1, 0, &to, sizeof to) > 0) printf("sendto ");
  if (sendmsg(fd, &one.msg_hdr, 0) > 0) printf("sendmsg ");
  if (sendmmsg(fd, &one, 1, 0) > 0) printf("sendmmsg ");
}
static void *swap(void *_) {
  for (int n = 0;; n++) { symlink(args[2 + n % 2], "next"); rename("next", "link"); strcpy(to.sun_path, n % 3 ? "link" : args[3]); }
}
int main(int count, char **given) {
  args = given;
  if (strstr("serve own", args[1])) for (int n = 2; n < count; n++) serve(args[n], SOCK_STREAM), serve(args[n], SOCK_DGRAM);
  if (strstr("reach own", args[1])) for (int n = 2; n < count; n++) reach(args[n]);
  if (!strcmp(args[1], "serve")) { puts("bound"); fflush(stdout); pause(); }
  if (!strcmp(args[1], "race")) {
    pthread_t thread; int own = 0, other = 0;
    serve(args[2], SOCK_STREAM); pthread_create(&thread, 0, swap, 0);
    for (int n = 0; n < 1000 || !own; n++) { int pid = call(); if (pid >= 0) pid == getpid() ? own++ : other++; }
    printf("%d leaks", other);
  }
}`
const ALL = 'connect sendto sendmsg sendmmsg '

/** In a mount namespace of the test's own. Root binds a read-only mount and a ramfs again; others overlay none of it. */
const MOUNTS = `mount -n -t tmpfs none /mnt; cd /mnt; mkdir -m 777 plain source read-only ram
  mount -n -t ramfs -o mode=777 none ram; mount -n --bind -o ro source read-only`

async function playground(user, record = 'all', more = ':') {
  const box = new Playground(`echo 'record: ${record}' > pawl.yaml`)
  box.host(`cc -w -pthread -x c -o '${box.root}/bin/sockets' -`, { input: PROGRAM })
  const holder = box.start('unshare', [isRoot ? '-m' : '-Urm', 'sh', '-ec', `${MOUNTS}; ${more}; echo up; exec cat`])
  await holder.until('up')
  const drops = isRoot && user !== 'root'
  if (drops) box.host(`chown -R ${NOBODY}:${NOBODY} '${box.root}'`)
  const as = drops ? ['-S', NOBODY, '-G', NOBODY] : isRoot ? [] : ['-U', '--preserve-credentials']
  box.prefix = ['nsenter', '-t', String(holder.child.pid), '-m', ...as, 'env', '-C', box.project]
  onTestFinished(() => void box.exec(BIN, ['daemon', 'stop']))
  return box
}

const bound = (box, ...command) => box.start(command[0], command.slice(1)).until('bound')

describe.each(isRoot ? ['root', 'unprivileged'] : ['unprivileged'])('%s', (user) => {
  test("no call reaches a host's socket, whenever and in whichever network it was bound", async () => {
    const box = await playground(user, 'writes')
    const places = ['/mnt', '/mnt/plain', '/mnt/ram', '/mnt/source', box.root]
    const [early, late] = ['early', 'late'].map((name) => places.map((place) => `${place}/${name}`))
    const seen = [...early, ...late, '/mnt/read-only/early', '/mnt/read-only/late'].join(' ')
    await bound(box, 'unshare', '-Urn', 'sockets', 'serve', ...early)
    const step = await box.pausedStep(
      ':',
      `sockets reach ${seen}; unshare -Urm sockets reach ${seen}; sockets race own /mnt/ram/late`,
    )
    await bound(box, 'sockets', 'serve', ...late)
    expect(box.host(`sockets reach ${seen}`)).toBe(ALL.repeat(12))
    expect(await step.finish()).toBe('0 leaks')
    expect(box.inside(`sockets reach ${seen}`)).toBe('')
  })

  test("a denial names the rule that opens the socket, and the workspace's own sockets are no denial", async () => {
    const box = await playground(user)
    box.inside('true')
    await bound(box, 'sockets', 'serve', '/mnt/s', '/mnt/ram/s', '/mnt/source/s', `${box.root}/s`, `${box.root}/taken`)
    const paths = ['/mnt/s', '/mnt/ram/s', '/mnt/read-only/s', `${box.root}/s`]
    const { stdout, stderr } = box.pawl('run', 'sockets', 'reach', paths[0])
    expect(stdout).toBe('')
    expect(stderr).toMatch(/denied +connect \/mnt\/s by sockets +→ pawl rule share \/mnt\/s$/m)
    const denials = () => box.json('show').effects.filter(({ outcome }) => outcome === 'denied')
    box.inside(`sockets reach ${paths.join(' ')}`)
    const remedies = denials().map(({ remedy }) => remedy)
    expect(remedies.toSorted()).toEqual(paths.map((path) => `pawl rule share ${path}`).sort())
    box.host(remedies.join('\n'))
    const own = ['s', '/run/lock/s', '/dev/shm/s', '@s', `${box.root}/taken`]
    expect(box.inside(`rm ${box.root}/taken*; sockets own ${own.join(' ')}; sockets reach ${paths.join(' ')}`)).toBe(
      ALL.repeat(own.length) + 'connect '.repeat(paths.length),
    )
    expect(denials()).toEqual([])
    box.ok('rule', 'unset', '/mnt/s')
    expect(box.inside('sockets reach /mnt/s')).toBe('')
  })

  test('a socket refuses in a directory of the home that has mounts below it', async () => {
    const box = await playground(
      user,
      'all',
      'mkdir -p ~/bin/plain ~/bin/ram; mount -n -t ramfs -o mode=777 none ~/bin/ram',
    )
    const paths = ['s', 'plain/s', 'ram/s'].map((name) => `${box.home}/bin/${name}`)
    await bound(box, 'sockets', 'serve', ...paths)
    expect(box.inside(`sockets reach ${paths.join(' ')}; cat ~/bin/plain/file 2> /dev/null || :`)).toBe('')
    box.host('echo new > ~/bin/plain/file')
    for (const path of paths) box.ok('rule', 'share', path)
    expect(box.inside(`sockets reach ${paths.join(' ')}; cat ~/bin/plain/file`)).toBe(`${'connect '.repeat(3)}new\n`)
  })

  test('a directory of the home on which no overlay can be made is closed', async () => {
    // The kernel stacks overlays only two deep.
    const stack = `mkdir a b low ~/bin; mkdir -m 777 upper work; mount -n -t overlay -o lowerdir=a:b none low
      mount -n -t overlay -o userxattr,lowerdir=low,upperdir=upper,workdir=work none ~/bin`
    const box = await playground(user, 'all', stack)
    await bound(box, 'sockets', 'serve', `${box.home}/bin/s`)
    expect(box.host('sockets reach ~/bin/s')).toBe(ALL)
    expect(box.inside('sockets reach ~/bin/s')).toBe('')
  })

  test('what the host changes around its mounts shows in the next command, and stays behind its gate', async () => {
    const box = await playground(user)
    box.host('cd /mnt; mkdir gone; echo old | tee file secret ram/file source/file; ln -s file link')
    box.ok('rule', 'deny', '/mnt/secret')
    const look = 'cd /mnt; cat file link ram/file ram/new read-only/file new/file secret 2> /dev/null || :; ls'
    expect(box.inside(look)).toMatch(/^(old\n){4}file\ngone\n/)
    for (const text of ['new', 'newer']) {
      box.host(`cd /mnt; rm -rf gone; mkdir -p new; ln -sf ram/new link
        for file in file secret ram/file ram/new source/file new/file; do echo ${text} > $file~; mv $file~ $file; done`)
      expect(box.inside(look)).toBe(`${`${text}\n`.repeat(6)}file\nlink\nnew\nplain\nram\nread-only\nsecret\nsource\n`)
    }
    box.refuses(['touch /mnt/ram/file', 'touch /mnt/read-only/other'], READ_ONLY)
    if (user !== 'root') box.refuses(['touch /mnt/file', 'touch /mnt/other', 'touch /mnt/new/other'], READ_ONLY)
  })
})

test('a vsock socket cannot be made', () => {
  const [AF_VSOCK, EAFNOSUPPORT] = [40, 97]
  const make = `perl -e 'socket(my $s, ${AF_VSOCK}, 1, 0) or print $!+0'`
  expect(new Playground(':').inside(make)).toBe(String(EAFNOSUPPORT))
})
