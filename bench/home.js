// A warm `pawl run` in a developer's home directory, and in an empty one. The project is tiny, so the home's cost shows.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

const HOME_FILES = 200_000
const FILES_IN_DIRECTORY = 20

const words = (text) => text.trim().split(/\s+/)
const numbered = (name, count) => Array.from({ length: count }, (_, n) => `${name}${n}`)

/** 25 directories. */
const SHOWN = words(`bin .nvm .pyenv .rbenv .rustup .cargo .sdkman .bun .deno .npm .yarn .gem .oh-my-zsh .fzf go/pkg
  .m2/repository .gradle/caches .local/bin .local/lib .local/share/pnpm .local/share/uv .cache/pip .cache/uv
  .cache/go-build .cache/ms-playwright`)
/** 30 files. */
const SETTINGS = words(`.profile .bashrc .bash_profile .bash_logout .bash_aliases .zshenv .zprofile .zshrc .p10k.zsh
  .inputrc .dircolors .tmux.conf .gitconfig .gitignore_global .vimrc .nanorc .npmrc .yarnrc .condarc .gemrc .ripgreprc
  .cargo/config.toml .m2/settings.xml .gradle/gradle.properties .config/git/ignore .config/gh/config.yml
  .config/fish/config.fish .config/starship.toml .config/pip/pip.conf .config/nvim/init.lua`)
/** 60 folders. */
const ASKING = [...words('Desktop Documents Downloads Music Pictures Videos'), ...numbered('code/project', 54)]
const ABSENT = [...words('.mozilla .config/chromium .cache/chromium'), ...numbered('.config/app', 30)]
const CREDENTIALS = words('.ssh/id_ed25519 .aws/credentials .netrc .config/gh/hosts.yml')
const ON_PATH = words('bin .local/bin .cargo/bin .pyenv/shims .bun/bin')

function furnish(home) {
  const put = (path, text) => {
    mkdirSync(dirname(join(home, path)), { recursive: true })
    writeFileSync(join(home, path), text)
  }
  const files = [...SETTINGS, ...CREDENTIALS, ...ON_PATH.flatMap((directory) => numbered(`${directory}/tool`, 20))]
  for (const path of files) put(path, '# A line of settings.\n'.repeat(50))
  const folders = [...SHOWN, ...ASKING, ...ABSENT]
  for (let n = 0; n < HOME_FILES - files.length; n++) {
    const directory = Math.floor(n / FILES_IN_DIRECTORY)
    put(`${folders[directory % folders.length]}/part${Math.floor(directory / folders.length)}/file${n}`, '')
  }
}

/** `kind` is `full` or `empty`. Two builds share a home directory, and each has its own daemon there. */
function runInHome({ bin, name }, root, kind) {
  const home = join(root, `home-${kind}`)
  const cwd = join(home, 'code/app')
  if (!existsSync(home)) {
    mkdirSync(cwd, { recursive: true })
    if (kind === 'full') furnish(home)
    execFileSync('sh', ['-ec', 'git init -q; echo app > README.md; sync -f .'], { cwd })
  }
  const PATH = [process.env.PATH, ...ON_PATH.map((directory) => join(home, directory))].join(':')
  const env = { PATH, HOME: home, PAWL_HOME: join(root, `data-${name}-${kind}`) }
  const pawl = (...args) => execFileSync(bin, args, { cwd, env, stdio: 'pipe' })
  return { work: () => pawl('run', '--', 'true'), stop: () => pawl('daemon', 'stop') }
}

export function fullAndEmptyHome(build, root) {
  const [pawl, other] = ['full', 'empty'].map((kind) => runInHome(build, root, kind))
  return { pawl, other, done: () => [pawl, other].map((side) => side.stop()) }
}

export function emptyHome(build, root) {
  const pawl = runInHome(build, root, 'empty')
  return { pawl, other: { work: () => execFileSync(process.execPath, ['-e', '0'], { env: {} }) }, done: pawl.stop }
}
