// Says which call of the SDK does what a command does, for the hints that a program gets.
import type { Argument, Command, Subject } from './hints.ts'

/**
 * The key is a verb with its flags. In a call, `$1` is the first argument and `$*` all of them. `$@` adds an
 * argument that names the project and workspace, if they need naming. A key that ends in `…` is preferred if the command
 * has arguments.
 */
const CALLS: Record<string, string> = {
  apply: 'workspace.apply()',
  'apply …': 'workspace.apply({ paths: [$*] })',
  'apply --force': 'workspace.apply({ force: true })',
  'apply --force …': 'workspace.apply({ paths: [$*], force: true })',
  approve: 'workspace.approve()',
  'artifact ls --all': 'pawl.artifacts.list({ all: true })',
  'artifact rm': 'pawl.artifacts.remove($1)',
  check: 'workspace.checks.run($1)',
  'check --list': 'workspace.checks.list()',
  checkpoint: 'workspace.checkpoint($1)',
  'comment ls': 'workspace.comments.list()',
  'comment ls --all': 'workspace.comments.list({ all: true })',
  commit: 'workspace.commit()',
  'commit --branch --push': 'workspace.commit({ branch: $1, push: true })',
  'commit --push': 'workspace.commit({ push: true })',
  create: 'pawl.workspaces.create()',
  diff: 'workspace.diff()',
  discard: 'workspace.discard()',
  'discard …': 'workspace.discard({ paths: [$*] })',
  doctor: 'pawl.doctor()',
  export: 'workspace.export(FILE)',
  fsck: 'pawl.fsck()',
  'fsck --repair': 'pawl.fsck({ repair: true })',
  'gc --removed': 'pawl.gc({ removed: true })',
  'image build': 'pawl.images.build()',
  'image import': 'pawl.images.import()',
  'image ls': 'pawl.images.list()',
  'image rm': 'pawl.images.remove()',
  kill: 'workspace.kill($1)',
  log: 'workspace.log()',
  ls: 'pawl.workspaces.list()',
  'ls --all': 'pawl.workspaces.list({ all: true })',
  'ls --removed': 'pawl.workspaces.removed()',
  'memory accept': 'workspace.notes.accept($*)',
  'memory ls': 'workspace.notes.list()',
  merge: 'workspace.merge($1)',
  'merge --ours': "workspace.merge($1, { prefer: 'ours' })",
  'once --list': 'workspace.ledger.list()',
  'once --settle': 'workspace.ledger.settle($*)',
  pause: 'workspace.pause()',
  preview: 'workspace.previews.list()',
  'preview …': 'workspace.previews.open($1)',
  ps: 'workspace.processes()',
  'question ls': 'pawl.questions.list()',
  report: 'workspace.report()',
  resize: 'workspace.resize()',
  'resize --memory': 'workspace.resize({ memory: $1 })',
  restore: 'workspace.restore($1)',
  'restore --files': 'workspace.restore($1, { filesOnly: true })',
  resume: 'workspace.resume()',
  rm: 'workspace.remove()',
  'rm --force': 'workspace.remove({ force: true })',
  'rm --forget': 'workspace.remove({ forget: true })',
  'rm --force --forget': 'workspace.remove({ force: true, forget: true })',
  'rule allow': 'pawl.rules.set()',
  'rule allow …': "pawl.rules.set({ path: $1, rule: 'allow' }$@)",
  'rule allow --host': "pawl.rules.set({ host: $1, rule: 'allow' }$@)",
  'rule allow --gpg-agent': "pawl.rules.set({ gpgAgent: true, rule: 'allow' }$@)",
  'rule allow --push': "pawl.rules.set({ push: true, rule: 'allow' }$@)",
  'rule allow --ssh-agent': "pawl.rules.set({ sshAgent: true, rule: 'allow' }$@)",
  'rule ls': 'pawl.rules.list()',
  'rule share': "pawl.rules.set({ path: $1, rule: 'share' }$@)",
  run: 'workspace.exec()',
  'run …': 'workspace.exec([$*])',
  setup: 'workspace.setup()',
  show: 'workspace.show($1)',
  'show --output': 'workspace.output($1)',
  status: 'workspace.status()',
  stop: 'workspace.stop()',
  'stop --force': 'workspace.stop({ force: true })',
  sync: 'workspace.sync()',
  'sync --branch': 'workspace.sync({ branch: $1 })',
  'sync --branch --markers': 'workspace.sync({ branch: $1, markers: true })',
  'sync --markers': 'workspace.sync({ markers: true })',
  'tenant allow-git': 'pawl.tenants.allowGit($1, [$2])',
  'task add': 'workspace.tasks.add({ id: $1 })',
  'task ls': 'workspace.tasks.list()',
  'task recover': 'workspace.tasks.recover()',
  'task release': "workspace.tasks.end($1, 'release')",
  'term attach': 'workspace.terminals.get($1).attach()',
  'term close': 'workspace.terminals.get($1).close()',
  'term open': 'workspace.terminals.open()',
  'term screen': 'workspace.terminals.get($1).screen()',
  'template ls': 'pawl.templates.list()',
  'token create': 'pawl.tokens.create()',
  'token create --own': 'pawl.tokens.create({ workspaces: [] })',
  'token ls': 'pawl.tokens.list()',
  'trigger ls': 'workspace.triggers.list()',
  'trigger rm': 'workspace.triggers.remove($1)',
  trust: 'pawl.rules.trust()',
  undo: 'pawl.workspaces.undoRemoval(NAME)',
  'undo --turn': 'workspace.undo({ turn: true })',
  'undo …': 'workspace.undo($1)',
  wait: 'workspace.wait($1)',
}

/** No call does what these verbs do. They are typed on the daemon's machine. */
export const OPERATOR_VERBS = new Set([
  'daemon start',
  'daemon restart',
  'daemon stop',
  'daemon install',
  'serve',
  'relink',
])

function inCode(argument: Argument): string {
  const [first] = argument
  if (argument.length === 1 && typeof first === 'object') return JSON.stringify(first.value)
  const text = argument.map((piece) => (typeof piece === 'string' ? piece : piece.value)).join('')
  return /^[A-Z]+…?$/.test(text) ? text : JSON.stringify(text)
}

function scopeArgument({ project, workspace }: Subject): string {
  const fields = Object.entries({ project, workspace }).filter(([, value]) => value !== undefined)
  const listed = fields.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(', ')
  return listed && `, { ${listed} }`
}

/** Returns the call, with the workspace that it is for, or undefined if the SDK has none. */
export function sdkCall(command: Command): string | undefined {
  const { verb, subject, sdkArgs: args = command.args } = command
  const isFlag = ([first]: Argument): boolean => typeof first === 'string' && first.startsWith('-')
  const key = [verb, ...args.filter(isFlag).map(([flag]) => flag)].join(' ')
  const operands = args.filter((argument) => !isFlag(argument)).map(inCode)
  const found = [...(operands.length > 0 ? [`${key} …`] : []), key].find((each) => Object.hasOwn(CALLS, each))
  const template = found && CALLS[found]
  if (!template) return undefined
  const values = { $1: operands[0] ?? '', '$*': operands.join(', '), '$@': scopeArgument(subject) }
  const call = template.replace(/\$[1*@]/g, (at) => values[at as keyof typeof values])
  if (subject.isRemoved)
    return `\`${call.replace(/^workspace/, () => `(await pawl.workspaces.evidence(${JSON.stringify(subject.workspace)}))`)}\``
  // The CLI's `rm` takes its workspaces as arguments.
  const names = verb === 'rm' ? operands.join(', ') : subject.workspace && JSON.stringify(subject.workspace)
  return (command.isBare ? call : `\`${call}\``) + (names && !template.includes('$@') ? ` for ${names}` : '')
}
