// Decides which paths are scratch: files that programs write outside the project for their own use, which nobody would
// miss.
import { type BytePath, segments } from '../model/paths.ts'
import {
  ANY_DEPTH,
  deepestMatch,
  literal,
  type Part,
  type Pattern,
  type Places,
  parsePattern,
  patternProblem,
} from './pattern.ts'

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
  ~/.claude/{CLAUDE.md,settings.json,settings.local.json,keybindings.json,agents,commands,hooks,rules,skills}
  ~/.claude/output-styles ~/.claude/projects/*/memory
  ~/.codex/{AGENTS.md,config.toml,prompts,rules,skills} ~/.gemini/{GEMINI.md,settings.json,commands,extensions}`)

/** What an agent installs for itself. Like its settings, this has nothing that was said to it. */
const AGENT_PROGRAMS = words('~/.claude/{local,plugins} ~/.codex/{packages,plugins} ~/.local/share/opencode/bin')
/**
 * Chats in a directory that a variable has moved, and opencode's list of earlier prompts. These match anywhere, so they
 * must be too exact for a user's own files.
 */
const OTHER_CHATS = words(`
  /**/projects/-*/**/*.jsonl /**/sessions/????/??/??/rollout-*.jsonl /**/archived_sessions/rollout-*.jsonl
  /**/.gemini/tmp/*/chats /**/opencode/opencode.db* ~/.local/state/opencode`)

/**
 * Returns a function that says whether a path may hold what was said to a known agent. Agents change their files often,
 * so this counts all that they keep, except what is known to be harmless.
 */
export function chatFiles(places: Places, moved: BytePath[]): (path: BytePath) => boolean {
  const parse = (text: string): Pattern => parsePattern(text, places)
  const own = [...AGENT_BOOKKEEPING.filter((text) => !text.startsWith('~/.config/')), ...OTHER_CHATS].map(parse)
  const chats = [...own, ...moved.map(literal)]
  const kept = [...[...AGENT_SETTINGS, ...AGENT_PROGRAMS].map(parse), literal(places.home), literal(places.project)]
  return (path) => {
    const names = segments(path)
    return deepest(chats, names) > deepest(kept, names)
  }
}

function deepest(patterns: Pattern[], names: BytePath[]): number {
  return Math.max(...patterns.map(({ parts }) => deepestMatch(parts, names)))
}

/** What an editor installs and keeps on the machine that it connects to. */
export const EDITOR_SERVERS = words(`
  ~/.{vscode,vscodium,cursor,windsurf,positron,trae,kiro,antigravity}-server{,-insiders} ~/.vscode/cli ~/.vscode-cli
  ~/.zed_server ~/.local/share/zed/{logs,server_state,languages,node,remote_extensions,prettier,debug_adapters}`)

export const SCRATCH = [TEMPORARY_DIRECTORIES, CACHES, PACKAGE_STORES, LOGS, AGENT_BOOKKEEPING, EDITOR_SERVERS].flat()

/** Explains why `text` cannot be listed under `scratch:`, or returns undefined if it can. */
export function scratchProblem(text: string): string | undefined {
  const isOutside = /^~?\/+[^/]/.test(text)
  return (
    patternProblem(text) ??
    (isOutside ? undefined : '`scratch` lists paths outside the project, below `~/` or `/`; in the project, use `skip`')
  )
}

export class ScratchPaths {
  private readonly scratch: Pattern[]
  private readonly kept: Pattern[]

  /** `directories` has further paths, which are not read as patterns. */
  constructor(places: Places, patterns: string[], directories: BytePath[] = []) {
    const parse = (text: string): Pattern => parsePattern(text, places)
    this.scratch = [...patterns.map(parse), ...directories.map(literal)]
    this.kept = [...AGENT_SETTINGS.map(parse), literal(places.home), literal(places.project)]
  }

  /**
   * Whether an absolute path is scratch. The innermost match decides, so a home directory or a project below /tmp is
   * not scratch, but a cache in that home directory is.
   */
  has(path: BytePath): boolean {
    const names = segments(path)
    return deepest(this.scratch, names) > deepest(this.kept, names)
  }

  /** Whether `has` may give another answer for something below `path` than for `path` itself. */
  mayDifferBelow(path: BytePath): boolean {
    const names = segments(path)
    return (this.has(path) ? this.kept : this.scratch).some(({ parts }) => mayMatchBelow(parts, names))
  }
}

function mayMatchBelow(parts: Part[], names: BytePath[]): boolean {
  const anyDepth = parts.indexOf(ANY_DEPTH)
  if (anyDepth < 0 && parts.length <= names.length) return false
  return deepestMatch(parts.slice(0, anyDepth < 0 ? names.length : Math.min(anyDepth, names.length)), names) >= 0
}
