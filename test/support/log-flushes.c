// A library for LD_PRELOAD. It adds a byte to the file in FLUSH_LOG for each flush that the process makes.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int logged(long call, int fd) {
  int log = open(FLUSH_LOG, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log >= 0) {
    if (write(log, ".", 1) != 1) abort();
    close(log);
  }
  return syscall(call, fd);
}

int fsync(int fd) { return logged(SYS_fsync, fd); }
int fdatasync(int fd) { return logged(SYS_fdatasync, fd); }
int syncfs(int fd) { return logged(SYS_syncfs, fd); }
