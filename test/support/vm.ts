// A playground whose workspaces are virtual machines.
import { once } from 'node:events'
import { createConnection } from 'node:net'
import { join } from 'node:path'
import { expect } from 'vitest'
import { CACHE, VM_POLICY } from './guest-image.js'
import { Playground, REPOSITORY } from './playground.ts'

/** With `ownCache` it has the shared image, and may do as it likes with the rest. */
export function vmPlayground({ setup = '', policy = '', ownCache = false } = {}) {
  const copy = `mkdir -p "$XDG_CACHE_HOME"; cp -al '${CACHE}/pawl' "$XDG_CACHE_HOME" 2> /dev/null || cp -a '${CACHE}/pawl' "$XDG_CACHE_HOME"
    rm -f "$XDG_CACHE_HOME"/pawl/*.lock`
  const script = `cat > pawl.yaml << 'END'\n${VM_POLICY}${policy}\nEND\n${REPOSITORY}\n${ownCache ? copy : ''}\n${setup}`
  const box = new Playground(script, (root) => ({ XDG_CACHE_HOME: ownCache ? join(root, 'cache') : CACHE }))
  box.ok('trust')
  return box
}

/** Types a line into a terminal, and waits for what it should bring. */
export async function typed(box, workspace, terminal, line, pattern) {
  box.ok('term', 'send', '-w', workspace, terminal, line)
  await expect.poll(() => box.ok('term', 'screen', '-w', workspace, terminal), { timeout: 90_000 }).toMatch(pattern)
}

/** A shell that holds the number 40, which is in no file. */
export async function thinkingShell(box, workspace = 'default') {
  box.ok('term', 'open', '-w', workspace, 'shell', '--', 'sh')
  await typed(box, workspace, 'shell', 'x=40; echo set-$x', /set-40/)
}

/** Puts a script before the real QEMU on the PATH. */
export function wrapQemu(box, script) {
  const real = box.host('command -v qemu-system-x86_64').trim()
  const wrapper = join(box.root, 'bin/qemu-system-x86_64')
  box.host(`cat > '${wrapper}' << 'END'\n#!/bin/bash\n${script}\nexec ${real} "$@"\nEND\nchmod +x '${wrapper}'`)
  return () => box.host(`rm '${wrapper}'`)
}

/** Gives an order through a further monitor, which `wrapQemu` can add as `own.sock`. */
export async function order(box, execute) {
  const monitor = createConnection(join(box.env.PAWL_HOME, 'workspaces/1/vm/running/own.sock')).resume()
  monitor.write(`{"execute": "qmp_capabilities"}\n${JSON.stringify({ execute })}\n`)
  await once(monitor, 'close')
}
