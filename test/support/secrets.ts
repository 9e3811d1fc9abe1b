// Dummy secrets, and the search for them.
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, resolve } from 'node:path'

export const SECRET = 'dummy7secret4value9012'
/** Matches it, and does not put it into the command line that pawl records. */
export const SECRET_PATTERN = 'dummy7.ecret4'
export const PRIVATE_KEY = `-----BEGIN PRIVATE KEY-----\n${SECRET}\n-----END PRIVATE KEY-----\n`

/** Writes files on the host. A path is below `~`, or relative to the project. */
export function plant(box, files) {
  for (const [name, text] of Object.entries(files)) {
    const path = resolve(box.project, name.replace(/^~/, box.home))
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, text)
  }
  box.planted = [...(box.planted ?? []), ...Object.keys(files).map((name) => name.replace(/^~/, box.home))]
  return box
}

/** The files in which a command finds the secret: among those that were planted, and anywhere in the home directory. */
export function readable(box, ...flags) {
  const search = `grep -Rls ${SECRET_PATTERN} -- "$@" || true; grep -rls ${SECRET_PATTERN} ~ || true`
  const found = box.ok('run', ...flags, '--', 'sh', '-c', search, 'sh', ...box.planted).split('\n')
  return [...new Set(found.filter(Boolean).map((path) => path.replace(`${box.project}/`, '')))].sort()
}
