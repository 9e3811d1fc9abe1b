// Finds the files that a command or a script names. It reads the text and runs nothing, so it misses computed names.
import { nameOf } from '../../model/paths.ts'
import { INTERPRETERS, SCRIPT_NAME } from './catalog.ts'

export interface Named {
  /** Absolute, below `~/`, or relative to the command's or the script's directory. */
  path: string
  /** Whether an interpreter reads the file. Any other file runs only if it is executable. */
  isInterpreted: boolean
}

const COMMENT = /^\s*(#|\/\/).*/gm
const HOME = /\$HOME\b|\$\{(env:HOME|HOME|userHome)\}/g
/** An expansion that starts a path, such as `$CLAUDE_PROJECT_DIR`, `${workspaceFolder}` or `$(dirname "$0")`. */
const DIRECTORY = /(\$\w+|\$\{[^{}]*\}|\{\{[^{}]*\}\}|\$\((?:[^()]|\([^()]*\))*\)|`[^`\n]*`)(?="?\/)/g
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s"'<>=])+/g
const CD = /\bcd +([\w./"'-]+)/g
const IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?\/[^"'\n]+)["']/g
const PACKAGE_SCRIPT = /\b(?:npm|pnpm|yarn|bun)(?: +-\S+)*(?: +run(?:-script)?)?(?: +-\S+)* +([\w:.-]+)/g

export function filesNamedBy(text: string): Named[] {
  const code = text.replace(COMMENT, '')
  const commands = code.replaceAll('\\\n', ' ').replace(HOME, '~').replace(DIRECTORY, '.')
  const imports = [...code.matchAll(IMPORT)].flatMap(([, path = '']) =>
    ['', '.js', '.ts', '/index.js'].map((ending) => ({ path: path + ending, isInterpreted: true })),
  )
  const named = inCommands(commands)
  const entered = new Set([...commands.matchAll(CD)].map(([, directory = '']) => unquoted(directory)))
  const relative = named.filter(({ path }) => !/^[/~]/.test(path))
  const moved = [...entered].flatMap((directory) =>
    relative.map((file) => ({ ...file, path: `${directory}/${file.path}` })),
  )
  return [...named, ...moved, ...imports]
}

/** The names of the scripts in `package.json` that a command runs, as in `npm run lint`. */
export function packageScriptsNamedBy(text: string): string[] {
  return [...text.replace(COMMENT, '').matchAll(PACKAGE_SCRIPT)].map(([, name = '']) => name)
}

function inCommands(text: string): Named[] {
  return text.split(/[\n;|&()`]/).flatMap((command) => {
    const words = (command.match(WORD) ?? []).map(unquoted)
    let [hasInterpreter, wantsFile] = [false, false]
    return words.flatMap((word, at): Named[] => {
      const module = hasInterpreter && words[at - 1] === '-m' ? word.replaceAll('.', '/') : undefined
      if (module) return ['.py', '/__main__.py'].map((ending) => ({ path: module + ending, isInterpreted: true }))
      if (word === '' || word.startsWith('-')) return []
      const isInterpreted = wantsFile || ((hasInterpreter || at === 0) && SCRIPT_NAME.test(word))
      // `.` is also a directory, as in `eslint . src`.
      wantsFile = INTERPRETERS.test(nameOf(word)) && (word !== '.' || /^(then|do|else|\{|)$/.test(words[at - 1] ?? ''))
      hasInterpreter ||= wantsFile
      const own = isInterpreted || word.includes('/') ? [{ path: word, isInterpreted }] : []
      // A quoted word may be a command itself, as after `sh -c`.
      return /\s/.test(word) && word.length < command.length ? [...own, ...inCommands(word)] : own
    })
  })
}

/** Removes a word's shell quoting, and the `!` with which Git's config marks a shell command. */
function unquoted(word: string): string {
  return word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, '$1$2$3').replace(/^!/, '')
}
