import { hash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { errnoOf } from '../../model/errors.ts'
import type { Env } from '../../model/programs.ts'

/** A shell changes these from one command to the next. Any other variable may matter to a `credential_process`. */
const VOLATILE = ['_', 'OLDPWD', 'SHLVL']

/** A digest of a caller's variables and AWS files. Callers with the same digest may share their keys. */
export async function awsFingerprint(env: Env): Promise<string> {
  const variables = Object.entries(env).filter(([name]) => !VOLATILE.includes(name))
  const files = [env.AWS_CONFIG_FILE || '~/.aws/config', env.AWS_SHARED_CREDENTIALS_FILE || '~/.aws/credentials']
  const read = (file: string): Promise<unknown> => {
    const path = file.startsWith('~/') ? (env.HOME || homedir()) + file.slice(1) : resolve(env.PWD ?? '/', file)
    return readFile(path, 'latin1').catch(errnoOf)
  }
  return hash('sha256', JSON.stringify([variables.sort(), await Promise.all(files.map(read))]))
}
