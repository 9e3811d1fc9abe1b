// The programs that the VM engine needs on the host.

import { delimiter, isAbsolute } from 'node:path'
import { findProgram } from '../../linux/processes/programs.ts'
import { PawlError } from '../../model/errors.ts'

const PACKAGES = {
  'qemu-system-x86_64': 'qemu-system-x86',
  mmdebstrap: 'mmdebstrap uidmap',
  newuidmap: 'uidmap',
}

/** Returns the path of a program, or throws with a hint on how to install it. */
export function needTool(name: keyof typeof PACKAGES): string {
  if (process.arch !== 'x64')
    throw new PawlError('unsupported', `the VM engine needs an x86-64 host, and this one is ${process.arch}`, {
      hint: 'use the native engine, which is the default',
    })
  const found = findProgram(name, (process.env.PATH ?? '').split(delimiter).filter(isAbsolute))
  if (found) return found
  throw new PawlError('unsupported', `the VM engine needs ${name}, which is not on the daemon's PATH`, {
    hint: `on Debian and Ubuntu: \`sudo apt-get install ${PACKAGES[name]}\``,
  })
}
