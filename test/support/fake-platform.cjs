// Preloaded into Node, it looks like the system in FAKE_PLATFORM as far as that can be faked. Paths are still Linux's.
const fs = require('node:fs')
const Module = require('node:module')
const os = require('node:os')

const platform = process.env.FAKE_PLATFORM
const isWindows = platform === 'win32'
Object.defineProperty(process, 'platform', { value: platform })
Object.defineProperty(process, 'arch', { value: isWindows ? 'x64' : 'arm64' })
for (const name of ['getuid', 'geteuid', 'getgid', 'getegid', 'getgroups']) delete process[name]

const signals = { ...os.constants.signals, SIGUSR1: 30, SIGUSR2: 31, SIGSTOP: 17, SIGTSTP: 18, SIGCONT: 19 }
const { SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGWINCH } = signals
const constants = { ...os.constants, signals: isWindows ? { SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGWINCH } : signals }
const load = Module._load
Module._load = (name, ...rest) => (name === 'node:os' ? { ...os, constants } : load(name, ...rest))

process.dlopen = (_module, file) => {
  throw new Error(`${file} is a native library`)
}

for (const functions of [fs, fs.promises])
  for (const [name, real] of Object.entries(Object.getOwnPropertyDescriptors(functions)))
    if (/^(access|exists|l?stat|open|read(File|dir|link))(Sync)?$/.test(name))
      functions[name] = (path, ...rest) =>
        real.value(typeof path === 'string' ? path.replace(/^\/(proc|sys)\b/, '/absent') : path, ...rest)
Module.syncBuiltinESMExports()
