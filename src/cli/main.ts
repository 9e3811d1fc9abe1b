import { Command, CommanderError } from 'commander'
import { knownAgentOf } from '../model/agents.ts'
import { toPawlError } from '../model/errors.ts'
import { printable } from '../model/text.ts'
import { VERSION } from '../model/version.ts'
import { apply } from './commands/apply.ts'
import { approve } from './commands/approve.ts'
import { artifact } from './commands/artifact.ts'
import { attach } from './commands/attach.ts'
import { audit } from './commands/audit.ts'
import { backup } from './commands/backup.ts'
import { brief } from './commands/brief.ts'
import { check } from './commands/check.ts'
import { checkpoint } from './commands/checkpoint.ts'
import { comment } from './commands/comment.ts'
import { commit } from './commands/commit.ts'
import { completion } from './commands/completion.ts'
import { create } from './commands/create.ts'
import { daemon } from './commands/daemon.ts'
import { diff } from './commands/diff.ts'
import { discard } from './commands/discard.ts'
import { doctor } from './commands/doctor.ts'
import { fork } from './commands/fork.ts'
import { forward } from './commands/forward.ts'
import { fsck } from './commands/fsck.ts'
import { gc } from './commands/gc.ts'
import { image } from './commands/image.ts'
import { init } from './commands/init.ts'
import { kill } from './commands/kill.ts'
import { log } from './commands/log.ts'
import { ls } from './commands/ls.ts'
import { mcp } from './commands/mcp.ts'
import { memory } from './commands/memory.ts'
import { merge } from './commands/merge.ts'
import { note } from './commands/note.ts'
import { once } from './commands/once.ts'
import { pause, resize, resume, stop } from './commands/power.ts'
import { preview } from './commands/preview.ts'
import { promote } from './commands/promote.ts'
import { ps } from './commands/ps.ts'
import { question } from './commands/question.ts'
import { relink } from './commands/relink.ts'
import { report } from './commands/report.ts'
import { restore } from './commands/restore.ts'
import { rm } from './commands/rm.ts'
import { rule } from './commands/rule.ts'
import { run } from './commands/run.ts'
import { secret } from './commands/secret.ts'
import { serve } from './commands/serve.ts'
import { setup } from './commands/setup.ts'
import { show } from './commands/show.ts'
import { sql } from './commands/sql.ts'
import { open, sshConfig, sshProxy } from './commands/ssh.ts'
import { status } from './commands/status.ts'
import { sync } from './commands/sync.ts'
import { tail } from './commands/tail.ts'
import { task } from './commands/task.ts'
import { template } from './commands/template.ts'
import { tenant } from './commands/tenant.ts'
import { term } from './commands/term.ts'
import { token } from './commands/token.ts'
import { exportVerb, importVerb } from './commands/transfer.ts'
import { trigger } from './commands/trigger.ts'
import { trust } from './commands/trust.ts'
import { ui } from './commands/ui.ts'
import { undo } from './commands/undo.ts'
import { wait } from './commands/wait.ts'
import { takesUsualWorkspace, usualWorkspace } from './context.ts'
import { EXIT } from './exit.ts'
import { setSubject } from './hints.ts'
import { ownArguments } from './invocation.ts'
import { warn, write } from './output.ts'

const VERBS: Record<string, Record<string, (program: Command) => void>> = {
  'Daily work:': { run, open, status, diff, ui, log, undo, discard, sync, apply },
  'Start:': { init, create, setup, term, attach, tail, wait, 'ssh-config': sshConfig, 'ssh-proxy': sshProxy },
  'Go back:': { checkpoint, restore },
  'Branch:': { fork, merge },
  'Review:': { show, report, comment, approve, sql },
  'Keep:': { commit, artifact, export: exportVerb, import: importVerb },
  'Hand over:': { brief, task, check, once, note, promote, memory, mcp },
  'Gate:': { rule, question, forward, trust },
  'Serve:': { preview, trigger, serve, template, tenant, token, secret, audit },
  'Manage:': {
    ls,
    ps,
    kill,
    pause,
    resume,
    stop,
    resize,
    rm,
    image,
    relink,
    gc,
    fsck,
    backup,
    doctor,
    daemon,
    completion,
  },
}

async function main(args: string[]): Promise<void> {
  const program = new Command('pawl')
    .description('Runs commands with their writes held back, their effects recorded, and every step undoable.')
    .version(VERSION)
    .helpCommand(true)
    .enablePositionalOptions()
    .exitOverride()
    .hook('preAction', (_program, verb) => {
      setSubject(verb.opts(), takesUsualWorkspace(verb) ? usualWorkspace() : undefined)
    })
    .showHelpAfterError('hint: see `pawl --help`, or `pawl VERB --help`')
    .configureHelp({ subcommandTerm: (command) => `${command.name()} ${command.usage().replace(/\[options\] ?/, '')}` })
    .configureOutput({
      writeOut: (text) => write(1, text),
      writeErr: (text) => write(2, text),
      outputError: (text, to) => to(`pawl: ${printable(text.replace(/^error: /, ''), '\n')}`),
    })
  // Register only the verb that was named, because registering them all takes longer than most verbs take to run.
  const named = Object.values(VERBS).find((verbs) => Object.hasOwn(verbs, args[0] ?? ''))?.[args[0] ?? '']
  named?.(program)
  for (const [heading, verbs] of named ? [] : Object.entries(VERBS)) {
    program.commandsGroup(heading)
    for (const register of Object.values(verbs)) register(program)
  }
  try {
    await program.parseAsync(args, { from: 'user' })
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage
      return
    }
    warn(toPawlError(error))
    process.exitCode = args[0] === 'run' ? EXIT.couldNotRun : (process.exitCode ?? EXIT.failed)
  }
}

/** An editor's extension starts its process wrapper as `pawl /PATH/TO/AGENT ARGS`, and cannot be given a verb. */
function withVerb(args: string[]): string[] {
  return args[0]?.startsWith('/') && knownAgentOf(args) ? ['run', '--quiet', '--', ...args] : args
}

// Exit explicitly, because an open stdin would keep the process alive.
void main(withVerb(ownArguments())).then(() => process.exit())
