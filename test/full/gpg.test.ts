// Real GnuPG, with a key and an agent that each test makes for itself.
import { expect, onTestFinished, test } from 'vitest'
import { DENIED, Playground } from '../support/playground.ts'
import { watchQuestions } from '../support/watcher.ts'

/** Makes a key for the user of the playground's commits, and leaves no agent running. */
function withKey(box, home) {
  box.host(`mkdir -m 700 '${home}'; gpg -q --batch --passphrase '' --quick-gen-key "$(git config user.name) <$(git config user.email)>" future-default 2>&1
    echo hidden | gpg -qe --default-recipient-self 2>&1 -o message.gpg; gpgconf --kill gpg-agent`)
  onTestFinished(() => void box.exec('gpgconf', ['--kill', 'gpg-agent']))
  return box
}

test('Git signs a commit through the GPG agent, which exports and decrypts nothing', async () => {
  const box = new Playground()
  withKey(box, `${box.home}/.gnupg`)
  const commit = 'git commit -qS --allow-empty -m signed'
  const refused = box.pawl('run', 'sh', '-c', commit)
  expect(refused.status).not.toBe(0)
  expect(refused.stderr.match(/denied.*/g)).toEqual([
    expect.stringMatching(/denied +sign with the GPG agent by gpg +→ pawl rule allow --gpg-agent/),
  ])

  box.ok('rule', 'allow', '--gpg-agent')
  expect(box.ok('rule', 'ls')).toMatch(/allow +the GPG agent[\s\S]*ask +pushing/)
  const signed = box.pawl('run', 'sh', '-c', `${commit}; git log -1 --format=%G?`)
  expect(signed.stdout).toBe('G\n')
  expect(signed.stderr).not.toMatch(/denied|outside|gpg:/)
  box.inside(commit)
  const undone = box.pawl('undo')
  expect([undone.status, undone.stderr]).toEqual([0, expect.not.stringContaining('network')])
  expect(box.inside('gpg --batch --export-secret-keys 2> /dev/null | wc -c')).toBe('0\n')
  box.refuses('gpg --batch -d message.gpg', 'Forbidden')
  box.refuses('cat ~/.gnupg/private-keys-v1.d/* || ls ~/.gnupg/private-keys-v1.d', DENIED)
  box.ok('apply')
  expect(box.host('git log -1 --format=%G?:%s; gpg -qd message.gpg')).toBe('G:signed\nhidden\n')

  box.ok('rule', 'deny', '--gpg-agent')
  box.refuses(commit, 'failed to sign')
  expect(box.inside('git log -1 --format=%G?')).toBe('G\n')
})

test('with GNUPGHOME set, a signature asks, `always` is remembered, and a new key with a passphrase signs', async () => {
  const box = new Playground()
  box.env.GNUPGHOME = `${box.home}/keys`
  withKey(box, box.env.GNUPGHOME)
  const watcher = await watchQuestions(box)
  expect(await watcher.answering('echo text | gpg --clearsign', 'always')).toMatchObject({
    stdout: expect.stringContaining('BEGIN PGP SIGNATURE'),
    asked: [{ op: 'sign', host: 'gpg-agent' }],
  })
  expect(box.json('rule', 'ls')).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ kind: 'gpgAgent', rule: 'allow' }),
      expect.objectContaining({ kind: 'sshAgent', rule: 'ask' }),
    ]),
  )
  // This one has a passphrase, for which the agent on the host asks its pinentry.
  box.host(`cd "$GNUPGHOME"; printf 'pinentry-program %s/pinentry\\ns2k-count 65536\\n' "$PWD" > gpg-agent.conf
    printf '#!/bin/sh\\necho OK; while read -r verb _; do [ $verb != GETPIN ] || echo D sesame; echo OK; done\\n' > pinentry; chmod +x pinentry
    gpgconf --kill gpg-agent; gpg -q --batch --pinentry-mode loopback --passphrase sesame --quick-gen-key second@example.com future-default 2>&1
    gpgconf --reload gpg-agent`)
  expect(box.inside('echo text | gpg -u second@example.com --clearsign | gpg --verify 2>&1')).toContain(
    'Good signature from "second@example.com"',
  )
})

test('an agent whose pinentry has no terminal is explained, and signs once it is given one', async () => {
  const box = new Playground()
  withKey(box, `${box.home}/.gnupg`)
  box.host(`cd ~/.gnupg; printf 'pinentry-program /usr/bin/pinentry-curses\\ns2k-count 65536\\n' > gpg-agent.conf
    gpg -q --batch --pinentry-mode loopback --passphrase sesame --quick-gen-key second@example.com future-default 2>&1; gpgconf --kill gpg-agent`)
  box.ok('rule', 'allow', '--gpg-agent')
  const commit = 'git commit -q -Ssecond@example.com --allow-empty -m signed'
  const [, advice] = /run `(.*)` in another terminal/.exec(box.pawl('run', 'sh', '-c', commit).stderr) ?? []
  expect(advice).toContain('updatestartuptty')

  const terminal = box.start('/usr/bin/python3', [
    '-c',
    `import os, pty
pid, fd = pty.fork()
if pid == 0: os.execlp('sh', 'sh', '-c', 'export TERM=xterm; ${advice}; echo ready; exec sleep 600')
for word, then in (b'ready', lambda: print('ready', flush=True)), (b'Passphrase', lambda: os.write(fd, b'sesame\\r')), (b'no end', None):
    seen = b''
    while word not in seen: seen += os.read(fd, 4096)
    then()`,
  ])
  await terminal.until('ready')
  expect(box.inside(`${commit}; git log -1 --format=%G?`)).toBe('G\n')
})
