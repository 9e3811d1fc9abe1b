import { Argument, type Command } from 'commander'
import { candidatesFor } from '../completion/candidates.ts'
import { SCRIPTS } from '../completion/scripts.ts'
import { print, write } from '../output.ts'

export function completion(program: Command): void {
  const shell = new Argument('[shell]').choices(Object.keys(SCRIPTS))
  program
    .command('completion')
    .description('print the script that completes pawl in bash, zsh or fish')
    .usage('<shell>')
    .addArgument(shell)
    .action((name: keyof typeof SCRIPTS | undefined, _options, verb: Command) =>
      name ? write(1, SCRIPTS[name]) : verb.error('name a shell: bash, zsh or fish'),
    )
  // The completion scripts call this verb. It is not in `VERBS`, so `main` registers every verb before it runs.
  program.command('__complete [words...]', { hidden: true }).action(async (words: string[]) => {
    for (const candidate of await candidatesFor(program, words)) print(candidate)
  })
}
