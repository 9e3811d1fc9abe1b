import { accessSync, constants, statSync } from 'node:fs'
import { join } from 'node:path'
import { tolerate, VANISHED } from '../../model/errors.ts'

/** The first executable file of that name. */
export function findProgram(name: string, directories: string[]): string | undefined {
  const isProgram = (path: string): boolean =>
    tolerate([...VANISHED, 'EACCES'], () => accessSync(path, constants.X_OK) ?? statSync(path).isFile()) ?? false
  return directories.map((directory) => join(directory, name)).find(isProgram)
}
