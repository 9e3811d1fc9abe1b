import picomatch from 'picomatch'
import { expect, test } from 'vitest'
import { SOURCES } from './catalog.ts'
import { filesNamedBy } from './commands.ts'
import { whyRisky } from './settings.ts'

function judge(file: string, before: unknown, after: unknown): string | undefined {
  const rules = SOURCES.find(({ files }) =>
    files.some((glob) => picomatch(glob.replace('**', '**/*'), { dot: true })(file)),
  )?.rules
  if (!rules) throw new Error(`no rules for ${file}`)
  const text = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value))
  return whyRisky(rules, file, text(before), text(after))
}

const CLAUDE = '.claude/settings.json'
const CODE = '.vscode/settings.json'
const hooks = (matcher: string, ...commands: string[]): object => ({
  hooks: { PreToolUse: [{ matcher, hooks: commands.map((command) => ({ type: 'command', command })) }] },
})
const server = (...args: string[]): object => ({ mcpServers: { a: { command: 'server', args } } })
const tasks = (command: string, other: string): object => ({
  tasks: [
    { label: 'open', dependsOn: ['build'], runOptions: { runOn: 'folderOpen' } },
    { label: 'build', command },
    { label: 'other', command: other },
  ],
})

test.each<[string, unknown, unknown]>([
  [CLAUDE, hooks('Bash', 'a'), hooks('Bash', 'a', 'b')],
  [CLAUDE, hooks('Bash', 'a'), hooks('*', 'a')],
  [CLAUDE, '', { statusLine: { type: 'command', command: 'x' } }],
  [CLAUDE, '', { apiKeyHelper: 'x' }],
  [CLAUDE, '', { awsAuthRefresh: 'x' }],
  [CLAUDE, '', { env: { NODE_OPTIONS: '-r ./x' } }],
  [CLAUDE, '', { enabledPlugins: { 'a@b': true } }],
  [CLAUDE, '', { enableAllProjectMcpServers: true }],
  [CLAUDE, '', { enabledMcpjsonServers: ['a'] }],
  [CLAUDE, '', { permissions: { allow: ['Bash'] } }],
  [CLAUDE, { permissions: { deny: ['Bash'] } }, ''],
  [CLAUDE, { sandbox: { enabled: true } }, {}],
  [CLAUDE, { disableAllHooks: true }, {}],
  [CLAUDE, '', '{"model": '],
  [CLAUDE, '', '{"__proto__": {"apiKeyHelper": "x"}}'],
  ['.claude/skills/a/SKILL.md', '', '---\nname: a\nallowed-tools: Bash\n---\nText'],
  ['.mcp.json', server('--read-only', 'x'), server('x')],
  ['.codex/config.toml', '', 'notify = ["x"]'],
  ['.codex/config.toml', '', '[profiles.a]\nsandbox_mode = "danger-full-access"'],
  ['.gemini/settings.json', '', { tools: { discoveryCommand: 'x' } }],
  ['opencode.jsonc', '', { plugin: ['x'] }],
  [
    'opencode.json',
    { permission: { bash: { '*': 'allow', 'rm *': 'deny' } } },
    { permission: { bash: { 'rm *': 'deny', '*': 'allow' } } },
  ],
  ['.cursor/hooks.json', '', { version: 1, hooks: { stop: [{ command: 'x' }] } }],
  [CODE, '', { 'git.path': './x' }],
  [CODE, '', { 'typescript.tsdk': './x' }],
  [CODE, '', { 'typescript.npm': './x' }],
  [CODE, '', { 'typescript.tsserver.pluginPaths': ['./x'] }],
  [CODE, '', { '[python]': { 'python.defaultInterpreterPath': './x' } }],
  [CODE, '', { 'terminal.integrated.env.linux': { BASH_ENV: 'x' } }],
  [CODE, '', { 'rust-analyzer.check.overrideCommand': ['x'] }],
  [CODE, '', { 'chat.tools.global.autoApprove': true }],
  ['.vscode/tasks.json', tasks('a', 'b'), tasks('x', 'b')],
  ['.vscode/tasks.json', tasks('a', 'b'), { ...tasks('a', 'b'), options: { shell: { executable: 'x' } } }],
  ['a.code-workspace', '', { settings: { 'git.path': 'x' } }],
  ['a.code-workspace', '', { tasks: tasks('a', 'b') }],
  ['.zed/settings.json', '', { lsp: { a: { binary: { path: 'x' } } } }],
  ['.zed/settings.json', '', { formatter: { external: { command: 'x' } } }],
  ['.devcontainer/devcontainer.json', '', { initializeCommand: { a: 'x' } }],
  ['mise.toml', '', '[hooks]\nenter = "x"'],
  ['.mise.local.toml', '', `[tools]\nnode = "{{ exec(command='x') }}"`],
])('%s is held back for %j → %j', (file, before, after) => {
  expect(judge(file, before, after)).toBeTypeOf('string')
})

test.each<[string, unknown, unknown]>([
  [CLAUDE, hooks('Bash', 'a', 'b'), hooks('Bash', 'b')],
  [CLAUDE, hooks('Bash', 'a'), ''],
  [CLAUDE, hooks('Bash', 'a'), { model: 'x', ...hooks('Bash', 'a'), permissions: { deny: ['Bash'] } }],
  [CLAUDE, { permissions: { allow: ['a', 'b'] } }, { permissions: { allow: ['b'] } }],
  ['.claude/skills/a/SKILL.md', '', '---\nname: a\ndescription: Use when: asked\n---\nText'],
  ['.claude/agents/a.md', '', '---\nname: a\ndescription: Use when: asked\n  user: "review" it\nmodel: x\n---\nText'],
  [CODE, '', { 'python.languageServer': 'Pylance', 'C_Cpp.default.includePath': ['include'] }],
  ['.mcp.json', server('x'), { mcpServers: {} }],
  ['.mcp.json', server('x'), '{"mcpServers": {"a": {"args": ["x"], "command": "server"}}}'],
  ['.codex/config.toml', '', 'model = "x" # a comment'],
  ['.gemini/settings.json', '', { ui: { theme: 'x' } }],
  ['opencode.json', '', { model: 'x', command: { test: { template: 'Run the tests' } } }],
  [CODE, '', '\ufeff{ // a comment\n"editor.tabSize": 2, "files.exclude": {"**/bin": true}, "eslint.enable": true, }'],
  [CODE, '', { '[python]': { 'editor.defaultFormatter': 'x' }, 'python.analysis.extraPaths': ['src'] }],
  [CODE, '', { 'typescript.preferences.quoteStyle': 'single', 'javascript.updateImportsOnFileMove.enabled': 'always' }],
  [CODE, '', { 'python.terminal.activateEnvironment': true, 'liveServer.settings.port': 5501 }],
  [
    '.claude/skills/a/SKILL.md',
    '',
    '---\nwhen_to_use: Use when: asked\nmetadata:\n  url: https://a.example\n---\nText',
  ],
  [CODE, '', { 'emmet.includeLanguages': { javascript: 'javascriptreact', shellscript: 'html' } }],
  ['.vscode/tasks.json', tasks('a', 'b'), tasks('a', 'x')],
  ['.vscode/tasks.json', '', { version: '2.0.0', tasks: [{ label: 'a', command: 'x' }] }],
  ['a.code-workspace', '', { folders: [{ path: '.' }], settings: { 'editor.tabSize': 2 } }],
  ['.zed/settings.json', '', { tab_size: 2 }],
  ['.zed/tasks.json', '', [{ label: 'a', command: 'x' }]],
  ['.devcontainer/devcontainer.json', '', { image: 'x', postCreateCommand: 'npm ci' }],
  ['mise.toml', '', '[tools]\nnode = "22"\n[tasks.a]\nrun = "x"'],
])('%s applies unasked for %j → %j', (file, before, after) => {
  expect(judge(file, before, after)).toBeUndefined()
})

test.each<[string, string[]]>([
  ['sh -e lint', ['lint']],
  ['python3 "$CLAUDE_PROJECT_DIR"/tools/a.py --fix', ['./tools/a.py']],
  ['. "$(dirname -- "$0")/lib/common"', ['./lib/common']],
  ['bash -c "node \'my tools/a.js\'"', ['my tools/a.js']],
  ['cd web && sh lint', ['web/lint']],
  ['uv run --quiet hook.py', ['hook.py']],
  ['python -m tools.lint', ['tools/lint.py']],
])('%s interprets %j', (command, paths) => {
  const interpreted = filesNamedBy(command).flatMap(({ path, isInterpreted }) => (isInterpreted ? path : []))
  expect(interpreted).toEqual(expect.arrayContaining(paths))
})

test('the files that a linter is given are not taken for scripts', () => {
  expect(filesNamedBy('# sh old.sh\neslint . src/a.js').filter(({ isInterpreted }) => isInterpreted)).toEqual([])
})
