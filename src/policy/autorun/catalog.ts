// Lists the files from which programs on the host take commands and run them without asking. Apply holds back risky
// changes to these files. This module is only data.

/**
 * Says which of a tool's settings are risky. Each pattern is tested against a setting's dotted name, such as
 * `permissions.allow`. A setting that no pattern matches is harmless.
 */
export interface SettingsRules {
  /** Commands and permissions. Adding or altering one is held back, and removing one is not. */
  grants?: RegExp
  /** Like `grants`, but only if the value is text. A boolean or a number cannot name a program. */
  programs?: RegExp
  /** Prohibitions. Removing one is held back, and adding one is not. */
  limits?: RegExp
  /** Any change to these is held back, because the default may be the looser choice. */
  modes?: RegExp
  /** Exceptions to `grants`, `programs` and `COMMAND_WORDS`. */
  harmless?: RegExp
  /** Matches values that run a command, whichever setting holds them. */
  values?: RegExp
  /** The dotted name of a list of tasks. Only the tasks that start automatically count. */
  tasks?: string
}

export interface Source {
  tool: string
  /**
   * Globs, relative to a directory that the tool is opened in. `**` matches every file below, at any depth, whose name
   * ends with the text after it.
   */
  files: string[]
  /** Where the user's own settings are, relative to the home directory. */
  home?: string[]
  /** Absent if the files are code, in which every change counts. */
  rules?: SettingsRules
}

/** In any tool, a text setting whose name has one of these words is treated as a command. */
export const COMMAND_WORDS = /\b(commands?|cmd|helper|hooks?|exec|executables?|binary|interpreter)\b/

const EVERYTHING: SettingsRules = { grants: /^/, harmless: /^(\$schema|version)$/ }

const VS_CODE: SettingsRules = {
  grants:
    /(^|\.)(mcp|tasks|chat\.tools)\.|terminal\.(integrated\.\w*profile|external)|eslint\.options|auto-?approv|allowAutomaticTasks|workspace\.trust|permission/i,
  programs: new RegExp(
    [
      '(path|paths|bin|home|sdk|runtime|runtimes|program|(?<!java|type)script|npm$|shell|tools?|args|argv|arguments',
      '|flags|env|envfile|environment|plugins?|plugins?locations|wrapper|runner|linter|server|configfile)(\\.|$)',
    ].join(''),
    'i',
  ),
  harmless:
    /^(settings\.)?(\[[^.]*\]\.)?((editor|files|search|explorer|workbench|window|cSpell|launch|folders|extensions)\.|(emmet|tailwindCSS)\.includeLanguages\.|python\.(analysis\.|languageServer$)|C_Cpp\.default\.includePath$|(yaml|json)\.schemas)/,
}

const MISE_FILES = ['{,.}mise{,.*}.toml', '.rtx.toml', '{,.}mise/config{,.*}.toml', '{,.}mise/conf.d/*.toml']

export const SOURCES: Source[] = [
  {
    tool: 'Claude Code',
    files: ['.claude/settings.json', '.claude/settings.local.json'],
    home: ['.claude/settings.json'],
    rules: {
      grants:
        /^(hooks|env|permissions|statusLine|mcpServers|enable\w*(Mcp\w*|Plugins)|\w*Marketplaces|pluginConfigs|allowed\w+|skip\w*Permission\w*|autoMode|\w+(AuthRefresh|CredentialExport|Wrapper))(\.|$)/,
      limits: /^(permissions\.(deny|ask|disable\w+)|disabledMcpjsonServers|deniedMcpServers|disableAllHooks)(\.|$)/,
      modes: /^(sandbox|permissions\.defaultMode)(\.|$)/,
    },
  },
  {
    tool: 'Claude Code',
    files: ['.claude/agents/**.md', '.claude/commands/**.md', '.claude/skills/**.md'],
    rules: {
      grants: /^(hooks|mcpServers|allowed-tools|permissionMode)(\.|$)/,
      limits: /^disallowedTools$/,
      harmless: /^metadata(\.|$)/,
    },
  },
  {
    // A skill's directory can be a plugin.
    tool: 'Claude Code',
    files: ['hooks', 'plugin', 'monitors', '.lsp'].map((name) => `.claude/skills/**${name}.json`),
    rules: { grants: /^(hooks|mcpServers|lspServers)(\.|$)/ },
  },
  { tool: 'an agent', files: ['.mcp.json'], rules: EVERYTHING },
  {
    tool: 'Codex',
    files: ['.codex/config.toml', '.codex/hooks.json'],
    home: ['.codex/config.toml', '.codex/hooks.json'],
    rules: {
      grants:
        /(^|\.)(notify|hooks|mcp_servers|model_providers?|\w*base_url|plugins|marketplaces|projects|profile|config_file|\w+_path|features\.\w*hooks)(\.|$)/,
      modes: /(^|\.)(approval\w+|sandbox\w+|\w*permissions|shell_environment_policy)(\.|$)/,
    },
  },
  { tool: 'Codex', files: ['.codex/rules/*.rules'] },
  {
    tool: 'Gemini CLI',
    files: ['.gemini/settings.json'],
    home: ['.gemini/settings.json'],
    rules: {
      grants:
        /^(hooks|mcpServers|mcp|tools\.(allowed|core)|allowedTools|coreTools|\w*[pP]olicyPaths)(\.|$)|includeDirectories/,
      limits: /^(tools\.exclude|excludeTools|mcp\.excluded|hooks(Config)?\.disabled)$/,
      modes: /^(security|hooksConfig\.enabled)(\.|$)|sandbox|autoAccept|approvalMode/i,
    },
  },
  { tool: 'Gemini CLI', files: ['.gemini/.env', '.gemini/sandbox*', '.gemini/policies/**', '.gemini/extensions/**'] },
  {
    tool: 'opencode',
    files: ['opencode.json{,c}', '.opencode/{opencode,tui}.json{,c}', 'tui.json{,c}'],
    home: ['.config/opencode/opencode.json{,c}'],
    rules: {
      grants: /^(plugins?|mcp|formatter|lsp|shell|providers?\..*\.(npm|package|baseURL))(\.|$)/,
      modes: /(^|\.)(permissions?|tools)(\.|$)/,
      // These are prompts, which the user starts by name.
      harmless: /^commands?\./,
    },
  },
  {
    tool: 'opencode',
    files: ['agent', 'agents'].map((name) => `.opencode/${name}/**.md`),
    rules: { modes: /^(permissions?|tools)(\.|$)/ },
  },
  { tool: 'opencode', files: ['plugin', 'plugins', 'tool', 'tools'].map((name) => `.opencode/${name}/**`) },
  // opencode installs these packages when it starts.
  { tool: 'opencode', files: ['.opencode/package.json'], rules: { grants: /^(\w*dependencies|scripts)\./i } },
  {
    tool: 'Cursor',
    files: ['.cursor/{mcp,hooks,worktrees,environment}.json'],
    home: ['.cursor/{mcp,hooks}.json'],
    rules: EVERYTHING,
  },
  {
    tool: 'Cursor',
    files: ['.cursor/cli.json'],
    rules: { grants: /^(permissions|approvalMode|sandbox)/, limits: /^permissions\.deny$/ },
  },
  { tool: 'Cursor', files: ['.cursor/{sandbox,permissions}.json'], rules: { modes: /^/ } },
  { tool: 'VS Code', files: ['.vscode/settings.json'], rules: VS_CODE },
  { tool: 'VS Code', files: ['*.code-workspace'], rules: { ...VS_CODE, tasks: 'tasks.tasks' } },
  { tool: 'VS Code', files: ['.vscode/tasks.json'], rules: { ...EVERYTHING, tasks: 'tasks' } },
  { tool: 'VS Code', files: ['.vscode/mcp.json', '.github/hooks/*.json'], rules: EVERYTHING },
  {
    tool: 'Zed',
    files: ['.zed/settings.json'],
    rules: {
      grants:
        /^(context_servers|agent_servers|dap|node|terminal\.(shell|env))(\.|$)|^lsp\..*(path|env)(\.|$)|^prettier\.plugins/i,
      modes: /always_allow|tool_permissions/,
    },
  },
  { tool: 'Zed', files: ['.zed/tasks.json'], rules: { ...EVERYTHING, tasks: '' } },
  {
    tool: 'a dev container',
    files: ['.devcontainer.json', '.devcontainer/**devcontainer.json'],
    rules: {
      grants: /^(initializeCommand|runArgs|mounts|workspaceMount|privileged|capAdd|securityOpt)(\.|$)/,
      // These run in the container, and not on the host.
      harmless: /^((onCreate|updateContent|post\w+)Command|customizations|features|\w+Env)(\.|$)/,
    },
  },
  {
    // mise trusts a path, and does not ask again when the file there changes.
    tool: 'mise',
    files: [...MISE_FILES, '.config/mise{,.*}.toml', '.config/mise/config{,.*}.toml', '.config/mise/conf.d/*.toml'],
    rules: {
      grants:
        /^(env|env_\w+|dotenv|hooks|watch_files|plugins|settings|\w*alias)(\.|$)|^tools\..*\.(postinstall|path|url)$/,
      harmless: /^tasks\./,
      values: /\bexec\s*\(|^path:/,
    },
  },
  {
    // In a dotfiles project, these files are often symlinks into the project.
    tool: 'your shell',
    files: [],
    home: ['.{profile,bashrc,bash_profile,bash_login,zshenv,zprofile,zshrc}', '.config/fish/config.fish'],
  },
]

/** A program that runs commands from its own files. Those files count once a hook or another command names it. */
export interface Runner {
  named: RegExp
  sources: Source[]
}

export const RUNNERS: Runner[] = [
  {
    named: /\bhook-impl\b|\b(pre[-_]commit|prek)"? run\b/,
    sources: [{ tool: 'pre-commit', files: ['.pre-commit-config.y{,a}ml', 'prek.toml'], rules: EVERYTHING }],
  },
  {
    named: /\blefthook\b/,
    sources: [
      {
        tool: 'lefthook',
        files: ['{,.}', '.config/'].map((start) => `${start}lefthook{,-local}.{yml,yaml,toml,json,jsonc}`),
        rules: EVERYTHING,
      },
      { tool: 'lefthook', files: ['.lefthook{,-local}/**'] },
    ],
  },
  {
    named: /\blint-staged\b/,
    sources: [
      { tool: 'lint-staged', files: ['.lintstagedrc*', 'lint-staged.config.*'] },
      {
        tool: 'lint-staged',
        files: ['package.json'],
        rules: { grants: /^lint-staged\./, harmless: /^(?!lint-staged\.)/ },
      },
    ],
  },
  { named: /^\s*use[ _](flake|nix)\b/m, sources: [{ tool: 'direnv', files: ['{flake,shell,default}.nix'] }] },
]

/**
 * Directories that are not checked. Nobody opens an agent or an editor in them, and packages often ship their authors'
 * settings.
 */
export const DEPENDENCY_DIRECTORIES = new Set(['node_modules', 'site-packages'])

export const GIT_HOOKS =
  /^((pre|post)-(applypatch|commit|receive)|(applypatch|commit|prepare-commit)-msg|pre-(merge-commit|rebase|push|auto-gc)|post-(checkout|merge|update|rewrite|index-change)|update|proc-receive|reference-transaction|push-to-checkout|sendemail-validate|fsmonitor-watchman|p4-[a-z-]+)$/

/** A directory with such a name holds only hooks and their helpers, so all of it counts. */
export const HOOK_DIRECTORY = /(^|[-_.]|git)hooks?(\.d)?$|^\.husky$|^_$/

/** The settings whose value Git runs as part of another command. An alias runs only when the user types it. */
export const GIT_COMMANDS =
  /^(core\.(fsmonitor|editor|pager|askpass|gitproxy)|pager\..*|sequence\.editor|diff\.external|interactive\.difffilter)$|^(?!alias\.).*(command|cmd|hook|\.(clean|smudge|process|textconv|driver|helper|program|uploadpack|receivepack))$/

/** Programs and shell words that run the file which follows them, executable or not. */
export const INTERPRETERS =
  /^(\.|source|source_env\w*|dotenv\w*|(ba|da|z|k|fi)?sh|node|deno|bun|tsx|ts-node|python[\d.]*|uv|ruby|perl|php|lua|pwsh|awk)$/

export const SCRIPT_NAME = /\.((ba|z|fi)?sh|[cm]?[jt]s|py|rb|pl|php|lua|ps1|awk)$/
