// Preloaded into a daemon: after the Nth rename of an apply's journal, runs the shell script that MEDDLE has for N.
const { spawnSync } = require('node:child_process')
const koffi = require('koffi')

const scripts = JSON.parse(process.env.MEDDLE)
const libc = koffi.load(null)
let renames = 0

function declare(prototype) {
  const call = libc.func(prototype)
  if (!prototype.includes('tofd')) return call
  return (...args) => {
    const result = call(...args)
    const script = scripts[++renames]
    if (script) spawnSync('sh', ['-c', script], { stdio: 'inherit' })
    return result
  }
}
require.cache[require.resolve('koffi')].exports = { ...koffi, default: undefined, load: () => ({ func: declare }) }
