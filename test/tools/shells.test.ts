// Opt-in, with `npm run test:tools`.
import { once } from 'node:events'
import { expect, test } from 'vitest'
import { isRoot, Playground } from '../support/playground.ts'
import { routine } from '../support/routine.ts'
import { SECRET_PATTERN } from '../support/secrets.ts'
import { developer, LOGIN_SHELL, moveIn, openTerminal } from './developer.ts'

const TOOLS = 'for tool in node npm pnpm python uv cmake cargo; do realpath "$(command -v $tool)"; done'

test.each(['bash -lic', 'zsh -lic'])('`%s` finds the same tools as on the host', (shell) => {
  const box = developer()
  const onHost = box.host(`${shell} '${TOOLS}'`)
  expect(routine(box, TOOLS, shell.split(' '))).toBe(onHost)
})

test('a login shell finds the tools although the caller, like an editor or cron, has not set them up', () => {
  const box = moveIn(new Playground())
  box.env.PATH += `:${box.root}/bin`
  // pawl itself needs a Node.
  box.host(`ln -s '${process.execPath}' '${box.root}/bin/node'`)
  expect(routine(box, TOOLS, LOGIN_SHELL)).toBe(box.host(`bash -lc '${TOOLS}'`))
})

test("fnm's Node is the one that runs where XDG_RUNTIME_DIR is in /run, as on a desktop", async () => {
  const box = moveIn(new Playground())
  const runtime = `/run/user/${process.getuid()}`
  const setUp = `mount -t tmpfs none /run; mkdir -p ${runtime}; echo ready; exec cat`
  const { child } = box.start('unshare', [...(isRoot ? ['-m'] : ['-cm', '--keep-caps']), 'sh', '-ec', setUp])
  await once(child.stdout, 'data')
  const asUser = isRoot ? [] : ['-U', '--preserve-credentials']
  box.prefix = ['nsenter', '-t', `${child.pid}`, '-m', `--wdns=${box.project}`, ...asUser]
  box.env.XDG_RUNTIME_DIR = runtime
  openTerminal(box)
  expect(box.host('command -v node')).toContain(runtime)
  expect(routine(box, 'node -p process.execPath; pnpm -v')).toBe(box.host('node -p process.execPath; pnpm -v'))
})

test('a new terminal, for which fnm makes a new link, works in a workspace that is running', async () => {
  const box = developer()
  const step = await box.pausedStep(':')
  box.env.PATH = '/usr/bin:/bin'
  openTerminal(box)
  expect(box.inside(TOOLS)).toBe(box.host(TOOLS))
  await step.finish()
})

test('the same home directory shows no private file', () => {
  const search = `grep -rls ${SECRET_PATTERN} ~ --exclude-dir=envs --exclude-dir=node-versions --exclude-dir=pawl || true`
  const box = developer()
  expect(box.host(search)).toContain('.bash_history')
  expect(box.ok('run', '--', ...LOGIN_SHELL, search)).toBe('')
})
