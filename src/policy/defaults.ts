// What is closed with no rule at all. Each of these asks.

const inside = (directory: string, names: string): string[] => names.split(/\s+/).map((name) => `${directory}/${name}`)

export const CLOSED_BY_DEFAULT = [
  ...['.env', '.env[.~_-]*', '..env.sw?', '#.env#'],
  ...inside(
    '~',
    `.ssh .gnupg .password-store .pki .aws .azure .kube .oci .boto .s3cfg .vault-token .terraformrc .fly .netlify
    .netrc* _netrc .git-credentials* .pgpass .my.cnf .pypirc .docker/config.json .cargo/credentials* .gem/credentials
    .terraform.d/credentials.tfrc.json .m2/settings-security.xml .composer/auth.json .cache/huggingface/token
    .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json
    .mozilla .thunderbird .librewolf .var/app snap/firefox snap/chromium`,
  ),
  ...inside(
    '~/.config',
    `gcloud doctl hcloud rclone op sops gh/hosts.yml glab-cli hub git/credentials* containers/auth.json
    composer/auth.json pypoetry/auth.toml helm/registry google-chrome* chromium microsoft-edge* BraveSoftware vivaldi
    opera mozilla 1Password Bitwarden* keepassxc`,
  ),
  ...inside('~/.local/share', 'keyrings kwalletd python_keyring gem/credentials uv/credentials opencode/auth.json'),
]

/** Exceptions to those, and to nothing that a user wrote. */
export const OPEN_BY_DEFAULT = [
  '.env[._-]{example,sample,template,dist,defaults,schema}',
  '.env.*.{example,sample,template}',
  ...inside('~/.ssh', 'config config.d known_hosts* allowed_signers *.pub'),
  ...inside('~/.gnupg', 'gpg.conf pubring.* trustdb.gpg'),
]

/** In the home directory: the settings that name a tool's mirror. */
export const TOOL_SETTINGS = `.npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .pip/pip.conf .config/pip/pip.conf
  .config/uv/uv.toml .cargo/config.toml .gitconfig .config/git/config`.split(/\s+/)

/** They may hold a credential beside the address. Such a file is shown without it. */
export const SHOWN_REDACTED = TOOL_SETTINGS.map((name) => `~/${name}`)
