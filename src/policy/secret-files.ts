// Which of a project's files are secrets, going by their names and their first bytes.
import picomatch from 'picomatch'
import { type BytePath, nameOf, parentOf, segments } from '../model/paths.ts'
import { KiB } from '../model/units.ts'
import { DEPENDENCY_DIRECTORIES, ENV_EXAMPLES, ENV_FILES, FIXTURE_DIRECTORIES, SECRET_FILES } from './defaults.ts'
import { withoutCredentials } from './settings-files.ts'

const anyOf = (globs: string[]): RegExp =>
  new RegExp(globs.map((glob) => picomatch.makeRe(glob, { dot: true }).source).join('|'), 'is')
const [ENV_FILE, ENV_EXAMPLE, SECRET_FILE] = [anyOf(ENV_FILES), anyOf(ENV_EXAMPLES), anyOf(SECRET_FILES)]
const IN_DEPENDENCIES = new RegExp(`(^|/)(${['.git', ...DEPENDENCY_DIRECTORIES].join('|').replaceAll('.', '\\.')})/`)
const SECRET_PATH =
  /(^|\/)(\.git\/(credentials|config(~|\.(bak|old|orig)))|\.docker\/config\.json|\.terraform\/terraform\.tfstate)$/
const BACKUP = /^\.(.+)\.sw[a-p]$|^#(.+)#$|^(.+?)(?:~|\.(?:bak|backup|old|orig|save))$/
/**
 * Code and media files, which are skipped. Builds make thousands of them, and no tool saves a key under such a name.
 */
const CODE_OR_MEDIA =
  /\.([cm]?[jt]sx?|map|css|html?|md|py[ci]?|r[bs]|go|java|class|kt|cs|[ch](pp|c)?|[doa]|so|obj|rlib|rmeta|svg|png|jpe?g|gif|webp|woff2?)$/
const PRIVATE_KEY = /-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----|^AGE-SECRET-KEY-1|^PuTTY-User-Key-File-/m
/** Settings of package managers for which pawl has no placeholders. */
const MAY_HOLD_LOGIN =
  /(^|\/)(\.npmrc.+|\.yarnrc(\.yml)?|bunfig\.toml|pip\.conf|nuget\.config|auth\.(json|toml)|\.bundle\/config)$/i

/** The size limit for checking a file's content. A key, or a service account file that holds one, is smaller. */
export const LARGEST_KEY_FILE = 32 * KiB

/**
 * Classifies a file by its path relative to the project. An `env` file is closed even if Git tracks it, and a `secret`
 * file only if it is untracked. An `unknown` file is closed if it is untracked and `holdsSecret` is true.
 */
export function kindOfFile(path: BytePath): 'env' | 'secret' | 'unknown' | undefined {
  if (SECRET_PATH.test(path)) return 'secret'
  if (IN_DEPENDENCIES.test(path)) return undefined
  const name = nameOf(path)
  if (ENV_EXAMPLE.test(name)) return undefined
  if (ENV_FILE.test(name))
    return segments(parentOf(path)).some((each) => FIXTURE_DIRECTORIES.includes(each)) ? 'secret' : 'env'
  if (CODE_OR_MEDIA.test(name)) return undefined
  const original = BACKUP.exec(name)?.slice(1).find(Boolean)
  return SECRET_FILE.test(name) || (original && SECRET_FILE.test(original)) ? 'secret' : 'unknown'
}

export function holdsSecret(path: BytePath, text: string): boolean {
  return PRIVATE_KEY.test(text) || (MAY_HOLD_LOGIN.test(path) && withoutCredentials(text, path) !== text)
}

export function isInDependencies(path: BytePath): boolean {
  return IN_DEPENDENCIES.test(path)
}
