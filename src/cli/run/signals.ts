/** Linux's numbers for the signals that are passed on to a command. macOS and Windows number some differently. */
export const LINUX_SIGNALS = {
  SIGHUP: 1,
  SIGINT: 2,
  SIGQUIT: 3,
  SIGUSR1: 10,
  SIGUSR2: 12,
  SIGTERM: 15,
  SIGCONT: 18,
  SIGTSTP: 20,
}

export type PassedSignal = keyof typeof LINUX_SIGNALS
