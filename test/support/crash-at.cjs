// Preloaded into a daemon: kills it at the Nth action of an apply's journal, and says which that was.
const fs = require('node:fs')
const koffi = require('koffi')
const { DatabaseSync } = require('@photostructure/sqlite')

const { writeSync } = fs
let left = Number(process.env.CRASH_AT)
let journalOpen = false

function counted(name, original) {
  return function (...args) {
    if (journalOpen && left-- === 0) {
      writeSync(1, `crashed before ${name}\n`)
      process.kill(process.pid, 'SIGKILL')
    }
    return original.apply(this, args)
  }
}

for (const name of [
  'writeFileSync',
  'mkdirSync',
  'ftruncateSync',
  'chmodSync',
  'fsyncSync',
  'unlinkSync',
  'rmdirSync',
]) {
  fs[name] = counted(name, fs[name])
}

const libc = koffi.load(null)
const declare = (prototype) =>
  /tofd|syncfs/.test(prototype)
    ? counted(prototype.includes('tofd') ? 'rename' : 'syncfs', libc.func(prototype))
    : libc.func(prototype)
require.cache[require.resolve('koffi')].exports = { ...koffi, default: undefined, load: () => ({ func: declare }) }

function countedStatement(sql, statement) {
  const run = counted(sql.split(' ')[0], (...values) => statement.run(...values))
  return {
    run(...values) {
      const result = run(...values)
      if (sql !== 'COMMIT') journalOpen = sql.startsWith('INSERT')
      return result
    },
  }
}

function CountedDatabase(file) {
  const database = new DatabaseSync(file)
  const prepare = database.prepare.bind(database)
  const isCounted = (sql) => /^(COMMIT|INSERT.*journals|DELETE FROM journals)/.test(sql)
  const value = (sql) => (isCounted(sql) ? countedStatement(sql, prepare(sql)) : prepare(sql))
  return Object.defineProperty(database, 'prepare', { value })
}
require.cache[require.resolve('@photostructure/sqlite')].exports = { DatabaseSync: CountedDatabase }
