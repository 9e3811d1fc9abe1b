// How long a save on the host takes to reach a program that watches the file with inotify.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'

const FILE = 'text/area0/part0/file0.txt'
/** The target is 10 times the native delay or 100 ms, so a shorter native delay counts as this. */
const LEAST_NATIVE_MS = 10
/** The time between two saves. It is longer than the second for which pawl looks for changes more often. */
const PAUSE_MS = 1200

/** Prints the file's content and the time whenever the file has changed. */
const WATCHER = `const show = () => console.log(fs.readFileSync('${FILE}', 'utf8').trim(), performance.timeOrigin + performance.now())
  fs.watch(path.dirname('${FILE}'), show); console.log('up'); process.stdin.on('end', process.exit).resume()`

export async function saveToWatcher({ bin, data, pawl }, { project, bare, env, sh }) {
  pawl('create', 'watching', '--follow')
  const node = [process.execPath, '-e', WATCHER]
  const inside = await watching(project, [bin, 'run', '-w', 'watching', '--', ...node], { ...env, PAWL_HOME: data })
  const native = await watching(bare, node, env)
  const prepare = () => setTimeout(PAUSE_MS)
  return {
    pawl: { prepare, work: async () => ({ ms: await inside.save() }) },
    other: { prepare, work: async () => ({ ms: Math.max(LEAST_NATIVE_MS, await native.save()) }) },
    async done() {
      await Promise.all([inside.end(), native.end()])
      pawl('rm', 'watching', '--force')
      for (const directory of [project, bare]) sh(directory, `git checkout -q ${FILE}`)
    },
  }
}

async function watching(cwd, [program, ...args], env) {
  const child = spawn(program, args, { cwd, env, stdio: ['pipe', 'pipe', 'ignore'] })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  const after = async (word) => {
    for (;;) {
      const { done, value } = await lines.next()
      if (done) throw new Error(`the watcher ended before it printed ${word}`)
      if (value.split(' ')[0] === word) return Number(value.split(' ')[1])
    }
  }
  await after('up')
  let saves = 0
  return {
    async save() {
      const start = performance.timeOrigin + performance.now()
      writeFileSync(join(cwd, FILE), `save-${++saves}\n`)
      return (await after(`save-${saves}`)) - start
    },
    end: () => once(child.stdin.end() && child, 'close'),
  }
}
