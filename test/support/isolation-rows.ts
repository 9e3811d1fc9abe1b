// The requests of test/full/isolation.test.ts: a valid input, or several, for each route. `~` stands for the path of the
// other tenant's workspace. Parameters such as `:name` are filled in with that tenant's things, which all have one name.

const withoutInput = (routes) => Object.fromEntries(routes.split(/,\s+/).map((route) => [route, {}]))

/** These are also sent to the caller's own workspace, because they can name a further thing. */
export const IN_OWN_WORKSPACE = [
  'POST ~/merge',
  'POST ~/restore',
  'POST ~/diff',
  'POST ~/artifacts/get',
  'DELETE ~/triggers/:trigger',
  'DELETE ~/previews/:port',
  'GET ~/terminals/:name/screen',
  'POST ~/claims',
  'GET ~/ledger',
  'GET ~/memory',
  'GET ~/briefing',
]

export function rows({ name, workspace, project }) {
  const [path, command] = ['file', ['touch', 'intruded']]
  /** The ways to say which workspaces a request is about. */
  const places = [{}, { project }, { workspace: name }, { project, workspace: name }]
  const inPlaces = (input) => places.map((place) => ({ ...place, ...input }))
  return {
    ...withoutInput(`GET ~, GET ~/run, GET ~/ssh, GET ~/steps/:step, GET ~/steps/:step/wait, GET ~/steps/:step/attach,
      GET ~/steps/:step/output, GET ~/steps/:step/recording, POST ~/steps/:step/kill, GET ~/processes, GET ~/terminals,
      GET ~/terminals/:name/screen, GET ~/terminals/:name/attach, DELETE ~/terminals/:name, GET ~/comments,
      GET ~/standing, GET ~/outline, GET ~/report, POST ~/approvals, GET ~/forwards, DELETE ~/forwards/:port,
      GET ~/previews, DELETE ~/previews/:port, GET ~/triggers, DELETE ~/triggers/:trigger, GET ~/status, POST ~/log,
      GET ~/graph, DELETE ~/checkpoints/:name, POST ~/undo, POST ~/discard, POST ~/sync, POST ~/apply, POST ~/commit,
      POST ~/hunks, GET ~/ledger, GET ~/preflight, GET ~/git, POST ~/export, GET ~/briefing, GET ~/agents, GET ~/memory,
      POST ~/mcp, GET ~/checks, GET ~/tasks, POST ~/tasks/recover, GET ~/attempt, POST ~/pause, POST ~/resume,
      POST ~/stop, POST ~/setup`),
    'PATCH ~': { labels: {} },
    'DELETE ~': { force: true },
    'POST ~/forks': { name: 'copy' },
    'POST ~/resize': { cpus: 1 },
    'POST ~/steps': { command },
    'POST ~/terminals': { name: 'new' },
    'POST ~/terminals/:name/input': { text: 'x' },
    'POST ~/terminals/:name/resize': { rows: 5, columns: 20 },
    'POST ~/comments': { path, line: 1, text: 'x' },
    'POST ~/comments/resolve': { ids: [1] },
    'POST ~/comments/reopen': { ids: [1] },
    'POST ~/forwards': { port: 3000 },
    'POST ~/previews': { port: 3001 },
    'POST ~/triggers': { command, webhook: true },
    'GET ~/files': { path },
    'DELETE ~/files': { path },
    'GET ~/files/content': { path },
    'PUT ~/files/content': { path },
    'GET ~/files/watch': { path },
    'POST ~/files/directories': { path: 'new' },
    'POST ~/files/move': { from: path, to: 'new' },
    'POST ~/diff': { from: name },
    'POST ~/checkpoints': { name: 'new' },
    'POST ~/restore': { checkpoint: name },
    'POST ~/merge': { from: name },
    'POST ~/blame': { path },
    'POST ~/log/files': { text: path },
    'POST ~/ledger/take': { key: name },
    'POST ~/ledger/report': { key: name, attempt: '1', status: 'done' },
    'POST ~/ledger/settle': { key: name, as: 'done' },
    'GET ~/conflict': { path },
    'POST ~/conflict/resolve': { path, version: '1', resolution: 'host' },
    'POST ~/artifacts': { path },
    'POST ~/artifacts/get': { name, to: 'new' },
    'POST ~/export/s3': { url: 's3://bucket/key' },
    'POST ~/notes': { path: 'note.md', text: 'x' },
    'POST ~/notes/promote': { path: 'note.md', check: 'true' },
    'POST ~/memory/review': { verdict: 'accept' },
    'POST ~/tasks': { id: 'new' },
    'POST ~/tasks/end': { id: name, ending: 'cancel' },
    'POST ~/claims': { id: name },
    'POST ~/claims/renew': { id: name },

    ...withoutInput(`GET /removed/:id/report, POST /removed/:id/log, GET /removed/:id/steps/:step,
      GET /removed/:id/steps/:step/output, GET /removed/:id/steps/:step/recording, POST /removed/:id/undo,
      DELETE /removed/:id/files, DELETE /removed/:id, GET /reports/:evidence, POST /hooks/:trigger, POST /agent-hook,
      GET /openapi.json, GET /daemon, GET /activity, GET /identity, GET /overview, GET /previews/authority, GET /images,
      GET /tokens, DELETE /tokens/:token, GET /secrets, DELETE /secrets/:name`),
    'GET /events': [{}, { workspace: String(workspace) }],
    'GET /workspaces': [{}, { project }, { label: 'PRIVATE' }],
    'GET /removed': [{}, { project }],
    'POST /workspaces/open': [{ name }, { name, project }, { name, orRemoved: true }],
    'POST /sql': inPlaces({ query: 'SELECT * FROM steps' }),
    'POST /artifacts/list': inPlaces({ all: true }),
    'POST /artifacts/content': inPlaces({ name }),
    'DELETE /artifacts': inPlaces({ name }),
    'POST /rules/list': places,
    'POST /rules/explain': inPlaces({ kind: 'path', subject: project }),
    'POST /rules': inPlaces({ kind: 'host', subject: `${name}.invalid`, rule: 'unset' }),
    'GET /questions': places,
    'GET /questions/watch': places,
    'POST /questions/:question/answer': { answer: 'always' },
    'GET /limits': [{}, { tenant: name }],
    'POST /ticket': { code: name },

    // Only the operator may call these.
    ...withoutInput(`POST /daemon/stop, GET /doctor, POST /gc, POST /fsck, PUT /images/:name, DELETE /images/:name,
      GET /tenants, GET /limits/defaults`),
    'POST /serve': { listen: '127.0.0.1:0', env: {} },
    'POST /relink': { project },
    'POST /trust': { project },
    'POST /init': { project },
    'POST /images': { project },
    'POST /imports': { project },
    'POST /imports/s3': { project, url: 's3://bucket/key' },
    'POST /tenants': { name },
    'PATCH /limits': { tenant: name, limits: { workspaces: 1 } },
    'PATCH /limits/defaults': { workspaces: 1 },

    // These come last, because they give the caller things of the same name.
    'POST /tokens': [{ tenant: name }, { workspaces: [workspace] }],
    'PUT /secrets/:name': { value: 'x', hosts: ['example.invalid'] },
    'POST /workspaces': [{ name, project }, { name }],
  }
}

/** `id` replaces the sandbox's id in the path, and `query` is the query string. */
export function e2bRows({ name, sandbox }) {
  const templates = [name, `${name}:${name}`].map((templateID) => ({ templateID }))
  const [inFolder, process] = [{ path: '.' }, { process: { pid: 1 } }]
  return {
    'POST /sandboxes': templates,
    'POST /v2/sandboxes': templates,
    'GET /v2/sandboxes': [{}, { query: { metadata: 'PRIVATE=x' } }],
    'GET /sandboxes/:id': {},
    'DELETE /sandboxes/:id': {},
    'POST /sandboxes/:id/connect': { timeout: 1 },
    'POST /v2/sandboxes/:id/connect': { timeout: 1 },
    'POST /sandboxes/:id/timeout': { timeout: 1 },
    'POST /sandboxes/:id/pause': {},
    'PUT /sandboxes/:id/network': { denyOut: ['0.0.0.0/0'] },
    'POST /sandboxes/:id/fork': {},
    'POST /sandboxes/:id/snapshots': {},
    'GET /snapshots': [{}, { query: { name } }, { query: { sandboxID: sandbox } }],
    'DELETE /templates/:id': { id: name },

    'GET /files': { query: { path: 'file' } },
    'POST /files': { query: { path: 'file' } },
    'POST /filesystem.Filesystem/Stat': inFolder,
    'POST /filesystem.Filesystem/ListDir': inFolder,
    'POST /filesystem.Filesystem/WatchDir': inFolder,
    'POST /filesystem.Filesystem/MakeDir': { path: 'new' },
    'POST /filesystem.Filesystem/Move': { source: 'file', destination: 'new' },
    'POST /filesystem.Filesystem/Remove': { path: 'file' },
    'POST /process.Process/List': {},
    'POST /process.Process/Start': { process: { cmd: 'true' } },
    'POST /process.Process/Connect': process,
    'POST /process.Process/Update': process,
    'POST /process.Process/CloseStdin': process,
    'POST /process.Process/SendInput': { ...process, input: { stdin: 'eA==' } },
    'POST /process.Process/SendSignal': { ...process, signal: 'SIGNAL_SIGKILL' },
  }
}
