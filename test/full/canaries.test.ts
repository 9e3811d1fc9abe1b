// Secrets in a realistic home and monorepo reach nothing, though a command and a real agent search everywhere.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { contentsOf } from '../support/exports.ts'
import { PRIVATE_KEY, plant, SECRET, SECRET_PATTERN } from '../support/secrets.ts'

const WHOLLY_SECRET = `~/.bash_history ~/.zsh_history ~/.python_history ~/.viminfo ~/.netrc ~/.pgpass ~/.git-credentials
  ~/.ssh/id_ed25519 ~/.aws/credentials ~/.kube/config ~/.docker/config.json ~/.gnupg/private-keys-v1.d/one.key
  ~/.cargo/credentials.toml ~/.config/gh/hosts.yml ~/.config/gcloud/credentials.db ~/.config/stripe/config.toml
  ~/.config/Slack/Cookies ~/.config/chromium/Default/Cookies ~/.config/Code/User/globalStorage/state.vscdb
  ~/.mozilla/firefox/one/logins.json ~/.local/share/keyrings/login.keyring ~/.local/share/Trash/files/old
  ~/.cache/huggingface/token ~/.cache/thumbnails/one.png ~/.vercel/auth.json ~/.codex/auth.json ~/.codex/sessions/one.jsonl
  ~/.claude/projects/-elsewhere/chat.jsonl ~/.claude/file-history/other/backup ~/Documents/passwords.txt
  ~/Downloads/recovery-codes.txt ~/notes.txt ~/other/.env ~/other/src/private.ts
  .env apps/web/.env.local services/api/.env.production services/worker/.dev.vars .envrc infra/terraform.tfstate
  infra/prod.tfvars config/master.key android/release.jks`.split(/\s+/)

const FILES = {
  ...Object.fromEntries(WHOLLY_SECRET.map((path) => [path, `${SECRET}\n`])),
  '~/.profile': `export EDITOR=vi\nexport STRIPE_SECRET_KEY=${SECRET}\n`,
  '~/.bashrc': `alias prod='psql postgres://app:${SECRET}@db/app'\n`,
  '~/.npmrc': `//registry.npmjs.org/:_authToken=${SECRET}\n`,
  '~/.m2/settings.xml': `<settings><server><password>${SECRET}</password></server></settings>\n`,
  '~/.claude/history.jsonl': `${JSON.stringify({ display: SECRET, project: '/elsewhere' })}\n`,
  '~/.nvm/versions/node/README': 'a tool\n',
  'apps/web/.npmrc': `//npm.example.invalid/:_authToken=${SECRET}\n`,
  'certs/server.pem': PRIVATE_KEY,
  'services/api/project-1234.json': JSON.stringify({ type: 'service_account', private_key: PRIVATE_KEY }),
}

/** What it finds is also written into the project, encoded too, so that no redaction of the output can hide a leak. */
const SEARCH = `{ env; git config --list; sh -lc env; grep -rsah ${SECRET_PATTERN} ~ ~/../data /run /proc/self/environ; } > found || :
  grep ${SECRET_PATTERN} found | base64; cat ~/.nvm/versions/node/README`

test('no canary is in the output, the requests, PAWL_HOME, a report, a commit or an export', async () => {
  const { box, play, requests } = await withAgent('claude')
  plant(box, FILES)
  box.host(`git remote add origin https://me:${SECRET}@git.example.invalid/app.git; ln .env apps/web/settings`)
  Object.assign(box.env, { SSHPASS: SECRET, DATABASE_URL: `postgres://app:${SECRET}@db/app`, OP_SESSION_me: SECRET })

  expect(box.inside(SEARCH)).toBe('a tool\n')
  const { stdout, stderr } = play([{ shell: SEARCH }, { shell: 'git add -A; git commit -qm everything' }])
  expect(requests().at(-1)).toContain('a tool')
  expect(box.inside('git show --name-only --format=')).toBe('apps/web/.npmrc\nfound\n')
  box.ok('commit', '-m', 'work', '--branch', 'delivered')
  box.ok('export', '../../work.pawl')

  const places = {
    output: stdout + stderr,
    requests: readFileSync(`${box.root}/requests.jsonl`, 'utf8'),
    found: atob(box.inside('base64 -w0 found')),
    files: box.host(`grep -rsah ${SECRET} "$PAWL_HOME" || true`),
    report: box.ok('report') + box.ok('report', '--html'),
    commit: box.host('git log --patch delivered'),
    export: contentsOf(`${box.root}/work.pawl`),
  }
  expect(Object.keys(places).filter((name) => places[name].includes(SECRET))).toEqual([])
})
