import { expect, onTestFinished } from 'vitest'

/** A job-control shell on a real terminal. */
export async function inTmux(box) {
  const tmux = (...args) => box.exec('tmux', ['-S', `${box.root}/tmux`, '-f', '/dev/null', ...args]).stdout
  tmux('new-session', '-d', '-x', '100', '-y', '40', 'env PS1="ready> " bash --norc')
  onTestFinished(() => void tmux('kill-server'))
  const screen = () => tmux('capture-pane', '-p').trimEnd()
  const until = (pattern) => expect.poll(screen).toMatch(pattern)
  await until(/ready>$/)
  return {
    box,
    tmux,
    screen,
    until,
    keys: (...keys) => tmux('send-keys', ...keys),
    /** A key that comes too soon is taken for typing ahead, so it is pressed until the question goes. */
    answer: (key, question) =>
      expect.poll(() => question.test(screen()) && tmux('send-keys', key), { interval: 700 }).toBe(false),
    type: (line) => tmux('send-keys', line, 'Enter'),
  }
}
