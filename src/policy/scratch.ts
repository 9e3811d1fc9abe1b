// Decides which paths are scratch: files that programs write outside the project for their own use, which nobody would
// miss.
import { type BytePath, innermost, segments } from '../model/paths.ts'
import { deepestMatch, literal, type Places, parsePattern } from './pattern.ts'

const words = (text: string): string[] => text.trim().split(/\s+/)

export const TEMPORARY_DIRECTORIES = ['/tmp', '/var/tmp']

const CACHES = words(`
  /var/cache /var/lib/apt/lists ~/.cache ~/.ccache ~/.node-gyp ~/.nv ~/.zcompdump* ~/.wget-hsts
  ~/.config/go/telemetry ~/.config/configstore/update-notifier-* ~/.local/share/virtualenv`)

const PACKAGE_STORES = words(`
  ~/.npm ~/.pnpm-store ~/.local/share/pnpm/store ~/.yarn/berry ~/.bun/install/cache
  ~/.cargo/registry ~/.cargo/git ~/.cargo/.global-cache* ~/.cargo/.package-cache* ~/.rustup/downloads ~/.rustup/tmp
  ~/go/pkg ~/.m2/repository ~/.m2/wrapper ~/.ivy2/cache ~/.gradle/{caches,daemon,native,notifications,wrapper,.tmp}
  ~/.nuget/packages ~/.local/share/NuGet ~/.bundle/cache ~/.gem/specs ~/.local/share/gem/specs ~/.composer/cache
  ~/.conda/pkgs ~/.pub-cache ~/.hex/packages ~/.cabal/packages ~/.stack/pantry`)

const LOGS = words(`
  /var/log ~/.local/state ~/.*_history ~/.lesshst ~/.viminfo ~/.local/share/fish/fish_history`)

const AGENT_BOOKKEEPING = words(`
  ~/.claude ~/.claude.json* ~/.codex ~/.gemini ~/.local/share/opencode
  ~/.config/opencode/{node_modules,package.json,package-lock.json,bun.lock,.gitignore}`)

/** The files inside `AGENT_BOOKKEEPING` that a person or an agent writes on purpose. They are not scratch. */
const AGENT_SETTINGS = words(`
  ~/.claude/{CLAUDE.md,settings.json,keybindings.json,agents,commands,hooks,rules,skills} ~/.claude/projects/*/memory
  ~/.codex/{AGENTS.md,config.toml,prompts,rules,skills} ~/.gemini/{GEMINI.md,settings.json,commands,extensions}`)

const SCRATCH = [...TEMPORARY_DIRECTORIES, ...CACHES, ...PACKAGE_STORES, ...LOGS, ...AGENT_BOOKKEEPING]

/**
 * Returns a function that tests whether an absolute path is scratch. The innermost match decides, so a home directory
 * or a project below /tmp is not scratch, but a cache in that home directory is. `further` lists more scratch
 * directories.
 */
export function scratchTest(places: Places, further: BytePath[] = []): (path: BytePath) => boolean {
  const scratch = [...SCRATCH.map((text) => parsePattern(text, places)), ...further.map(literal)]
  const kept = AGENT_SETTINGS.map((text) => parsePattern(text, places))
  return (path) => {
    const names = segments(path)
    const place = innermost([places.home, places.project], (each) => each, path)
    const depths = kept.map(({ parts }) => deepestMatch(parts, names))
    const keptDepth = Math.max(place === undefined ? -1 : segments(place).length, ...depths)
    return scratch.some(({ parts }) => deepestMatch(parts, names) > keptDepth)
  }
}
