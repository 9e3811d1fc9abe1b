import { expect, test } from 'vitest'
import { PLACEHOLDER } from '../model/tokens.ts'
import { withoutCredentials } from './settings-files.ts'

test('settings lose their credentials and keep the rest', () => {
  const npmrc = 'registry=https://me:pw@r.example/\n//r.example/:_authToken=abc\n_auth = abc\nalways-auth=true\n'
  expect(withoutCredentials(npmrc)).toBe('registry=https://r.example/\nalways-auth=true\n')
  expect(withoutCredentials('[url "ssh://git@h.example/"]\n[github]\n  token = abc\n')).toBe(
    '[url "ssh://git@h.example/"]\n[github]\n',
  )
})

const S = 'dummy0123456789canary'
const TOKEN = `ghp_${S}${S}`
/** In a case, `«a»` becomes a placeholder, `‹a›` is removed, and `⟦a⟧` is added. */
const CASES = {
  '.bashrc': `export EDITOR=vim API_TOKEN=«${S}» DB_PASSWORD='«$two words»' SORT_KEY=name; export A_SECRET="«x\\"y»"
    # export OLD_TOKEN=«${S}»
    alias deploy='DEPLOY_TOKEN=«abc» deploy --api-key «${S}»' pass='gopass' gh2="gh --with «${TOKEN}»"
    export A_TOKEN=$(pass show x) B_TOKEN="$OTHER" C_TOKEN=\`cat x\` D_TOKEN="\${D_TOKEN:-«${S}»}"
    read -p "password: " word; echo "done"; SSHPASS=«it\\ is» sshpass -e true
    export PIP_INDEX_URL=https://‹me:${S}@›mirror.example/simple DATABASE_URL="postgres://me:«${S}»@db/x"\n`,
  '.config/fish/config.fish': `set -gx API_TOKEN «${S}»\nset --export DB_PASSWORD '«a b»'\nset -gx B_TOKEN (pass show x)\n`,
  '.config/fish/fish_variables': `SETUVAR --export API_TOKEN:«a\\x2db»\nSETUVAR fish_color_error:red\\x1e\\x2d\\x2dbold
SETUVAR --export DB:postgres\\x3a//me\\x3a«${S}»\\x40db\n`,
  '.gitconfig': `[user]\n\tsigningKey = 0123456789ABCDEF\n[alias]\n\ttoken = !gh auth token\n[sendemail]\n‹\tsmtpPass = a b\n›[http]
‹\textraHeader = "Authorization: Basic ${S}"\n›\textraHeader = X-Team: blue\n[url "https://‹me:${S}@›git.example/"]\n\tinsteadOf = g:
[credential]\n\thelper = "!f() { echo password=«${S}»; }; f"\n[remote "a"]\n\turl = https://me@git.example/a\n`,
  '.npmrc': `@a:registry=https://r.example/\r\n‹//r.example/:_authToken=${S}\r\n; //r.example/a/:_password="cHc="\r\n›//s.example/:_authToken=\${T}\n`,
  '.yarnrc': `registry "https://r.example"\n‹"//r.example/:_authToken" "${S}"\n›`,
  '.yarnrc.yml': `‹npmAuthToken: ${S}\n›npmScopes:\n  a:\n    npmAuthIdent: ‹me:${S}›⟦""⟧\n  b: { npmAuthToken: "‹${S}›", npmAlwaysAuth: false }\n`,
  '.bunfig.toml': `[install.scopes]\na = { token = "‹${S}›", url = "https://r.example" }\nb = { token = "$T" }\n`,
  '.config/pip/pip.conf': `[global]\nextra-index-url =\n  https://‹me:${S}@›a.example\n  https://‹${S}@›b.example\n`,
  '.config/uv/uv.toml': `‹publish-password = "${S}"\n›[[index]]\nurl = "https://‹me:${S}@›a.example"\n`,
  '.condarc': 'channels:\n  - https://conda.example‹/t/ab-01234567-89ab-cdef-0123-456789abcdef›/mine\n',
  '.cargo/config.toml': `[registry]\n‹token = """\n${S}"""\n›credential-provider = "cargo:token"\n`,
  '.bundle/config': `---\n‹BUNDLE_GEMS__EXAMPLE__COM: "me:${S}"\nBUNDLE_HTTPS://G__EXAMPLE/: "${S}"\n›BUNDLE_BUILD__PG: "--with-pg"\n`,
  '.config/go/env': `GOPROXY=https://‹me:${S}@›a.example,direct\nGOFLAGS=-mod=mod\n`,
  '.gradle/gradle.properties': `repoUser=me\nrepoPassword=«a b\\\n  c»\nsigning.password : «x»\norg.gradle.daemon=true\n`,
  '.m2/settings.xml': `<settings><server><username>me</username>‹<password>{${S}=}</password>›<!-- ‹<password>old</password>› -->
    <password>\${env.P}</password><privateKey>/home/me/key</privateKey><sonar.token>«${S}»</sonar.token>
    <httpHeaders>‹<property><name>Private-Token</name><value>x</value></property>›</httpHeaders></server></settings>`,
  '.nuget/NuGet/NuGet.Config': `<configuration><add key="Username" value="me" /><add value="«a b»" key="ClearTextPassword" />
    <apikeys><add key="https://n.example" value="«x»" /></apikeys><add key="n" value="https://n.example" /></configuration>`,
  '.vimrc': `let g:api_key = '«${S}»'\nlet $A_TOKEN="«x»"\nlet g:b_token = system('pass x')\nlet g:jump_key = '<C-F12>'\n`,
  '.config/nvim/init.lua': `vim.env.A_TOKEN = "«x»"\nsetup({ api_key = os.getenv("K"), ["token"] = '«y»' }) -- password = "«z»"\n`,
  '.config/editor/settings.json': `{"caf\xe9": 1, "key": "ctrl+shift+f12", "maxTokens": 4096, "servers": {"a": {
    "env": {"A_TOKEN": "«x»", "B_TOKEN": "\${env:B}", "DB": "Server=db;Password=«pw»"}, "args": ["--token", "«${S}»"],
    "headers": {"Authorization": "«Bearer ${S}»", "X-Api-Key": "«y»", "Accept": "*/*"}}}}`,
  '.config/tool/config.yaml': `a:\n  token: «${S}» # mine\n  auth: true\n  password: «|\n    one\n    two»\n  env: { A_TOKEN: «x», B: 1 }\n  # token: ask your admin for one\n`,
}

test.each(Object.entries(CASES))('%s loses its secrets, and nothing else', (name, marked) => {
  const given = marked.replace(/⟦.*?⟧|[«»‹›]/g, '')
  const clean = marked.replace(/«[^»]*»/g, PLACEHOLDER).replace(/‹[^›]*›|[⟦⟧]/g, '')
  expect(withoutCredentials(given, `/home/me/${name}`)).toBe(clean)
  expect(withoutCredentials(clean, `/home/me/${name}`)).toBe(clean)
  expect(withoutCredentials(given)).not.toContain(S)
})
