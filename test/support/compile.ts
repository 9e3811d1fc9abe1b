import { join } from 'node:path'

/** Compiles one of the C programs in this directory into the playground's `bin`, and returns its path. */
export function compile(box, name) {
  const program = join(box.root, 'bin', name)
  box.host(`cc -o '${program}' '${join(import.meta.dirname, name)}.c'`)
  return program
}
