// Runs a program under a seccomp filter that makes this machine look like another one: outer-filter KIND PROGRAM ARGS…
//   old        a kernel before 5.19, which does not know WAIT_KILLABLE_RECV
//   listener   an outer tracer that holds the one listener, as WSL's init does with mirrored networking
//   container  a container's default filter, which refuses `unshare`
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAIT_KILLABLE_RECV 32

int main(int count, char **words) {
  int old = !strcmp(words[1], "old"), listener = !strcmp(words[1], "listener");
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, listener ? -1 : old ? SYS_seccomp : SYS_unshare, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JSET, WAIT_KILLABLE_RECV, 0, old),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (old ? EINVAL : EPERM)),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof code / sizeof *code, code};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &program) < 0)
    return perror("seccomp"), 125;
  // The parent stays, to keep the listener open.
  int status;
  if (listener && fork() > 0) return wait(&status), WEXITSTATUS(status);
  execvp(words[2], words + 2);
  return perror(words[2]), 127;
}
