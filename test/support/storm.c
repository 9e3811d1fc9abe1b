// Makes calls that the supervisor carries out while a timer interrupts it 5,000 times a second, and prints each one
// that goes wrong: storm connect PORT ROUNDS, or storm files DIRECTORY ROUNDS.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) || printf("%s: %s\n", #condition, strerror(errno)))

static volatile int signals;
static void on_signal(int number) { signals++; }

static void dial(int port, int flags) {
  struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM | flags, 0);
  char byte;
  EXPECT(connect(fd, (void *)&to, sizeof to) == 0 || (flags && errno == EINPROGRESS));
  EXPECT((fcntl(fd, F_GETFL) & O_NONBLOCK) == flags);
  fcntl(fd, F_SETFL, 0);
  EXPECT(read(fd, &byte, 1) == 1);
  close(fd);
}

static void change_files(void) {
  int lowest = dup(0), fd;
  close(lowest);
  EXPECT(mkdir("made", 0777) == 0);
  EXPECT(mkdir("made", 0777) < 0 && errno == EEXIST);
  EXPECT((fd = open("new", O_WRONLY | O_CREAT | O_EXCL, 0666)) == lowest);
  close(fd);
  EXPECT(rename("new", "moved") == 0);
  EXPECT(symlink("moved", "link") == 0);
  EXPECT(renameat2(AT_FDCWD, "moved", AT_FDCWD, "link", RENAME_EXCHANGE) == 0);
  EXPECT(readlink("moved", (char[8]){0}, 8) == 5);
  EXPECT(unlink("link") == 0);
  EXPECT(unlink("moved") == 0);
  EXPECT(rmdir("made") == 0);
}

int main(int count, char **words) {
  int files = !strcmp(words[1], "files");
  if (files) EXPECT(chdir(words[2]) == 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  for (int round = 0; round < atoi(words[3]); round++)
    files ? change_files() : dial(atoi(words[2]), round % 2 ? SOCK_NONBLOCK : 0);
  EXPECT(signals > 0);
}
