// A site on a small disk of its own, whose processes can be killed and whose disk can be filled.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readdirSync, readFileSync, rmSync, statfsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { connect } from '../../../dist/index.js'
import { CACHE, VM_POLICY } from '../guest-image.js'
import { eventually, PATIENCE_MS, Site } from './site.js'

const BIN = fileURLToPath(new URL('../../../bin/pawl.cjs', import.meta.url))
const PROGRAMS = {
  daemon: /daemon\.cjs/,
  supervisor: /^pawl supervisor|^[^\0]*node\0.*supervisor\.cjs/,
  qemu: /^[^\0]*qemu-system/,
}

export class LocalSite extends Site {
  constructor(root, isVm) {
    super()
    Object.assign(this, { root, isVm, project: join(root, 'home/app'), data: join(root, 'data') })
    this.env = { PATH: process.env.PATH, HOME: join(root, 'home'), PAWL_HOME: this.data, XDG_CACHE_HOME: CACHE }
    execFileSync('mount', ['-n', '-t', 'tmpfs', '-o', `size=${isVm ? '4g' : '96m'}`, 'none', root])
    this.mounts = readFileSync('/proc/self/mountinfo', 'utf8')
    mkdirSync(this.project, { recursive: true })
    this.writeProject(isVm ? VM_POLICY : '')
    // The SDK hands this process's environment on.
    process.env = this.env
  }

  async open() {
    await this.cli('trust').ended
    this.pawl = await connect()
    await this.createWorkspaces()
  }

  host(script) {
    return execFileSync('sh', ['-ec', script], { cwd: this.project, env: this.env, encoding: 'utf8' })
  }

  cli(...args) {
    const child = spawn(BIN, args, { cwd: this.project, env: this.env, stdio: ['ignore', 'pipe', 'pipe'] })
    const hung = setTimeout(PATIENCE_MS, undefined, { ref: false }).then(() => assert.fail(`pawl ${args[0]} hangs`))
    const ended = Promise.all([once(child, 'close'), child.stdout.toArray(), child.stderr.toArray()]).then(
      ([[status], stdout, stderr]) => ({ status, stdout: stdout.join(''), stderr: stderr.join('') }),
    )
    return { child, ended: Promise.race([ended, hung]) }
  }

  /** All in the namespace but its first process and this one, as `[pid, command line]`. */
  processes() {
    const pids = readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid > 1 && pid !== process.pid)
    return pids.flatMap((pid) => {
      try {
        return [[pid, readFileSync(`/proc/${pid}/cmdline`, 'utf8')]]
      } catch {
        return []
      }
    })
  }

  victims(kind) {
    return this.processes().flatMap(([pid, line]) => (PROGRAMS[kind].test(line) ? pid : []))
  }

  fillDisk(sparing) {
    const { bavail, bsize } = statfsSync(this.root)
    this.host(
      `fallocate -l ${Math.max(1, bavail * bsize - sparing)} ../../filler 2> /dev/null || cat /dev/zero > ../../filler 2> /dev/null || :`,
    )
  }

  async recover() {
    rmSync(join(this.root, 'filler'), { force: true })
    // A workspace may have mounted the filler, and takes a moment to let go of it.
    await eventually(() => {
      const { bavail, blocks } = statfsSync(this.root)
      assert.ok(bavail > blocks / 4, 'the deleted file still fills the disk')
    })
    return super.recover()
  }

  async close() {
    for (const workspace of [this.main, this.side]) await workspace.remove({ force: true })
    await this.cli('daemon', 'stop').ended
    await eventually(() => assert.deepEqual(this.processes(), []))
    assert.equal(readFileSync('/proc/self/mountinfo', 'utf8'), this.mounts)
    assert.equal(this.host('cd "$PAWL_HOME"; find tmp workspaces deltas -mindepth 1'), '')
    execFileSync('umount', ['-n', '-l', this.root])
  }
}
