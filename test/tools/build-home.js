// Builds a developer's home directory once for a run: fnm installs Node, npm installs pnpm and the agents, and
// micromamba installs Python, uv, CMake and Rust. PAWL_TEST_HOME names a new directory in which to keep it for later runs.
import { execFile, execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { createReadStream, existsSync, mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { CACHE, condaTool, PINNED, TOOLCHAINS } from '../../scripts/pinned-tools.js'
import { OFFLINE } from '../support/browser.js'
import { registrySettings } from '../support/registry.ts'
import { SECRET } from '../support/secrets.ts'

const DOWNLOADS = join(CACHE, 'for-home')
const GLOBAL_PACKAGES = ['pnpm', 'claude', 'codex', 'gemini', 'opencode'].map((name) => PINNED[name])

/** As GNU Stow keeps them: in ~/dotfiles, with a relative symlink for each. */
const DOTFILES = {
  'bash/.profile': `. "$HOME/.config/shell/tools.sh"
if [ -n "$BASH_VERSION" ]; then . "$HOME/.bashrc"; fi
`,
  'bash/.bashrc': `case $- in *i*) ;; *) return ;; esac
shopt -s histappend
alias ll='ls -l'
`,
  'zsh/.zprofile': '. "$HOME/.config/shell/tools.sh"\n',
  'zsh/.zshrc': 'HISTFILE=~/.zsh_history SAVEHIST=1000\nautoload -Uz compinit && compinit -u\n',
  'shell/.config/shell/tools.sh': `export PATH="$HOME/.local/bin:$HOME/.local/share/fnm:$HOME/.cargo/bin:$PATH"
export MAMBA_EXE="$HOME/.local/bin/micromamba" MAMBA_ROOT_PREFIX="$HOME/micromamba"
eval "$("$MAMBA_EXE" shell hook --shell posix)"
micromamba activate dev
eval "$(fnm env --shell bash)"
`,
  'git/.gitconfig': `[include]
path = ~/.config/git/identity
[core]
excludesFile = ~/.gitignore_global
[init]
defaultBranch = main
[alias]
last = log -1 --format='%an: %s'
`,
  'git/.config/git/identity': '[user]\nname = Dev\nemail = dev@example.invalid\n',
  'git/.gitignore_global': 'node_modules\n.venv\ntarget\nbuild\n__pycache__\n*.egg-info\n',
}

const PRIVATE_FILES = `.bash_history .zsh_history .python_history .node_repl_history .ssh/id_ed25519 .aws/credentials
  .config/gh/hosts.yml .config/Slack/Cookies .local/share/keyrings/login.keyring Documents/taxes.txt
  Downloads/statement.csv notes.txt code/client/.env code/client/plan.md dotfiles/private/tokens`.split(/\s+/)

export default async function buildHome({ provide }) {
  const kept = process.env.PAWL_TEST_HOME
  if (kept) mkdirSync(kept, { recursive: true })
  const root = realpathSync(kept ?? mkdtempSync(join(tmpdir(), 'pawl-tools-')))
  const [home, finished] = [join(root, 'home'), join(root, 'finished')]
  const remove = () => kept || execFileSync('sh', ['-c', 'chmod -R u+rwX "$1"; rm -rf "$1"', 'sh', root])
  provide('home', home)
  if (existsSync(finished)) return
  try {
    mkdirSync(home)
    mkdirSync(DOWNLOADS, { recursive: true })
    await furnish(home)
    writeFileSync(finished, '')
  } catch (error) {
    remove()
    throw error
  }
  return remove
}

async function furnish(home) {
  const { npm_config_registry: registry, ...settings } = registrySettings()
  const env = { ...settings, HOME: home, PATH: '/usr/bin:/bin' }
  const sh = (script, more) => promisify(execFile)('bash', ['-ec', script], { cwd: home, env: { ...env, ...more } })
  const put = (path, text) => {
    mkdirSync(dirname(join(home, path)), { recursive: true })
    writeFileSync(join(home, path), text)
  }
  for (const [path, text] of Object.entries(DOTFILES)) {
    put(`dotfiles/${path}`, text)
    const link = path.replace(/^[^/]+\//, '')
    await sh(`mkdir -p ${dirname(link)}; ln -sr dotfiles/${path} ${link}`)
  }
  for (const path of PRIVATE_FILES) put(path, `${SECRET}\n`)
  put('.npmrc', `registry=${registry}\n//npm.example.invalid/:_authToken=${SECRET}\n`)
  put('.condarc', 'channels: [conda-forge]\n')
  await sh(`mkdir -p .local/bin .local/share/fnm
    cp '${programPath('micromamba')}' .local/bin; cp '${condaTool('fnm')}' .local/share/fnm/fnm`)

  const installToolchains = () =>
    sh(
      `.local/bin/micromamba create -qy -r ~/micromamba -n dev --override-channels -c conda-forge ${TOOLCHAINS.join(' ')}`,
      {
        CONDA_PKGS_DIRS: join(DOWNLOADS, 'conda'),
      },
    )
  const installNode = async () => {
    const mirror = await nodeMirror()
    await sh(`PATH=~/.local/share/fnm:$PATH; eval "$(fnm env --shell bash)"
      fnm install --node-dist-mirror http://127.0.0.1:${mirror.address().port} ${process.version}
      fnm default ${process.version}
      npm install --global --prefer-offline --cache '${join(DOWNLOADS, 'npm')}' ${GLOBAL_PACKAGES.join(' ')}`).finally(
      () => mirror.close(),
    )
  }
  for (const result of await Promise.allSettled([installToolchains(), installNode()]))
    if (result.status === 'rejected') throw result.reason
  // A visit leaves a profile, caches and a certificate database in the home directory. With extensions, root's
  // Chromium would also make a directory in its own installation.
  await sh(`chromium --headless --disable-extensions --user-data-dir="$HOME/.config/chromium" ${OFFLINE.map((flag) => `'${flag}'`).join(' ')} \
    --dump-dom 'data:text/html,${SECRET}'`)
}

function programPath(name) {
  try {
    return realpathSync(execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim())
  } catch (cause) {
    throw new Error(`these tests need ${name} on PATH`, { cause })
  }
}

/** Serves the running Node and its npm as nodejs.org serves a release, so that fnm needs no other host. */
async function nodeMirror() {
  const name = `node-${process.version}-linux-${process.arch}`
  const archive = join(DOWNLOADS, `${name}.tar.xz`)
  const pack = `mkdir -p ${name}/bin ${name}/lib/node_modules; cp "$1" ${name}/bin/node; cp -r "$2" ${name}/lib/node_modules/npm
    for program in npm npx; do ln -s ../lib/node_modules/npm/bin/$program-cli.js ${name}/bin/$program; done
    tar -c ${name} | xz -0 > archive; mv archive "$3"; rm -r "$PWD"`
  if (!existsSync(archive)) {
    const args = [process.execPath, resolve(programPath('npm'), '../..'), archive]
    await promisify(execFile)('sh', ['-ec', pack, 'sh', ...args], { cwd: mkdtempSync(`${archive}.`) })
  }
  const server = createServer(({ url }, reply) => {
    if (url.endsWith(`/${name}.tar.xz`)) createReadStream(archive).pipe(reply)
    else reply.writeHead(404).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server
}
