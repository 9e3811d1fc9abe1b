// The programs that the VM engine needs on the host.
import { accessSync, constants, statSync } from 'node:fs'
import { delimiter, isAbsolute, join } from 'node:path'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'

const PACKAGES = {
  'qemu-system-x86_64': 'qemu-system-x86',
  mmdebstrap: 'mmdebstrap debian-archive-keyring uidmap',
  newuidmap: 'uidmap',
}

/** Its path. */
export function needTool(name: keyof typeof PACKAGES): string {
  if (process.arch !== 'x64')
    throw new PawlError('unsupported', `the VM engine needs an x86-64 host, and this one is ${process.arch}`)
  const isProgram = (path: string): boolean =>
    tolerate([...VANISHED, 'EACCES'], () => accessSync(path, constants.X_OK) ?? statSync(path).isFile()) ?? false
  const directories = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute)
  const found = directories.map((directory) => join(directory, name)).find(isProgram)
  if (found) return found
  throw new PawlError('unsupported', `the VM engine needs ${name}, which is not on the daemon's PATH`, {
    hint: `on Debian and Ubuntu: \`sudo apt-get install ${PACKAGES[name]}\``,
  })
}
