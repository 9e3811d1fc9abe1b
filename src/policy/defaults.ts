// The lists behind the default rules. Of the home directory's hidden entries, a command gets only those listed here.

const words = (text: string): string[] => text.trim().split(/\s+/)
const inside = (directory: string, names: string): string[] => words(names).map((name) => `${directory}/${name}`)

/**
 * The files with an agent's logins, for its provider and MCP servers. The `*` also covers temporary files and backups.
 */
const CLAUDE_LOGINS = '.credentials.json*'
const CODEX_LOGINS = '{auth,.credentials}.json*'
const GEMINI_LOGINS = '{oauth_creds,gemini-credentials,mcp-oauth-tokens,a2a-oauth-tokens}.json*'

/** Credentials that a user may want to let a command use. They have the rule `ask`. */
export const CREDENTIALS = [
  ...inside(
    '~',
    `.ssh .gnupg .password-store .aws .azure .kube .oci .boto .s3cfg .vault-token .terraformrc .fly/config.yml .netlify
    .netrc* _netrc .git-credentials* .pgpass .my.cnf .pypirc .docker/config.json .cargo/credentials* .gem/credentials
    .terraform.d/credentials.tfrc.json .m2/settings-security.xml .composer/auth.json .cache/huggingface/token
    .cache/huggingface/stored_tokens .pulumi/credentials.json .databrickscfg
    .stack/upload .pub-cache/credentials.json .julia/servers .dotnet/corefx/cryptography .platformio/appstate.json
    bin/.env .local/bin/.env .env .env[.~_-]*`,
  ),
  ...inside('~/.claude', CLAUDE_LOGINS),
  ...inside('~/.codex', CODEX_LOGINS),
  ...inside('~/.gemini', GEMINI_LOGINS),
  ...inside(
    '~/.config',
    `gcloud doctl hcloud rclone op sops gh/hosts.yml glab-cli hub git/credentials* containers/auth.json
    composer/auth.json pypoetry/auth.toml helm/registry`,
  ),
  ...inside('~/.local/share', 'gem/credentials uv/credentials opencode/auth.json* opencode/mcp-auth.json*'),
]

/** The parts of `CREDENTIALS` that are not secret. */
export const PUBLIC_PARTS = [
  ...inside('~/.ssh', 'config config.d known_hosts* allowed_signers *.pub'),
  ...inside('~/.gnupg', 'gpg.conf pubring.* trustdb.gpg'),
]

/** Variables that relocate credentials, each with the credentials' path relative to the variable's value. */
export const CREDENTIAL_VARIABLES: Record<string, string> = {
  ...Object.fromEntries(
    words(`KUBECONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE CLOUDSDK_CONFIG
      GOOGLE_APPLICATION_CREDENTIALS AZURE_CONFIG_DIR GNUPGHOME PASSWORD_STORE_DIR NETRC PGPASSFILE REGISTRY_AUTH_FILE
      RCLONE_CONFIG SOPS_AGE_KEY_FILE TF_CLI_CONFIG_FILE ANSIBLE_VAULT_PASSWORD_FILE OCI_CLI_CONFIG_FILE HF_TOKEN_PATH
      TALOSCONFIG`).map((name) => [name, '']),
  ),
  DOCKER_CONFIG: 'config.json',
  GH_CONFIG_DIR: 'hosts.yml',
  CARGO_HOME: 'credentials*',
  COMPOSER_HOME: 'auth.json',
  HF_HOME: '{token,stored_tokens}',
  CLAUDE_CONFIG_DIR: CLAUDE_LOGINS,
  CODEX_HOME: CODEX_LOGINS,
  GEMINI_CLI_HOME: `.gemini/${GEMINI_LOGINS}`,
}

/**
 * The directories in which agents keep their chats and state. Each session is given its own part of them, so they do
 * not get the rule `ask` as other folders in the home directory do.
 */
export const AGENT_DIRECTORIES = [
  ...inside('~', '.claude .codex .gemini'),
  ...['~/.config', '~/.cache', '~/.local/share', '~/.local/state'].map((directory) => `${directory}/opencode`),
]

/** Variables that relocate one of `AGENT_DIRECTORIES`, each with its path relative to the variable's value. */
export const AGENT_VARIABLES: Record<string, string> = {
  CLAUDE_CONFIG_DIR: '',
  CODEX_HOME: '',
  GEMINI_CLI_HOME: '.gemini',
}

/**
 * Histories, browser profiles, keyrings, and agents' settings, which can hold tokens. They stay hidden even if a rule
 * shows the directory that contains them.
 */
export const PRIVATE = [
  ...inside(
    '~',
    `.*_history .*-history .history .histfile .zhistory .lesshst .viminfo .Rhistory .julia/logs .npm/_logs .pki
    .mozilla .thunderbird .librewolf .var/app snap/firefox snap/chromium
    .claude/projects .claude/file-history .claude/history.jsonl .codex/sessions .codex/archived_sessions
    .codex/history.jsonl .gemini/tmp .claude.json* .claude/backups .claude/settings.json .claude/shell-snapshots
    .codex/config.toml .codex/.env .codex/*.sqlite* .codex/sqlite-pawl .codex/shell_snapshots .gemini/settings.json
    .gemini/.env .mcp-auth .config/opencode/opencode.json* .local/share/opencode/opencode.db*`,
  ),
  ...inside(
    '~/.config',
    'google-chrome* chromium microsoft-edge* BraveSoftware vivaldi opera mozilla 1Password Bitwarden* keepassxc',
  ),
  ...inside(
    '~/.cache',
    `google-chrome* chromium microsoft-edge* BraveSoftware mozilla thunderbird
    ms-playwright/mcp-* deno/deno_history.txt deno/location_data`,
  ),
  ...inside('~/.local/share', 'keyrings kwalletd python_keyring fish/fish_history atuin nvim/shada'),
  '~/.local/state/nvim/shada',
]

/** Version managers, toolchains, package caches and downloaded browsers. */
export const TOOLS = [
  ...inside(
    '~',
    `bin .nvm .fnm .volta .nodenv .n .asdf .proto .pkgx .pyenv .rbenv .rvm .rubies .goenv .gvm .jenv .sdkman .jabba .jdks
    .phpenv .plenv perl5 .kerl .kiex .tfenv .ghcup .cabal .stack .opam .juliaup .julia .elan .rustup .cargo .swiftly
    .bun .deno .npm .npm-global .npm-packages .node-gyp .pnpm-store .yarn .gem .bundle/cache .composer .hex/packages .mix
    .dotnet .nuget/packages .pub-cache .pixi .conda miniconda3 anaconda3 miniforge3 mambaforge micromamba .virtualenvs
    .linuxbrew .nix-profile .nix-defexpr .platformio .espressif .conan2/p .vcpkg .ccache .ivy2/cache .sbt/boot .fonts
    go/bin go/pkg sdk/go1* Android/Sdk .m2/repository .m2/wrapper .terraform.d/plugin-cache .docker/cli-plugins
    .oh-my-zsh .zprezto .zinit .antigen .antidote .zplug .bash_it .fzf .vim/autoload .vim/bundle .vim/colors .vim/pack
    .vim/plugged .zim .rye/py .rye/self .cmake/packages .tmux/plugins .terminfo`,
  ),
  ...inside('~/.gradle', 'caches jdks native wrapper'),
  ...inside('~/.local', 'bin lib lib64 libexec include opt pipx state/fnm_multishells state/mise state/nix'),
  ...inside(
    '~/.local/share',
    `fnm mise mamba rtx aquaproj-aqua uv pipx pypoetry pdm hatch virtualenv virtualenvs pnpm gem NuGet jupyter/kernels
    fonts man bash-completion zinit nvim/lazy nvim/mason nvim/site`,
  ),
  ...inside(
    '~/.cache',
    `pip uv pypoetry pipenv pdm pre-commit node node-gyp yarn pnpm deno composer go-build ccache sccache bazel bazelisk
    coursier zig vcpkg mise nix rattler prisma electron fontconfig ms-playwright puppeteer Cypress selenium
    huggingface/hub torch`,
  ),
]

/** Variables whose values are directories or files of tools, as those of PATH are. */
export const TOOL_VARIABLES = words(`
  LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH NODE_PATH GEM_HOME GEM_PATH PERL5LIB
  R_LIBS_USER
  NVM_DIR FNM_DIR VOLTA_HOME N_PREFIX ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR PYENV_ROOT RBENV_ROOT SDKMAN_DIR CARGO_HOME
  RUSTUP_HOME CARGO_TARGET_DIR GOROOT GOMODCACHE GOCACHE JAVA_HOME ANDROID_HOME ANDROID_SDK_ROOT DOTNET_ROOT VCPKG_ROOT
  PNPM_HOME BUN_INSTALL DENO_DIR COREPACK_HOME VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX PIPX_HOME ZSH
  npm_config_cache npm_config_prefix NPM_CONFIG_PREFIX YARN_CACHE_FOLDER PIP_CACHE_DIR UV_CACHE_DIR CCACHE_DIR
  PLAYWRIGHT_BROWSERS_PATH PUPPETEER_CACHE_DIR CYPRESS_CACHE_FOLDER TMPDIR
  NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO`)

/**
 * The entries beside `bin` that belong to a tool's installation. Only these are shown of a directory such as `~/.tool`,
 * which may also hold the tool's login.
 */
export const INSTALLATION_PARTS = words('lib lib64 libexec include share versions plugins env pyvenv.cfg node_modules')

/** The settings files that can name a tool's mirror, relative to the home directory. */
export const TOOL_SETTINGS = words(`.npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .pip/pip.conf .config/pip/pip.conf
  .config/uv/uv.toml .cargo/config.toml .gitconfig .config/git/config`)

/** Settings of shells, Git, editors and package managers. They are shown with their secret values replaced. */
export const SETTINGS = [
  ...words('miniconda3 anaconda3 miniforge3 mambaforge micromamba').flatMap((root) =>
    inside(`~/${root}`, '.condarc conda-meta/state envs/*/conda-meta/state'),
  ),
  ...TOOL_SETTINGS.map((name) => `~/${name}`),
  ...inside(
    '~',
    `.profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d/* .zshenv .zprofile .zshrc .zlogin
    .zlogout .oh-my-zsh/custom/*.zsh .oh-my-zsh/custom/*/*.zsh .p10k.zsh .kshrc .cshrc .tcshrc .inputrc .dircolors .tmux.conf
    .gitignore .gitignore_global .gitattributes .hgrc .vimrc .vim/vimrc .nanorc .emacs .emacs.d/init.el .selected_editor
    .bunfig.toml .cargo/config .condarc .pydistutils.cfg .gemrc .bundle/config .m2/settings.xml .m2/toolchains.xml
    .gradle/gradle.properties .gradle/init.gradle .nuget/NuGet/NuGet.Config .composer/config.json .bazelrc .Rprofile
    .ripgreprc .asdfrc .mambarc .conda/.condarc .mavenrc .gradle/init.gradle.kts .gradle/init.d/* .sbt/repositories
    .cabal/config .pixi/config.toml .julia/config/* .nix-channels .conan2/profiles/* .conan2/remotes.json
    .nvm/versions/node/*/etc/npmrc .virtualenvs/*/bin/postactivate .local/share/jupyter/kernels/*/kernel.json`,
  ),
  ...inside(
    '~/.config',
    `git/ignore git/attributes jj/config.toml gh/config.yml fish/config.fish fish/fish_variables fish/conf.d/*.fish
    fish/functions/*.fish starship.toml nvim/init.* nvim/lua/**/*.lua helix/*.toml nano/nanorc tmux/tmux.conf
    mise/config.toml pnpm/config.yaml pypoetry/config.toml composer/config.json go/env nix/nix.conf ccache/ccache.conf
    ruff/ruff.toml mise/conf.d/* conda/.condarc husky/init.sh nixpkgs/config.nix fontconfig/fonts.conf`,
  ),
]

/** Variables that name a file of settings. */
export const SETTINGS_VARIABLES = words(`
  GIT_CONFIG_GLOBAL npm_config_userconfig NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE CONDARC BASH_ENV ENV INPUTRC
  RIPGREP_CONFIG_PATH`)

/** Variables that relocate a directory in the lists above, each with the path prefix that it replaces. */
export const DIRECTORY_VARIABLES: Record<string, string> = {
  XDG_CONFIG_HOME: '~/.config/',
  XDG_CACHE_HOME: '~/.cache/',
  XDG_DATA_HOME: '~/.local/share/',
  XDG_STATE_HOME: '~/.local/state/',
  CARGO_HOME: '~/.cargo/',
  GRADLE_USER_HOME: '~/.gradle/',
  GOPATH: '~/go/',
  HF_HOME: '~/.cache/huggingface/',
  ZDOTDIR: '~/.z',
}

/** Settings that tools look for in each directory above a project. */
export const INHERITED_SETTINGS = words(`
  .editorconfig .tool-versions .nvmrc .node-version .python-version .ruby-version mise.toml .mise.toml package.json
  pnpm-workspace.yaml tsconfig.json jsconfig.json .npmrc .yarnrc .yarnrc.yml .prettierrc* .eslintrc* eslint.config.*
  biome.json* .browserslistrc Cargo.toml rust-toolchain* .cargo/config.toml go.mod go.work pyproject.toml setup.cfg tox.ini
  pytest.ini .clang-format .clang-tidy .ignore AGENTS.md CLAUDE.md GEMINI.md`)

/** The files in which a project declares its dependencies, among them those that it takes from a path. */
export const MANIFEST =
  /^(package\.json|direct_url\.json|pnpm-workspace\.yaml|tsconfig\.json|Cargo\.toml|go\.(mod|work)|pyproject\.toml|setup\.py|requirements[\w.-]*\.txt|Gemfile|composer\.json|pubspec\.yaml|mix\.exs|Package\.swift|CMakeLists\.txt|pom\.xml|settings\.gradle(\.kts)?|[^/]+\.[cf]sproj)$/

/** Personal folders in the home directory. A symlink or a manifest in a project never causes them to be shown. */
export const PERSONAL_FOLDERS = words('Desktop Documents Downloads Music Pictures Videos')

/** The `.env` files in a project, and editors' copies of them. They have the rule `ask`. */
export const ENV_FILES = ['.env', '.env[.~_-]*', '..env.sw?', '#.env#']
export const ENV_EXAMPLES = [
  '.env[._-]{example,sample,template,dist,defaults,schema}',
  '.env.*.{example,sample,template}',
  '.env.d.ts',
]

/** Names of project files that are secrets unless Git tracks them. An editor's backup of one counts too. */
export const SECRET_FILES = words(`
  *.{key,p12,pfx,p8,jks,keystore,ppk,kdbx,ovpn} id_{rsa,dsa,ecdsa,ed25519} id_{ecdsa,ed25519}_sk
  *.tfstate *.tfstate.*.backup *.tfvars *.tfvars.json kubeconfig kubeconfig.{yaml,yml} *.kubeconfig
  *.env .envrc .envrc.{local,private} .dev.vars .dev.vars.!(example|sample|template) .secrets .secrets.toml
  {mise,.mise}.local.toml secret{,s}.{json,yaml,yml,toml,properties,txt} local.settings.json wp-config.php
  {key,keystore}.properties .netrc .pgpass .pypirc .git-credentials .htpasswd .s3cfg .sentryclirc .vault[_-]pass*
  credentials credentials.{json,yaml,yml,toml,csv} *service{,-,_}account*.json client_secret*.json *-adminsdk-*.json
  token.json`)

/** A tracked `.env` in a directory with one of these names is a fixture. */
export const FIXTURE_DIRECTORIES = words(
  'test tests __tests__ spec e2e fixture fixtures __fixtures__ testdata example examples',
)

/** Directories of installed packages. Their files came from a registry, so a test key in one is not a secret. */
export const DEPENDENCY_DIRECTORIES = words(`
  node_modules bower_components .pnpm-store .yarn site-packages dist-packages .venv venv .tox vendor Pods _deps`)
